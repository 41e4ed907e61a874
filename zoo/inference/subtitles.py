"""Cuts a transcript's segments into subtitles that can be read in the time that they show."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import regex
from rich.cells import cell_len

from zoo.inference.transcript import Segment, Transcript

LINE_COLUMNS = 42
SHORTEST_SECONDS, LONGEST_SECONDS = 1.0, 7.0
_PUNCTUATED = regex.compile(r"\p{P}\s*$")


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]


class _Unit(NamedTuple):
    """A word, and what follows it up to the next word."""

    text: str
    start: float
    end: float


def cues_of(transcript: Transcript) -> list[Cue]:
    """Needs word timestamps. A brief cue stays up longer, where the next leaves it time."""
    cues = [cue for segment in transcript.segments for cue in _cut(_units(segment))]
    limits = [*(cue.start for cue in cues[1:]), transcript.duration]
    return [
        cue._replace(
            end=min(max(cue.end, cue.start + SHORTEST_SECONDS), cue.start + LONGEST_SECONDS, limit)
        )
        for cue, limit in zip(cues, limits, strict=False)
    ]


def _units(segment: Segment) -> list[_Unit]:
    places, after = [], 0
    for word in segment.words:
        places.append(segment.text.index(word.word, after))
        after = places[-1] + len(word.word)
    spans = itertools.pairwise([0, *places[1:], len(segment.text)])
    return [
        _Unit(segment.text[a:b], word.start, word.end)
        for (a, b), word in zip(spans, segment.words, strict=True)
    ]


def _cut(units: list[_Unit]) -> Iterator[Cue]:
    seconds, columns = units[-1].end - units[0].start, cell_len(_text(units))
    if len(units) == 1 or (seconds <= LONGEST_SECONDS and columns <= LINE_COLUMNS):
        yield Cue(units[0].start, units[-1].end, [_text(units)])
        return
    if seconds <= LONGEST_SECONDS and columns <= 2 * LINE_COLUMNS + 1:
        for place in _breaks(units, 2):
            lines = [_text(units[:place]), _text(units[place:])]
            if max(map(cell_len, lines)) <= LINE_COLUMNS:
                yield Cue(units[0].start, units[-1].end, lines)
                return
    parts = math.ceil(max(seconds / LONGEST_SECONDS, columns / (1.8 * LINE_COLUMNS), 2))
    place = _breaks(units, parts)[0]
    yield from _cut(units[:place])
    yield from _cut(units[place:])


def _breaks(units: list[_Unit], parts: int) -> list[int]:
    """Where to end the first of so many parts, best first: evenly, at punctuation, at a pause."""
    reached = list(itertools.accumulate(cell_len(unit.text) for unit in units))
    share = reached[-1] / parts

    def cost(place: int) -> float:
        before, after = units[place - 1 : place + 1]
        natural = 0.4 * bool(_PUNCTUATED.search(before.text)) + min(after.start - before.end, 0.4)
        return abs(reached[place - 1] / share - 1) - natural

    return sorted(range(1, len(units)), key=cost)


def _text(units: list[_Unit]) -> str:
    return "".join(unit.text for unit in units).strip()
