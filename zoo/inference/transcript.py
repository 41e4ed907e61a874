"""What a Recognizer returns. Times are in seconds."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, NamedTuple

from zoo.text import join_texts

LEAST_LISTED, SURE_OF_LANGUAGE = 0.001, 0.8


@dataclass(frozen=True)
class Phone:
    phone: str
    start: float
    end: float


@dataclass(frozen=True)
class Word:
    """A word with its punctuation, or one character of a script that has no spaces."""

    word: str
    start: float
    end: float
    confidence: float
    """The geometric mean of its tokens' probabilities."""
    phones: tuple[Phone, ...] = ()
    """From an HMM."""


@dataclass(frozen=True)
class Segment:
    """A sentence, or the speech between two pauses."""

    start: float
    end: float
    text: str
    language: str | None
    words: tuple[Word, ...] = ()
    """Empty unless word timestamps were asked for."""


@dataclass(frozen=True)
class Hypothesis:
    """An entry of an n-best list. The log probabilities are natural, and without their weights."""

    text: str = ""
    score: float = 0.0
    """What the list is ranked by."""
    acoustic: float = 0.0
    length: int = 0
    """In the LM's units or, without one, in tokens."""
    lm: float | None = None
    internal_lm: float | None = None
    rescore_lm: float | None = None
    hotwords: float | None = None
    """Their bonus."""

    def then(self, later: "Hypothesis") -> "Hypothesis":
        (first, *own), (second, *other) = astuple(self), astuple(later)
        sums: Any = (y if x is None else x + (y or 0) for x, y in zip(own, other, strict=True))
        return Hypothesis(join_texts([first, second]), *sums)


class Passage(NamedTuple):
    """The part of a transcript that comes from one piece of its recording."""

    text: str
    segments: list[Segment]
    language: str | None
    language_probabilities: Mapping[str, float]
    no_speech_probability: float | None
    n_best: Sequence[Hypothesis] = ()


@dataclass(frozen=True)
class Transcript:
    text: str
    language: str | None
    """That of most of the text."""
    duration: float
    segments: tuple[Segment, ...]
    language_probabilities: dict[str, float] = field(default_factory=dict, compare=False)
    """From a multilingual Whisper, most probable first, down to 0.001."""
    no_speech_probability: float | None = field(default=None, compare=False)
    """From Whisper: the lowest among the recording's pieces."""
    n_best: tuple[Hypothesis, ...] = field(default=(), compare=False)
    """Empty unless it was asked for."""

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)

    @classmethod
    def of(
        cls, passages: Sequence[Passage], duration: float, language: str | None, n_best: int = 0
    ) -> "Transcript":
        amounts: Counter[str | None] = Counter()
        chances: dict[str, float] = defaultdict(float)
        for passage in filter(lambda passage: passage.text, passages):
            amounts[passage.language] += (amount := len(passage.text.encode()))
            for code, chance in passage.language_probabilities.items():
                chances[code] += chance * amount
        ranked = sorted(
            ((chance / amounts.total(), code) for code, chance in chances.items()), reverse=True
        )
        doubts = [x.no_speech_probability for x in passages if x.no_speech_probability is not None]
        return cls(
            join_texts(passage.text for passage in passages),
            max(amounts, key=amounts.__getitem__, default=language),
            duration,
            tuple(segment for passage in passages for segment in passage.segments),
            {code: round(chance, 4) for chance, code in ranked if chance >= LEAST_LISTED},
            round(min(doubts), 4) if doubts else None,
            _best_joins(passages, n_best),
        )


def _best_joins(passages: Sequence[Passage], count: int) -> tuple[Hypothesis, ...]:
    """The pieces were searched apart, so their scores add."""
    best = [Hypothesis()][:count]
    for passage in filter(lambda passage: passage.n_best, passages):
        pairs = itertools.product(best, passage.n_best)
        best = [
            x.then(y) for x, y in heapq.nlargest(count, pairs, lambda x: x[0].score + x[1].score)
        ]
    return tuple(best)
