"""One Recognizer for every model."""

from zoo.inference.loading import export, load
from zoo.inference.recognizer import Recognizer
from zoo.inference.transcript import Segment, Transcript

__all__ = ["Recognizer", "Segment", "Transcript", "export", "load"]
