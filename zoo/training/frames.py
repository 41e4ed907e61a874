"""A run's clips as a classical model observes them, kept on disk for its many passes."""

import functools
import logging
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Float, Int

from zoo.audio.reading import Waveform, read_audio
from zoo.classical import Graph
from zoo.classical.programs import Frames, place, score
from zoo.data.columns import spooled
from zoo.errors import AudioError, ZooError
from zoo.inference.batching import map_ahead
from zoo.inference.engines import compiled
from zoo.inference.hmm_guidance import forms_of, phone_numbers
from zoo.inference.observing import Observed, observe_each, speaker_means
from zoo.models import SpeechModel, Variables
from zoo.runtime import round_up
from zoo.storage.bundle import Bundle
from zoo.training.setup import Setup

log = logging.getLogger(__name__)
READ_AHEAD = 32
_shapes = functools.lru_cache(2)(SpeechModel.shapes)
Batch = tuple[Int[np.ndarray, " N"], Frames, Graph]


def filled(model: SpeechModel, *parts: Variables) -> Variables:
    """All of a model's weights, with zeros for those that are still to be found."""
    flat = {
        path: np.zeros(x.shape) for path, x in traverse_util.flatten_dict(_shapes(model)).items()
    }
    for part in parts:
        flat |= traverse_util.flatten_dict(part)
    return jax.tree.map(np.float32, traverse_util.unflatten_dict(flat))


def observed_clips(
    setup: Setup, model: SpeechModel, variables: Variables, mesh: Mesh, every: int = 1
) -> Iterator[Observed]:
    """In the index's order. A clip that cannot be read is named, and has no frames."""

    def read(number: int) -> Waveform:
        try:
            return read_audio(setup.index[number].clip, model.front_end.sample_rate)
        except AudioError as error:
            log.warning("%s", error)
            return np.zeros(0, np.float32)

    clips = map_ahead(read, range(0, len(setup.index), every), READ_AHEAD)
    return observe_each(model, variables, mesh, clips)


def tokens_of(setup: Setup, number: int) -> list[int]:
    labels = setup.labeller(setup.index[number])
    return [] if labels is None else labels.tokens


class Corpus:
    """For an HMM: each clip's frames, less its speaker's mean, and the graph of its text."""

    def __init__(self, setup: Setup, model: SpeechModel, variables: Variables, mesh: Mesh) -> None:
        head: Any = model.head
        sizes, self._batching, self._devices = (
            list[tuple[int, int]](),
            setup.run.recipe.batching,
            mesh.size,
        )
        clips = observed_clips(setup, model, variables, mesh)
        values = spooled(x for x in clips if not sizes.append(x.shape))  # type: ignore[func-returns-value]
        self.lengths = np.array([length for length, _ in sizes])
        if not self.lengths.any():
            raise ZooError("None of the training clips can be read.")
        self.values: Float[np.ndarray, "T F"] = values.reshape(-1, sizes[0][1])
        self.clips = np.split(self.values, self.lengths.cumsum()[:-1])
        if head.by_speaker:
            speakers = [setup.index[n].speaker or n for n in range(len(sizes))]
            means = speaker_means(zip(speakers, self.clips, strict=True))
            for speaker, clip in zip(speakers, self.clips, strict=True):
                clip -= means[speaker]
        words: Any = setup.tokenizer
        phones = phone_numbers(words)
        texts = (
            [forms_of(words, x, phones) for x in tokens_of(setup, n)] for n in range(len(sizes))
        )
        self.graphs = [Graph.of(text, len(phones), head.silence) for text in texts]
        self._seconds = model.frame_seconds / head.subframes

    def batches(self) -> Iterator[Batch]:
        """Clips of like length, in a few shapes, with their numbers."""
        degree = max(len(graph.sources) for graph in self.graphs)
        order = np.argsort(self.lengths, kind="stable")
        # The buckets hold equal shares of the work, which grows with frames times states.
        work = np.cumsum(self.lengths[order].astype(float) ** 2)
        cuts = np.searchsorted(
            work, work[-1] * np.arange(1, self._batching.buckets) / self._batching.buckets
        )
        for bucket in filter(len, np.split(order, cuts)):
            frames, states = (
                max(self.lengths[bucket].max(), 1),
                max(len(self.graphs[n].first) for n in bucket),
            )
            count = -(-len(bucket) // self._batching.rows(frames * self._seconds))
            rows = round_up(-(-len(bucket) // count), self._devices)
            for numbers in np.array_split(bucket, count):
                values = np.zeros((rows, frames, self.values.shape[1]), np.float32)
                lengths = np.pad(self.lengths[numbers], (0, rows - len(numbers))).astype(np.int32)
                for row, number in enumerate(numbers):
                    values[row, : lengths[row]] = self.clips[number]
                graph = Graph.stacked([self.graphs[n] for n in numbers], rows, degree, states)
                yield numbers, Frames(values, lengths), graph  # type: ignore[arg-type]


def aligned_contexts(setup: Setup, aligner: Bundle, mesh: Mesh) -> list[Int[np.ndarray, " T"]]:
    """The context of each frame of each clip. One that its text does not fit has none."""
    model, variables = (
        aligner.spec.model,
        jax.device_put(aligner.variables, NamedSharding(mesh, PartitionSpec())),
    )
    corpus = Corpus(setup, model, variables, mesh)
    found = [np.zeros(0, np.int32)] * len(corpus.clips)
    for numbers, frames, graph in corpus.batches():
        rows, _, size = frames.values.shape
        scores = compiled(score, mesh, model)(
            variables, frames, np.zeros((rows, size), np.float32), np.ones(rows, bool)
        )
        paths, fits, _ = jax.device_get(compiled(place, mesh, model)(variables, scores, graph))
        for row in np.flatnonzero(fits):
            found[numbers[row]] = graph.contexts[row, paths[row, : frames.lengths[row]]]
    if not (count := sum(map(bool, map(len, found)))):
        raise ZooError("No training clip is long enough for its text.")
    log.info("Aligned %d of %d clips.", count, len(found))
    return found
