"""One Recognizer for every model."""

from zoo.inference.formats import render
from zoo.inference.loading import export, load
from zoo.inference.options import Options
from zoo.inference.recognizer import Recognizer
from zoo.inference.transcript import Segment, Transcript, Word

__all__ = ["Options", "Recognizer", "Segment", "Transcript", "Word", "export", "load", "render"]
