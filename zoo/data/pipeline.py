"""Reads planned batches ahead of the trainer, through Grain."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import grain

from zoo.audio.augmentation import change_speed
from zoo.audio.reading import read_audio
from zoo.data.batch import Batch
from zoo.data.index import Index
from zoo.data.plan import Plan
from zoo.errors import AudioError


class Loaded(NamedTuple):
    batch: Batch
    seconds: float
    failures: list[AudioError]
    """The clips that could not be read. Their rows have no weight."""


@dataclass(frozen=True)
class Pipeline:
    index: Index
    plan: Plan
    sample_rate: int
    devices: int
    workers: int

    def load(self, step: int) -> Loaded:
        planned = self.plan[step]
        batch, failures = Batch.empty(planned.shape, self.devices), []
        batch.keys[: len(planned.keys)] = planned.keys
        for row, (number, speed) in enumerate(zip(planned.clips, planned.speeds, strict=True)):
            clip, tokens = self.index[number]
            try:
                samples = change_speed(read_audio(clip, self.sample_rate), speed, self.sample_rate)
            except AudioError as error:
                failures.append(error)
                continue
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
