"""Language models: n-gram and neural, and the guides that fuse them into a search."""

from zoo.lm.arpa import read_arpa, write_arpa
from zoo.lm.fusion import NeuralScorer, ngram_guide
from zoo.lm.ngram import Ngram, NgramLm

__all__ = ["NeuralScorer", "Ngram", "NgramLm", "ngram_guide", "read_arpa", "write_arpa"]
