"""How well a language model predicts a text."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

from zoo.lm.neural import NeuralLm
from zoo.lm.ngram import NgramLm
from zoo.text.normalizers import basic
from zoo.text.scripts import split_words

SENTENCES_AT_ONCE = 4096


@dataclass(frozen=True)
class Perplexity:
    perplexity: float
    """For each of the model's units, with the end of a sentence as one."""
    word_perplexity: float
    """For each word and end, by which models of different units compare."""
    log_probability: float
    units: int
    unknown: int
    """How many units an n-gram model scored as <unk>."""
    sentences: int

    def __str__(self) -> str:
        return (
            f"Perplexity {self.perplexity:.2f} over {self.units} units ({self.unknown} unknown) "
            f"in {self.sentences} sentences, or {self.word_perplexity:.2f} for each word."
        )


def perplexity(lm: NgramLm | NeuralLm, sentences: Iterable[str]) -> Perplexity:
    total, units, words, unknown, count, rest = 0.0, 0, 0, 0, 0, iter(sentences)
    while texts := list(itertools.islice(rest, SENTENCES_AT_ONCE)):
        if isinstance(lm, NgramLm):
            encoded = [[number for number, _ in lm.encode(text)] for text in texts]
            total += sum(scores.sum() for scores in lm.unit_scores(encoded))
            units += sum(len(own) + 1 for own in encoded)
            unknown += sum(own.count(int(lm.tables.unknown)) for own in encoded)
        else:
            total, units = total + lm.score(texts).sum(), units + sum(map(lm.count, texts))
        words, count = (
            words + sum(len(split_words(basic(x))) + 1 for x in texts),
            count + len(texts),
        )
    each_unit, each_word = (math.exp(min(-total / max(n, 1), 700)) for n in (units, words))
    return Perplexity(each_unit, each_word, float(total), units, unknown, count)
