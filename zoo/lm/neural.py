"""A neural language model with its tokenizer: the log probability of whole texts."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from zoo.nn import LanguageModel, MaskedLm
from zoo.runtime import round_up
from zoo.text import LabelTransform, Tokenizer
from zoo.text.lexical_tokenizers import LexicalTokenizer

UNCOVERED = math.log(1e-6)
"""The score of each character, or each word of a lexicon's tokenizer, that has no token."""
BATCH_SYMBOLS, BATCH_LOGITS, SHORTEST_ROW = 4096, 1 << 25, 16


class _Row(NamedTuple):
    symbols: list[int]
    given: int
    """How many come before the first that is scored."""
    text: int


@dataclass(frozen=True, eq=False)
class NeuralLm:
    model: LanguageModel
    variables: Any
    tokenizer: Tokenizer
    labels: LabelTransform
    prefix: str = ""
    """Comes before a text, as a space does for Whisper's tokenizer."""
    reads_prose: bool = False
    """Whether it learnt from ordinary writing, in which a text in capitals is very unlikely."""

    @property
    def can_step(self) -> bool:
        """Whether the model has `start` and `step`, and its last symbol is the end."""
        return self.model.can_step

    def score(self, texts: Sequence[str]) -> Float[np.ndarray, " N"]:
        """The natural logarithm of each text's probability, with its end.

        A masked model gives the pseudo-log-likelihood of the text's own tokens (Salazar et al.,
        2020), and one that reads both ways gives the mean of the two.
        """
        distinct = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        totals, rows = np.zeros(len(distinct)), list[_Row]()
        for text, number in distinct.items():
            symbols, uncovered = self._encode(text)
            totals[number] = UNCOVERED * uncovered
            rows += [_Row(*window, number) for window in self._windows(symbols)]
        for width, alike in itertools.groupby(sorted(rows, key=self._width), self._width):
            size = max(min(BATCH_SYMBOLS, BATCH_LOGITS // self._logits_a_symbol) // width, 1)
            while batch := list(itertools.islice(alike, 1 << size.bit_length() - 1)):
                np.add.at(totals, [row.text for row in batch], self._score_rows(batch, width))
        return totals[[distinct[text] for text in texts]]

    def count(self, text: str) -> int:
        """How many symbols `score` predicts."""
        symbols, uncovered = self._encode(text)
        return len(symbols) - 2 if self._is_masked else len(symbols) - 1 + uncovered

    @property
    def _is_masked(self) -> bool:
        return isinstance(self.model, MaskedLm)

    @property
    def _logits_a_symbol(self) -> int:
        """A masked model finds the logits of only one place in a row."""
        return max(self.model.vocabulary // (SHORTEST_ROW if self._is_masked else 1), 1)

    def _encode(self, text: str) -> tuple[list[int], int]:
        """The symbols from start to end, and how many parts of the text have none."""
        text = self.labels(_in_sentence_case(text) if self.reads_prose and text.isupper() else text)
        tokens = self.tokenizer.encode(self.prefix + text) if text else []
        first, last = self.model.marks
        if isinstance(self.model, MaskedLm):  # Its tokenizer may drop accents, which is no loss.
            return [first, *tokens, last], tokens.count(self.model.unknown)
        parts = text.split() if isinstance(self.tokenizer, LexicalTokenizer) else list(text)
        uncovered = sum(max(parts.count(part), 1) for part in self.tokenizer.uncovered(text))
        return [first, *tokens, last], uncovered

    def _windows(self, symbols: list[int]) -> Iterator[tuple[list[int], int]]:
        """Rows that fit the model's positions, and that score each symbol once between them."""
        size = self.model.most_tokens or len(symbols)
        if self._is_masked:
            inner, size = symbols[1:-1], size - 2
            for place in range(len(inner)):
                start = max(min(place - size // 2, len(inner) - size), 0)
                yield [symbols[0], *inner[start : start + size], symbols[-1]], place - start + 1
            return
        yield symbols[:size], 1
        for done in range(size, len(symbols), size // 2):  # Each has half a window of history.
            yield symbols[done - size // 2 : done + size // 2], size // 2

    def _width(self, row: _Row) -> int:
        """Two sizes to each doubling, so that few shapes are compiled."""
        count = max(len(row.symbols), SHORTEST_ROW)
        return min(
            round_up(count, 1 << count.bit_length() - 2), self.model.most_tokens or 2 * count
        )

    def _score_rows(self, rows: list[_Row], width: int) -> Float[np.ndarray, " B"]:
        tokens = np.zeros((1 << (len(rows) - 1).bit_length(), width), np.int32)
        lengths, given = np.ones((2, len(tokens)), np.int32)
        for place, row in enumerate(rows):
            tokens[place, : len(row.symbols)] = row.symbols
            lengths[place], given[place] = len(row.symbols), row.given
        return np.asarray(self._program(self.variables, tokens, lengths, given))[: len(rows)]

    @functools.cached_property
    def _program(self) -> Any:
        return jax.jit(functools.partial(self.model.apply, method="score"))


def _in_sentence_case(text: str) -> str:
    return re.sub(r"(?:^\W*|[.!?]\s+)\w|\bi\b", lambda found: found[0].upper(), text.lower())
