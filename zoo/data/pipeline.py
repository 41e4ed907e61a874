"""Reads planned batches ahead of the trainer, through Grain."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import grain
import numpy as np

from zoo.audio.augmentation import change_speed
from zoo.audio.reading import Waveform, read_audio
from zoo.data.batch import Batch
from zoo.data.index import Index, Labels
from zoo.data.plan import Plan
from zoo.errors import AudioError


class Example(NamedTuple):
    samples: Waveform
    labels: Labels


class Loaded(NamedTuple):
    batch: Batch
    seconds: float
    failures: list[AudioError]
    """The clips that could not be read. A row with no other clip has no weight."""


@dataclass(frozen=True)
class Pipeline:
    index: Index
    plan: Plan
    sample_rate: int
    devices: int
    workers: int
    join: Callable[[list[Example], np.random.RandomState], Example] | None = None
    """Makes one row of the clips that share a window."""

    def load(self, step: int) -> Loaded:
        planned = self.plan[step]
        batch, failures = Batch.empty(planned.shape, self.devices), []
        rows: dict[int, list[Example]] = {}
        for place, (number, speed) in enumerate(zip(planned.clips, planned.speeds, strict=True)):
            clip, labels = self.index[number]
            try:
                samples = change_speed(read_audio(clip, self.sample_rate), speed, self.sample_rate)
            except AudioError as error:
                failures.append(error)
                continue
            segments = [(start / speed, end / speed, x) for start, end, x in labels.segments]
            example = Example(samples, labels._replace(segments=segments))
            rows.setdefault(place % planned.shape.rows, []).append(example)
        for row, examples in rows.items():
            key = batch.keys[row] = planned.keys[row]
            samples, (tokens, *_) = (
                self.join(examples, np.random.RandomState(key)) if self.join else examples[0]
            )
            samples = samples[: planned.shape.samples]  # Resampling may round up by a sample.
            batch.samples[row, : len(samples)], batch.lengths[row] = samples, len(samples)
            batch.labels[row, : len(tokens)], batch.label_lengths[row] = tokens, len(tokens)
            batch.real[row] = True
        return Loaded(batch, float(batch.lengths.sum() / self.sample_rate), failures)

    def read(self, first: int, last: int) -> Iterator[Loaded]:
        """The batches that take a run from `first` completed steps to `last`."""
        options = grain.ReadOptions(self.workers, prefetch_buffer_size=2 * self.workers)
        batches = grain.MapDataset.range(first, last).map(self.load).to_iter_dataset(options)
        with closing(iter(batches)) as iterator:
            yield from iterator
