"""What a Recognizer returns."""

from collections import Counter
from dataclasses import dataclass

from zoo.text import join_texts


@dataclass(frozen=True)
class Segment:
    """The text of one piece of a recording. Times are in seconds."""

    start: float
    end: float
    text: str
    language: str | None


@dataclass(frozen=True)
class Transcript:
    text: str
    language: str | None
    """That of most of the text."""
    duration: float
    segments: tuple[Segment, ...]

    @classmethod
    def of(cls, segments: list[Segment], duration: float, language: str | None) -> "Transcript":
        spoken = sorted((segment for segment in segments if segment.text), key=lambda s: s.start)
        amounts: Counter[str | None] = Counter()
        for segment in spoken:
            amounts[segment.language] += len(segment.text.encode())
        language = max(amounts, key=amounts.__getitem__, default=language)
        return cls(join_texts(s.text for s in spoken), language, duration, tuple(spoken))
