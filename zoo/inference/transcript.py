"""What a Recognizer returns. Times are in seconds."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zoo.text import join_texts

LEAST_LISTED = 0.001


@dataclass(frozen=True)
class Word:
    """A word with its punctuation, or one character of a script that has no spaces."""

    word: str
    start: float
    end: float
    confidence: float
    """The geometric mean of its tokens' probabilities."""


@dataclass(frozen=True)
class Segment:
    """A sentence, or the speech between two pauses."""

    start: float
    end: float
    text: str
    language: str | None
    words: tuple[Word, ...] = ()
    """Empty unless word timestamps were asked for."""


class Passage(NamedTuple):
    """The part of a transcript that comes from one piece of its recording."""

    text: str
    segments: list[Segment]
    language: str | None
    language_probabilities: Mapping[str, float]
    no_speech_probability: float | None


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

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)

    @classmethod
    def of(cls, passages: Sequence[Passage], duration: float, language: str | None) -> "Transcript":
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
        )
