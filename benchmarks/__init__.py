"""Times speech-zoo beside its peers.

The peers' environment imports these modules too, so each function imports its own libraries.
"""
