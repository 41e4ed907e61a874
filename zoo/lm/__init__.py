"""Language models: n-gram and neural, and the guides that fuse them into a search."""

from zoo.lm.arpa import read_arpa, write_arpa
from zoo.lm.fusion import NeuralScorer, ngram_guide
from zoo.lm.neural import NeuralLm
from zoo.lm.ngram import Ngram, NgramLm
from zoo.lm.perplexity import Perplexity, perplexity
from zoo.text.corpus import read_sentences

__all__ = [
    "NeuralLm",
    "NeuralScorer",
    "Ngram",
    "NgramLm",
    "Perplexity",
    "ngram_guide",
    "perplexity",
    "read_arpa",
    "read_sentences",
    "write_arpa",
]
