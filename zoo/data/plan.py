"""The global batch as a pure function of the seed and the step."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt32

from zoo.components import Positive, Size, component
from zoo.data.columns import chunks, spooled
from zoo.errors import ZooError
from zoo.runtime import round_up

GRAIN = 2560
"""Bucket lengths are multiples of this many samples: 16 frames at the usual rate and hop."""
LARGEST_STORED_SHUFFLE = 1 << 18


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
    row_multiple: Size = 1
    """Rows come in multiples of this, so that a mesh that divides it needs no empty ones."""
    temperature: Positive = 1.0
    """Corpora are heard in proportion to their hours to the power of 1 / temperature."""
    tokens: Size = 4096
    """For a language model, in place of `seconds`."""
    max_tokens: Size = 1024
    """For a language model: longer sentences are left out and counted."""

    def __post_init__(self) -> None:
        if not self.speeds or not all(0.5 <= speed <= 2 for speed in self.speeds):
            raise ZooError("Batching.speeds must be one or more numbers from 0.5 to 2.")

    def rows(self, seconds: float) -> int:
        """The most in a batch, if each is this long."""
        return max(int(self.seconds / seconds + 1e-9) // self.row_multiple, 1) * self.row_multiple

    def shares(self, seconds: Sequence[float], weights: Sequence[float | None]) -> list[float]:
        """Of the audio that is heard, for corpora of these sizes and weights."""
        if any(weights) and self.temperature != 1:
            raise ZooError("Give the corpora weights, or set Batching.temperature, but not both.")
        sizes = [weight or 1.0 for weight in weights] if any(weights) else seconds
        powers = (np.array(sizes) / (max(sizes) or 1) + 1e-30) ** (1 / self.temperature)
        return (powers / powers.sum()).tolist()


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
    most_tokens: int
    """That a clip has room for."""


class Window(NamedTuple):
    """For a model that fills every input out to one size: several clips then share a row."""

    samples: int
    tokens: int
    """The most in a row."""
    row_tokens: int
    """How many a row needs besides those of its clips."""
    clip_tokens: int
    """How many each clip may need besides its text."""


class Mixture(NamedTuple):
    corpora: Int[np.ndarray, " N"]
    repeats: Sequence[float]
    """How many times over an epoch hears each corpus, which may be less than once."""


class _Stream(NamedTuple):
    """The clips of one corpus in one bucket. Each is its number times the speeds, plus a speed."""

    members: Int[np.ndarray, " M"]
    places: int
    """How many an epoch takes. The next epoch goes on from there."""
    number: int


class _Bucket(NamedTuple):
    streams: list[_Stream]
    shape: Shape
    batches: int
    most_tokens: int


def mixture_of(
    corpora: Int[np.ndarray, " N"], sizes: Sequence[float], shares: Sequence[float]
) -> Mixture | None:
    """What gives corpora of these sizes their shares. None if they have them as they are."""
    repeats = np.array(shares) * np.sum(sizes) / np.array(sizes)
    return None if np.allclose(repeats, 1) else Mixture(corpora, repeats.tolist())


class Plan:
    """Each bucket is shuffled and cut into even batches, and the batches are shuffled.

    With a window, all batches have one shape, and clips of different `groups` never share one.
    Bucket lengths are multiples of `step_size`.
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
        mixture: Mixture | None = None,
        step_size: int = GRAIN,
    ) -> None:
        self._step_size = step_size
        self._seed, self._speeds = seed, np.array(batching.speeds, float)
        self._stored = functools.lru_cache(256)(self._permutation)
        histogram = np.zeros(int(samples.max() / self._speeds.min() / step_size) + 2, int)
        for _, lengths in self._lengths(samples):
            histogram += np.bincount(
                np.ceil(lengths / step_size).astype(int), minlength=len(histogram)
            )
        limits = bucket_limits(
            np.flatnonzero(histogram), histogram[histogram > 0], batching.buckets
        )
        found = self._sort(samples, tokens, limits, groups, mixture.corpora if mixture else None)

        self._buckets, heard = list[_Bucket](), 0.0
        for (_, bucket), keys in itertools.groupby(sorted(found), lambda key: key[:2]):
            streams, most_tokens = [], 1
            for key in keys:
                members, total, most = found[key]
                places = max(round(len(members) * (mixture.repeats[key[2]] if mixture else 1)), 1)
                streams.append(_Stream(members, places, sorted(found).index(key)))
                most_tokens, heard = max(most_tokens, most), heard + total * places / len(members)
            count, limit = sum(stream.places for stream in streams), limits[bucket] * step_size
            rows = batching.rows((window.samples if window else limit) / sample_rate)
            if window is None:
                batches = -(-count // rows)
                rows = round_up(-(-count // batches), batching.row_multiple)
                shape = Shape(rows, limit, most_tokens)
            else:
                each, spare = most_tokens + window.clip_tokens, window.tokens - window.row_tokens
                sharing = max(min(window.samples // limit, spare // each), 1)
                batches = -(-count // (rows * sharing))
                shape = Shape(rows, window.samples, window.row_tokens + sharing * each)
            self._buckets.append(_Bucket(streams, shape, batches, most_tokens))
        if window is not None:
            largest = max(bucket.shape for bucket in self._buckets)
            self._buckets = [bucket._replace(shape=largest) for bucket in self._buckets]
        self.shapes = [bucket.shape for bucket in self._buckets]
        self._ends = np.cumsum([bucket.batches for bucket in self._buckets])
        self.steps_per_epoch = int(self._ends[-1])
        room = sum(x.batches * x.shape.rows * x.shape.samples for x in self._buckets)
        self.padding = float(1 - heard / room)

    def __getitem__(self, step: int) -> PlannedBatch:
        """The batch that follows `step` completed steps."""
        epoch, batch, number = self._locate(step)
        streams, shape, batches, most_tokens = self._buckets[number]
        size = sum(stream.places for stream in streams)
        slots = self._shuffle(np.arange(batch % batches, size, batches), epoch, number + 1, size)
        chosen = np.zeros(len(slots), int)
        for stream in streams:
            own = (slots >= 0) & (slots < stream.places)
            chosen[own] = stream.members[self._draw(stream, slots[own], epoch)]
            slots = slots - stream.places
        clips, speeds = np.divmod(chosen, len(self._speeds))
        keys = np.random.SeedSequence([self._seed, 0, step]).generate_state(2 * len(clips))
        return PlannedBatch(shape, clips, self._speeds[speeds], keys.reshape(-1, 2), most_tokens)

    def shape(self, step: int) -> Shape:
        return self.shapes[self._locate(step)[2]]

    def _locate(self, step: int) -> tuple[int, int, int]:
        """A step's epoch, its batch in that epoch, and its bucket."""
        epoch, place = divmod(step, self.steps_per_epoch)
        (batch,) = self._shuffle(np.array([place]), epoch, 0, self.steps_per_epoch)
        return epoch, batch, int(np.searchsorted(self._ends, batch, "right"))

    def _lengths(self, samples: Int[np.ndarray, " N"]) -> Iterator[tuple[int, np.ndarray]]:
        for first, part in chunks(samples):
            yield first, (part[:, None] / self._speeds).ravel()

    def _sort(
        self,
        samples: Int[np.ndarray, " N"],
        tokens: Int[np.ndarray, " N"],
        limits: list[int],
        groups: Int[np.ndarray, " N"] | None,
        corpora: Int[np.ndarray, " N"] | None,
    ) -> dict[tuple[int, ...], tuple[Int[np.ndarray, " M"], float, int]]:
        """By group, bucket and corpus: the members, their total length, and their most tokens."""
        speeds, sizes = len(self._speeds), (1 << 15, len(limits), 1 << 15)
        parts: dict[int, list[tuple[slice, float, int]]] = {}

        def in_order() -> Iterator[Int[np.ndarray, " C"]]:
            for first, lengths in self._lengths(samples):
                group, corpus, counts = (
                    0 if x is None else x[first : first + len(lengths) // speeds].repeat(speeds)
                    for x in (groups, corpora, tokens)
                )
                buckets = np.searchsorted(limits, np.ceil(lengths / self._step_size))
                keys = np.ravel_multi_index((group, buckets, corpus), sizes)
                order, start = np.argsort(keys, kind="stable"), first * speeds
                for run in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
                    place = slice(start, start := start + len(run))
                    part = place, lengths[run].sum(), int(np.take(counts, run).max())
                    parts.setdefault(keys[run[0]], []).append(part)
                yield (order + first * speeds).astype(np.uint32)

        by_chunk = spooled(in_order())
        by_key = spooled(by_chunk[place] for found in parts.values() for place, _, _ in found)
        result, start = dict[tuple[int, ...], tuple[np.ndarray, float, int]](), 0
        for key, found in parts.items():
            places, totals, most = zip(*found, strict=True)
            members = by_key[start : (start := start + sum(x.stop - x.start for x in places))]
            result[tuple(map(int, np.unravel_index(key, sizes)))] = members, sum(totals), max(most)
        return result

    def _draw(self, stream: _Stream, slots: Int[np.ndarray, " R"], epoch: int) -> np.ndarray:
        """A corpus that an epoch hears more or less than once goes round in shuffled turns."""
        size = len(stream.members)
        if stream.places == size:
            return slots
        turns, places = np.divmod(epoch * stream.places + slots.astype(int), size)
        for turn in np.unique(turns):
            own = turns == turn
            places[own] = self._shuffle(places[own], int(turn), (1 << 20) + stream.number, size)
        return places

    def _shuffle(self, places: Int[np.ndarray, " R"], turn: int, use: int, size: int) -> np.ndarray:
        """What a seeded permutation of `size` items puts at these places."""
        if size <= LARGEST_STORED_SHUFFLE:
            return self._stored(turn, use, size)[places]
        seed = int(np.random.SeedSequence([self._seed, 1 + use, turn]).generate_state(1)[0])
        import grain  # It brings in Orbax, for which transcribing should not wait.

        shuffle = grain.experimental.index_shuffle
        return np.array([shuffle(place, size - 1, seed, 8) for place in places.tolist()], int)

    def _permutation(self, turn: int, use: int, size: int) -> Int[np.ndarray, " size"]:
        # Unlike Generator, RandomState gives the same numbers in every NumPy release.
        bits = np.random.MT19937(np.random.SeedSequence([self._seed, 1 + use, turn]))
        return np.random.RandomState(bits).permutation(size).astype(np.int32)


def bucket_limits(
    values: Int[np.ndarray, " N"], counts: Int[np.ndarray, " N"], buckets: int
) -> list[int]:
    """The limits, at most `buckets` of them, that leave these rising lengths the least padding."""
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
