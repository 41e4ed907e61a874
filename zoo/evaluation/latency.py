"""How late a stream's text came, and how often it changed. Times are in seconds."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein, Prefix

from zoo.inference import Update, Word
from zoo.text import get_normalizer
from zoo.text.scripts import find_words


class Event(NamedTuple):
    """An update, without its texts, which grow with the stream."""

    time: float
    wait: float
    """For computing, in a stream that arrives in real time: its own step's, and any backlog."""
    shown: int
    stable: int
    """How many characters were shown, and were stable."""


class Delay(NamedTuple):
    algorithmic: float
    """Of the audio that had to arrive first."""
    compute: float


class Timeline:
    """Takes one stream's updates in order."""

    def __init__(self, updates: Sequence[Update] = ()) -> None:
        self.events: list[Event] = []
        self.text, self._free, self.compute = "", 0.0, 0.0
        self.revisions = 0
        """The updates that took back text which had been shown."""
        for update in updates:
            self.add(update)

    @classmethod
    def restored(cls, fields: dict[str, Any]) -> "Timeline":
        """From the JSON of its `vars`."""
        vars(line := cls()).update(fields, events=[Event(*x) for x in fields["events"]])
        return line

    def add(self, update: Update) -> None:
        self._free = max(self._free, update.time) + update.compute
        self.compute += update.compute
        self.revisions += Prefix.similarity(self.text, update.text) < len(self.text)
        self.text = update.text
        wait = self._free - update.time
        self.events.append(Event(update.time, wait, len(update.text), len(update.stable)))

    def first_token(self, spoken: Sequence[Word]) -> list[Delay]:
        """From the start of speech to the first text. Empty if either is lacking."""
        shown = (event for event in self.events if event.shown and spoken)
        return [_delay(event, spoken[0].start) for event in itertools.islice(shown, 1)]

    def stable_words(self, spoken: Sequence[Word]) -> list[Delay]:
        """For each word that is right, from its end to when all of it was stable."""
        written, key = find_words(self.text), get_normalizer("basic")
        blocks = Levenshtein.opcodes([key(x.word) for x in spoken], [key(x[0]) for x in written])
        return [
            _delay(self._stable_at(written[block.dest_start + n].end("spoken")), word.end)
            for block in blocks
            if block.tag == "equal"
            for n, word in enumerate(spoken[block.src_start : block.src_end])
        ]

    def final(self, spoken: Sequence[Word]) -> list[Delay]:
        """From the end of speech to when the whole text was stable."""
        both = spoken and self.text
        return [_delay(self._stable_at(len(self.text)), spoken[-1].end)] if both else []

    def _stable_at(self, characters: int) -> Event:
        place = bisect.bisect_left(self.events, characters, key=lambda event: event.stable)
        return self.events[min(place, len(self.events) - 1)]


def _delay(event: Event, since: float) -> Delay:
    return Delay(event.time - since, event.wait)


@dataclass(frozen=True)
class Spread:
    """In milliseconds."""

    median: float
    p90: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Spread":
        return cls(*np.percentile(1000 * np.array(seconds), [50, 90]).round(1).tolist())

    def __str__(self) -> str:
        return f"{self.median:.0f} / {self.p90:.0f}"


@dataclass(frozen=True)
class Latency:
    total: Spread
    algorithmic: Spread
    compute: Spread
    count: int

    @classmethod
    def of(cls, delays: Sequence[Delay]) -> "Latency | None":
        parts = list(map(sum, delays)), *zip(*delays, strict=True)
        return cls(*map(Spread.of, parts), len(delays)) if delays else None  # type: ignore[call-arg, arg-type]


@dataclass(frozen=True)
class StreamingScore:
    first_token: Latency | None
    stable_text: Latency | None
    final: Latency | None
    """Each is None if there was no text to time."""
    revisions: int
    real_time_factor: float
    """The seconds that streams waited for their steps, for each second of their audio."""
    chunk_ms: float | None = None
    streams: int = 1
    word_times: str = ""
    """Where the references' came from."""

    @classmethod
    def of(cls, streams: Sequence[tuple[Timeline, Sequence[Word]]]) -> "StreamingScore":
        """Each timeline comes with the words that were really spoken."""
        first, stable, final = (
            Latency.of([delay for stream in streams for delay in measure(*stream)])
            for measure in (Timeline.first_token, Timeline.stable_words, Timeline.final)
        )
        lines = [line for line, _ in streams if line.events]
        audio = sum(line.events[-1].time for line in lines)
        factor = round(sum(line.compute for line in lines) / audio, 4) if audio else 0.0
        return cls(first, stable, final, sum(line.revisions for line in lines), factor)

    def __str__(self) -> str:
        named = {
            "First token": self.first_token,
            "Stable text": self.stable_text,
            "Final": self.final,
        }
        rows: list[tuple[str, ...]] = [
            ("Latency, ms (median / p90)", "total", "algorithmic", "compute")
        ]
        rows += [
            (name, *map(str, (x.total, x.algorithmic, x.compute))) for name, x in named.items() if x
        ]
        return "\n".join(
            [
                *("{:28}{:>14}{:>14}{:>14}".format(*row) for row in rows),
                f"Revisions {self.revisions}; real-time factor {self.real_time_factor:.3f}; "
                f"chunks of {self.chunk_ms or 0:g} ms; streams at once {self.streams}; "
                f"word times from {self.word_times}",
            ]
        )
