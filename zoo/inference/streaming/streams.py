"""Streams as callers see them, for every kind of model."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol, Self

from zoo.audio.conversion import Inlet
from zoo.audio.reading import Waveform
from zoo.errors import ZooError
from zoo.inference.streaming.tracks import Track
from zoo.inference.transcript import Transcript

MOST_STREAMS = 4096


@dataclass(frozen=True)
class Update:
    text: str = ""
    """All so far."""
    stable: str = ""
    """The start of `text` that will not change."""
    time: float = 0.0
    """How many seconds of audio it took to know this."""
    final: bool = False
    """The stream is over."""
    endpoint: bool = False
    """An utterance has ended, so all of the text is stable."""
    compute: float = 0.0
    """The seconds that its step took."""


class Runner(Protocol):
    """Moves the tracks of one kind of model on."""

    @property
    def chunk_samples(self) -> int: ...

    def open(self) -> Track: ...

    def step(self, tracks: Sequence[Track | None]) -> None:
        """Runs one chunk of each. There is a place for every slot, and None idles."""


class Streams:
    """A fixed number of slots, whose streams advance together. Any thread may call it."""

    def __init__(self, runner: Callable[[int], Runner], slots: int, sample_rate: int) -> None:
        if slots not in range(1, MOST_STREAMS + 1):
            raise ZooError(
                f"The number of streams must be from 1 to {MOST_STREAMS}, not {slots!r}."
            )
        self._runner: Runner = runner(int(slots))
        self._rate: int = sample_rate
        self._lock: threading.RLock = threading.RLock()
        self._slots: list[Stream | None] = [None] * int(slots)
        self.chunk_ms: float = 1000 * self._runner.chunk_samples / sample_rate

    @property
    def free(self) -> int:
        """How many more streams can be opened."""
        return self._slots.count(None)

    def open(self, on_update: Callable[[Update], object] | None = None) -> "Stream":
        """`on_update` is called after each of the stream's chunks."""
        if not (on_update is None or callable(on_update)):
            raise ZooError(
                "A stream is opened with a function for its updates, and then fed audio."
            )
        with self._lock:
            if not self.free:
                raise ZooError(
                    f"All {len(self._slots)} streams are open. Finish or close one first."
                )
            stream = Stream(self, self._runner.open(), on_update)
            self._slots[self._slots.index(None)] = stream
            return stream

    def advance(self) -> None:
        """Runs batched steps until no stream has a whole chunk waiting."""
        with self._lock:
            while any(due := [x if x and x._track.is_due else None for x in self._slots]):
                began = time.perf_counter()
                self._runner.step([stream._track if stream else None for stream in due])
                seconds, moved = time.perf_counter() - began, list(filter(None, due))
                for stream in moved:
                    stream._publish(seconds)
                with ExitStack() as calls:  # If one raises, the others are still called.
                    for stream in reversed(moved):
                        if stream._on_update:
                            calls.callback(stream._on_update, stream.latest)


class Stream:
    """One recording, given piece by piece. `latest` is its last update."""

    def __init__(
        self, owner: Streams, track: Track, on_update: Callable[[Update], object] | None
    ) -> None:
        self._owner, self._track, self._on_update = owner, track, on_update
        self._inlet, self.latest = Inlet(owner._rate), Update()

    def feed(self, samples: Any, sample_rate: int | None = None) -> Update:
        """Takes the next piece, of any length, and runs the chunks that it completes.

        A piece is an array, as for `transcribe`. After the first, its rate may be left out.
        """
        self.push(samples, sample_rate)
        self._owner.advance()
        return self.latest

    def finish(self) -> Update:
        """Runs the rest, and frees the slot. Returns the final update."""
        self.end()
        self._owner.advance()
        if not self.latest.final:
            raise ZooError("This stream was closed, so it cannot be finished.")
        return self.latest

    def push(self, samples: Any, sample_rate: int | None = None) -> None:
        """As `feed`, but leaves the work to the next `Streams.advance`."""
        with self._owner._lock:
            if self._track.audio.is_complete:
                raise ZooError("This stream has ended. Open a new one for more audio.")
            self._track.audio.append(self._inlet.take(samples, sample_rate))

    def end(self) -> None:
        """As `finish`, but leaves the work to the next `Streams.advance`."""
        with self._owner._lock:
            if not self._track.audio.is_complete:
                rest: Waveform = self._inlet.flush()
                self._track.audio.append(rest)
                self._track.audio.is_complete = True

    def close(self) -> None:
        """Frees the slot, and drops any audio that has not been run."""
        with self._owner._lock:
            self._track.audio.is_complete, slots = True, self._owner._slots
            if self in slots:
                slots[slots.index(self)] = None

    @property
    def transcript(self) -> Transcript:
        """The finished utterances with their segments and words: after `finish`, everything."""
        with self._owner._lock:
            return self._track.transcript()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _publish(self, seconds: float) -> None:
        x = self._track
        when = x.time / self._owner._rate
        self.latest = Update(x.text, x.stable, when, x.is_over, x.is_endpoint, seconds)
        if x.is_over:
            self.close()
