"""What the host keeps of a stream."""

import numpy as np

from zoo.audio.reading import Waveform
from zoo.inference.transcript import Transcript


class Tape:
    """The samples that are still needed, by their place in the stream."""

    def __init__(self) -> None:
        self._samples, self._origin = np.zeros(0, np.float32), 0
        self.start = self.end = 0
        """Moving the start forward lets earlier samples go."""
        self.is_complete = False

    def append(self, samples: Waveform) -> None:
        if self.end + len(samples) > self._origin + len(self._samples):
            kept = self.read(self.start, self.end)
            self._samples, self._origin = (
                np.zeros(2 * len(kept) + len(samples), np.float32),
                self.start,
            )
            self._samples[: len(kept)] = kept
        self._samples[self.end - self._origin :][: len(samples)] = samples
        self.end += len(samples)

    def read(self, start: int, end: int) -> Waveform:
        assert start >= self.start
        return self._samples[start - self._origin : min(end, self.end) - self._origin]


class Track:
    def __init__(self, chunk: int, after: int = 1) -> None:
        """Each step takes `chunk` more samples, and waits for `after` more than that."""
        self.audio, self._chunk, self._after, self.chunks = Tape(), chunk, after, 0
        self.text = self.stable = ""
        self.is_endpoint = self.is_over = False

    @property
    def is_due(self) -> bool:
        wanted = (self.chunks + 1) * self._chunk + self._after
        return self.audio.is_complete or self.audio.end >= wanted

    def move_on(self) -> None:
        self.chunks += 1
        self.is_over = self.audio.is_complete and self.position == self.audio.end

    @property
    def position(self) -> int:
        """The end of the last chunk."""
        return min(self.chunks * self._chunk, self.audio.end)

    @property
    def time(self) -> int:
        """The samples that the last chunk had to wait for."""
        return min(self.chunks * self._chunk + self._after, self.audio.end)

    def transcript(self) -> Transcript:
        raise NotImplementedError
