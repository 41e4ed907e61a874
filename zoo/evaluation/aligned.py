"""An evaluation's rows, with each hypothesis lined up against its reference."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from zoo.text import get_normalizer
from zoo.text.scripts import split_words

Row = dict[str, Any]
"""A line of hypotheses.jsonl."""


class Span(NamedTuple):
    """A run of right words, or of errors."""

    start: int
    """Its place in the reference."""
    heard_start: int
    said: list[str]
    heard: list[str]

    @property
    def is_error(self) -> bool:
        return self.said != self.heard


class Aligned:
    def __init__(self, row: Row, normalizer: str) -> None:
        self.row, self.tags = row, row.get("tags", {})
        self.normalize = get_normalizer(normalizer, row["reference"])
        self.said, self.heard = self.words(row["reference"]), self.words(row["text"])
        self.edits = Levenshtein.editops(self.said, self.heard)

    def words(self, text: str) -> list[str]:
        return split_words(self.normalize(text))

    @functools.cached_property
    def spans(self) -> list[Span]:
        spans = []
        for _, run in itertools.groupby(self.edits.as_opcodes(), lambda x: x.tag == "equal"):
            first, last = (steps := list(run))[0], steps[-1]
            said = self.said[first.src_start : last.src_end]
            heard = self.heard[first.dest_start : last.dest_end]
            spans.append(Span(first.src_start, first.dest_start, said, heard))
        return spans

    @functools.cached_property
    def partners(self) -> dict[int, int]:
        """For each of the reference's words that is right, its place in the hypothesis."""
        blocks = self.edits.as_matching_blocks()
        return {x.a + n: x.b + n for x in blocks for n in range(x.size)}

    def is_right(self, start: int, size: int) -> bool:
        """Whether these words of the reference were all written, with nothing between them."""
        first = self.partners.get(start, -1)
        return all(self.partners.get(start + n) == first + n for n in range(size))


def align_rows(rows: Sequence[Row], normalizer: str) -> list[Aligned]:
    return [Aligned(row, normalizer) for row in rows]


def texts_of(rows: Sequence[Row]) -> tuple[list[str], list[str]]:
    """The references and the hypotheses."""
    return [row["reference"] for row in rows], [row["text"] for row in rows]
