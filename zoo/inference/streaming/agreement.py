"""Commits the words that two successive passes agree on (Liu et al., 2020)."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein, Postfix, Prefix

from zoo.inference.transcript import Passage, Word
from zoo.text import get_normalizer
from zoo.text.scripts import find_words

SLACK_SECONDS = 0.4
"""How far a word's times move from one pass to the next."""
COMPARED = 32
"""The last characters of the committed text, which are looked for in a pass."""


class Said(NamedTuple):
    word: Word
    text: str
    """With any punctuation that stands alone after it."""
    is_spaced: bool | None
    """From the word before it. None if it was its pass's first."""
    key: str
    """What has to agree: neither case nor punctuation."""


def said_in(passage: Passage) -> list[Said]:
    text, normalize = passage.text, get_normalizer("basic")
    words = [word for segment in passage.segments for word in segment.words]
    places = [0, *(found.start() for found in find_words(text)[1:]), len(text)]
    return [
        Said(word, text[a:b].strip(), text[a - 1] == " " if a else None, normalize(word.word))
        for word, (a, b) in zip(words, itertools.pairwise(places), strict=False)
    ]


def after(committed: Sequence[Said], heard: Sequence[Said]) -> list[Said]:
    """The words of a pass that follow those of its buffer which are committed already.

    Times find the place roughly. The text decides, since a pass may spell or split words anew.
    """
    if not committed:
        return list(heard)
    edge, known = committed[-1].word.end, " ".join(x.key for x in committed)[-COMPARED:]
    middles = [(x.word.start + x.word.end) / 2 for x in heard]
    least, likely, most = (
        sum(middle < edge + shift for middle in middles)
        for shift in (-2 * SLACK_SECONDS, 0, SLACK_SECONDS)
    )

    def misfit(count: int) -> tuple[int, int, int]:
        again = " ".join(x.key for x in heard[:count])
        # Past half of the letters, one bad fit is no better than another.
        distance = Levenshtein.distance(known, again[-COMPARED:], score_cutoff=len(known) // 2)
        shared = Postfix.similarity([x.key for x in committed], [x.key for x in heard[:count]])
        return -shared, distance, abs(count - likely)

    return list(heard[min(range(least, most + 1), key=misfit) :])


def agreeing(earlier: Sequence[Said], later: Sequence[Said]) -> int:
    """How many words they start alike with."""
    return Prefix.similarity([x.key for x in earlier], [x.key for x in later])
