"""Turns corpora, in their own layouts, into manifests."""

from zoo.data.corpora.manifest import Manifest
from zoo.data.corpora.preparation import CORPORA, Incomplete, prepare

__all__ = ["CORPORA", "Incomplete", "Manifest", "prepare"]
