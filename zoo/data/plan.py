"""The global batch as a pure function of the seed and the step."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt32

from zoo.components import Positive, Size, component
from zoo.errors import ZooError

GRAIN = 2560
"""Bucket lengths are multiples of this many samples: 16 frames at the usual rate and hop."""


@component
@dataclass(frozen=True)
class Batching:
    seconds: Positive = 200.0
    """Of audio in a batch over all devices, padding included."""
    buckets: Size = 8
    """The most batch shapes. Each costs a compilation; fewer cost padding."""
    max_seconds: Positive = 30.0
    """Longer clips are left out and counted."""
    speeds: tuple[float, ...] = (1.0,)
    """An epoch holds every clip once at each of these speeds."""

    def __post_init__(self) -> None:
        if not self.speeds or not all(0.5 <= speed <= 2 for speed in self.speeds):
            raise ZooError("Batching.speeds must be one or more numbers from 0.5 to 2.")


class Shape(NamedTuple):
    rows: int
    samples: int
    tokens: int


class PlannedBatch(NamedTuple):
    shape: Shape
    clips: Int[np.ndarray, " R"]
    """Places in the index. There may be too few to fill the last rows."""
    speeds: Float[np.ndarray, " R"]
    keys: UInt32[np.ndarray, "R 2"]


class Window(NamedTuple):
    """For a model that fills every input out to one size: several clips then share a row."""

    samples: int
    tokens: int
    """The most in a row."""
    row_tokens: int
    """How many a row needs besides those of its clips."""
    clip_tokens: int
    """How many each clip may need besides its text."""


class Plan:
    """Each bucket is shuffled and cut into even batches, and the batches are shuffled.

    With a window, all batches have one shape, and clips of different `groups` never share one.
    """

    def __init__(
        self,
        samples: Int[np.ndarray, " N"],
        tokens: Int[np.ndarray, " N"],
        batching: Batching,
        sample_rate: int,
        seed: int,
        window: Window | None = None,
        groups: Int[np.ndarray, " N"] | None = None,
    ) -> None:
        self._seed, self._speeds = seed, np.array(batching.speeds, float)
        lengths = (samples[:, None] / self._speeds).ravel()
        grains = np.ceil(lengths / GRAIN).astype(np.int32)
        limits = bucket_limits(grains, batching.buckets)
        buckets = np.searchsorted(limits, grains)
        if groups is not None:
            buckets += len(limits) * groups.repeat(len(self._speeds))
        self._members = [np.flatnonzero(buckets == bucket) for bucket in np.unique(buckets)]
        self.shapes: list[Shape] = []
        counts = []
        for members in self._members:
            limit = limits[buckets[members[0]] % len(limits)] * GRAIN
            most_tokens = max(int(tokens[members // len(self._speeds)].max()), 1)
            rows = max(
                int(batching.seconds * sample_rate / (window.samples if window else limit)), 1
            )
            if window is None:
                counts.append(-(-len(members) // rows))
                self.shapes.append(Shape(-(-len(members) // counts[-1]), limit, most_tokens))
                continue
            each, spare = most_tokens + window.clip_tokens, window.tokens - window.row_tokens
            sharing = max(min(window.samples // limit, spare // each), 1)
            counts.append(-(-len(members) // (rows * sharing)))
            self.shapes.append(Shape(rows, window.samples, window.row_tokens + sharing * each))
        if window is not None:
            self.shapes = [max(self.shapes)] * len(self.shapes)
        self._counts, self._ends = counts, np.cumsum(counts)
        self.steps_per_epoch = sum(counts)
        room = sum(
            n * shape.rows * shape.samples for n, shape in zip(counts, self.shapes, strict=True)
        )
        self.padding = float(1 - lengths.sum() / room)
        self._order = functools.lru_cache(2 * len(counts) + 2)(self._shuffle)

    def __getitem__(self, step: int) -> PlannedBatch:
        """The batch that follows `step` completed steps."""
        epoch, place = divmod(step, self.steps_per_epoch)
        batch = self._order(epoch, 0, self.steps_per_epoch)[place]
        bucket = int(np.searchsorted(self._ends, batch, "right"))
        members, count = self._members[bucket], self._counts[bucket]
        rows = self._order(epoch, bucket + 1, len(members))[batch % count :: count]
        clips, speeds = np.divmod(members[rows], len(self._speeds))
        keys = np.random.SeedSequence([self._seed, 0, step]).generate_state(2 * len(rows))
        return PlannedBatch(self.shapes[bucket], clips, self._speeds[speeds], keys.reshape(-1, 2))

    def _shuffle(self, epoch: int, stream: int, size: int) -> Int[np.ndarray, " size"]:
        # Unlike Generator, RandomState gives the same numbers in every NumPy release.
        bits = np.random.MT19937(np.random.SeedSequence([self._seed, 1 + stream, epoch]))
        return np.random.RandomState(bits).permutation(size)


def bucket_limits(lengths: Int[np.ndarray, " N"], buckets: int) -> list[int]:
    """The upper limits, at most `buckets` of them, that leave the least padding."""
    values, counts = np.unique(lengths, return_counts=True)
    before = np.concatenate([[0], counts.cumsum()])
    first, end = np.ogrid[: len(before), : len(before)]
    # The cost of one bucket that holds values[first:end].
    cost = np.where(first < end, (before[end] - before[first]) * values[end - 1], np.inf)
    best, choices = cost[0], []
    for _ in range(min(buckets, len(values)) - 1):
        totals = best[:, None] + cost
        best = totals.min(0)
        choices.append(totals.argmin(0))
    ends = [len(values)]
    for choice in reversed(choices):
        ends.append(choice[ends[-1]])
    return [int(values[end - 1]) for end in reversed(ends)]
