"""A speech-recognition model zoo in JAX and Flax.

The names in `__init__.pyi` load on first use, so that `zoo score` does not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
