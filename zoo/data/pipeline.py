"""Reads a host's rows of the planned batches ahead of the trainer, through Grain."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import grain
import numpy as np
from jaxtyping import Int

from zoo.audio.augmentation import change_speed
from zoo.audio.reading import Clip, Waveform, read_audio
from zoo.data.batch import Batch
from zoo.data.frame_labels import FrameLabels
from zoo.data.index import Index
from zoo.data.labelling import Labels
from zoo.data.noise import Noise
from zoo.data.plan import Plan
from zoo.errors import AudioError, ZooError
from zoo.runtime import round_up


class Example(NamedTuple):
    samples: Waveform
    labels: Labels


class Loaded(NamedTuple):
    batch: Batch
    failures: list[str]
    """Why clips were passed over. A row with no other clip has no weight."""


class Share(NamedTuple):
    """A batch is cut into `parts`, each part into `shards`, and a host reads its `own` shards."""

    parts: int = 1
    shards: int = 1
    own: Sequence[int] = (0,)

    def rows(self, count: int) -> Int[np.ndarray, " R"]:
        filled = np.arange(round_up(count, self.parts * self.shards))
        return filled.reshape(self.parts, self.shards, -1)[:, list(self.own)].ravel()


@dataclass(frozen=True)
class Pipeline:
    index: Index
    plan: Plan
    sample_rate: int
    workers: int
    share: Callable[[int], Int[np.ndarray, " R"]] = np.arange
    """Which rows to read, of a batch of this many."""
    join: Callable[[list[Example], np.random.RandomState], Example] | None = None
    """Makes one row of the clips that share a window."""
    noise: Noise | None = None
    frame_labels: FrameLabels | None = None
    """Take the place of each clip's tokens."""

    def load(self, step: int) -> Loaded:
        shape, numbers, speeds, keys, most_tokens = self.plan[step]
        rows, failures = self.share(shape.rows), []
        batch = Batch.empty(shape._replace(rows=len(rows)))
        assert batch.lost is not None
        for place, row in enumerate(rows):
            examples = []
            for clip in range(row, len(numbers), shape.rows) if row < shape.rows else ():
                try:
                    examples.append(self._example(numbers[clip], speeds[clip], most_tokens))
                except ZooError as error:
                    failures.append(str(error))
                    batch.lost[place] += 1
            if not examples:
                continue
            samples, labels = examples[0]
            if self.join is not None:
                samples, labels = self.join(examples, np.random.RandomState(keys[row]))
            samples = samples[: shape.samples]  # Resampling may round up by a sample.
            if self.noise is not None:
                random = np.random.RandomState([*keys[row], 1])
                try:
                    samples = self.noise(samples, self._noises, self.sample_rate, random)
                except AudioError as error:
                    failures.append(str(error))
            batch.samples[place, : len(samples)], batch.lengths[place] = samples, len(samples)
            batch.labels[place, : len(labels.tokens)] = labels.tokens
            batch.label_lengths[place] = len(labels.tokens)
            batch.real[place], batch.keys[place] = True, keys[row]
        return Loaded(batch, failures)

    def read(self, first: int, last: int) -> Iterator[Loaded]:
        """The batches that take a run from `first` completed steps to `last`."""
        ahead = self.workers + min(self.workers, 4)
        options = grain.ReadOptions(self.workers, prefetch_buffer_size=ahead)
        batches = grain.MapDataset.range(first, last).map(self.load).to_iter_dataset(options)
        with closing(iter(batches)) as iterator:
            yield from iterator

    @functools.cached_property
    def _noises(self) -> list[Clip]:
        return self.noise.clips() if self.noise else []

    def _example(self, number: int, speed: float, most_tokens: int) -> Example:
        utterance = self.index[number]
        if (labels := self.index.labeller(utterance)) is None:
            raise ZooError(f"The tokenizer cannot write the text of {utterance.id}.")
        if self.frame_labels is not None:
            if not len(frames := self.frame_labels.at_speed(number, speed)):
                raise ZooError(f"{utterance.id} could not be aligned.")
            labels = labels._replace(tokens=frames[:most_tokens].tolist())
        if labels.count > most_tokens:
            raise ZooError(f"{utterance.id} has {labels.count} tokens, too many for its batch.")
        if not len(samples := read_audio(utterance.clip, self.sample_rate)):
            raise ZooError(f"{utterance.audio} has no samples.")
        segments = [(start / speed, end / speed, x) for start, end, x in labels.segments]
        changed = change_speed(samples, speed, self.sample_rate)
        return Example(changed, labels._replace(segments=segments))
