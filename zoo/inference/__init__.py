"""One Recognizer for every model."""

from zoo.inference.formats import render
from zoo.inference.language_models import load_lm
from zoo.inference.loading import export, load
from zoo.inference.options import Options
from zoo.inference.recognizer import Recognizer
from zoo.inference.streaming.settings import StreamOptions
from zoo.inference.streaming.streams import Stream, Streams, Update
from zoo.inference.transcript import Hypothesis, Phone, Segment, Transcript, Word

__all__ = [
    "Hypothesis",
    "Options",
    "Phone",
    "Recognizer",
    "Segment",
    "Stream",
    "StreamOptions",
    "Streams",
    "Transcript",
    "Update",
    "Word",
    "export",
    "load",
    "load_lm",
    "render",
]
