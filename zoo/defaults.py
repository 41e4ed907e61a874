"""Defaults that the Python API and the command line share. Importing them does not load JAX."""

DEFAULT_MODEL = "openai/whisper-small"
