"""The engine of HMMs: it scores the frames, searches for the words, and places their phones."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from zoo.audio.reading import Source, Waveform
from zoo.classical import programs
from zoo.classical.decoding import Weights
from zoo.classical.graphs import STATES, UNKNOWN, Forms, Graph
from zoo.classical.programs import Frames
from zoo.errors import AudioError, ZooError
from zoo.inference.batching import Job, may_hold_speech, pieces_of
from zoo.inference.engines import Recognized, compiled
from zoo.inference.head_engine import HeadEngine
from zoo.inference.hmm_guidance import HmmGuidance, forms_of, phone_numbers
from zoo.inference.observing import observe_each, speaker_means
from zoo.inference.options import Options
from zoo.inference.transcript import Phone
from zoo.models import Variables
from zoo.runtime import round_up

LEAST_STATES, LEAST_DEGREE = 128, 4
Spoken = tuple[list[Phone], float]
"""A word's phones, and their mean posterior."""


@dataclass(frozen=True)
class HmmEngine(HeadEngine):
    guidance: HmmGuidance

    @property
    def head(self) -> Any:
        return self.spec.model.head

    @property
    def frame_seconds(self) -> float:
        return self.spec.model.frame_seconds / self.head.subframes

    @functools.cached_property
    def phones(self) -> dict[str, int]:
        return phone_numbers(self.guidance.tokenizer_for(Options()))

    def listen(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
    ) -> Any:
        return compiled(programs.observe, self.mesh, self.spec.model)(variables, samples, lengths)

    def scores(self, variables: Variables, observed: Frames, means: Sequence[Any]) -> Frames:
        """With the means of those rows' speakers that are known."""
        rows, _, size = observed.values.shape
        given, is_known = np.zeros((rows, size), np.float32), np.zeros(rows, bool)
        for row, mean in enumerate(means):
            if mean is not None:
                given[row], is_known[row] = mean, True
        return compiled(programs.score, self.mesh, self.spec.model)(
            variables, observed, given, is_known
        )

    def _results(
        self,
        variables: Variables,
        heard: Any,
        padded: int,
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        scores, how = self.scores(variables, heard, [x.speaker for x in options]), options[0]
        # The search stops with the audio, so that one size of it serves all.
        frames = round_up(
            max(scores.values.shape[1], int(self.spec.max_seconds / self.frame_seconds) + 8), 64
        )
        longer = scores._replace(
            values=jnp.pad(scores.values, ((0, 0), (0, frames - scores.values.shape[1]), (0, 0)))
        )
        weights = Weights(*np.float32([how.acoustic_scale, how.lm_weight, how.length_bonus]))  # type: ignore[arg-type, misc]
        search = compiled(programs.search, self.mesh, how.beam_size)
        found, counts, _ = jax.device_get(search((self.guidance.network(how), weights), longer))
        texts = [found[row, : counts[row]][::-1].tolist() for row in range(len(options))]
        words = self.guidance.tokenizer_for(how)
        graphs = [
            self.graph([forms_of(words, token, self.phones) for token in text]) for text in texts
        ]
        results = []
        for text, spoken, own in zip(
            texts, self.place(variables, longer, graphs), options, strict=True
        ):
            phones, certainties = [x[0] for x in spoken], np.array([x[1] for x in spoken])
            times = np.array([(x[0].start, x[-1].end) for x in phones]).reshape(-1, 2)
            spans = np.rint(times / self.spec.model.frame_seconds).astype(int)
            results.append(
                Recognized(text, spans, np.log(certainties + 1e-9), own.language, phones=phones)
            )
        return results

    def graph(self, words: Sequence[Forms]) -> Graph:
        return Graph.of(words, self.head.phones, self.head.silence)

    def paths(
        self, variables: Variables, scores: Frames, graphs: Sequence[Graph]
    ) -> programs.Placed:
        shapes = zip(
            *(graph.sources.shape for graph in graphs), (LEAST_DEGREE, LEAST_STATES), strict=True
        )
        batch = Graph.stacked(
            graphs, len(scores.lengths), *(1 << (max(x) - 1).bit_length() for x in shapes)
        )
        return jax.device_get(
            compiled(programs.place, self.mesh, self.spec.model)(variables, scores, batch)
        )

    def place(
        self, variables: Variables, scores: Frames, graphs: Sequence[Graph]
    ) -> list[list[Spoken]]:
        """The words on each row's best path, of which it has none if its text does not fit."""
        placed, lengths = self.paths(variables, scores, graphs), np.asarray(scores.lengths)
        rows = zip(graphs, *placed, lengths, strict=False)
        return [
            list(self._words(graph, path[:n], sure)) if fits else []
            for graph, path, fits, sure, n in rows
        ]

    def _words(
        self, graph: Graph, path: Int[np.ndarray, " T"], certainty: Float[np.ndarray, " T"]
    ) -> Iterator[Spoken]:
        edges, names = (
            [0, *np.flatnonzero(np.diff(path // STATES)) + 1, len(path)],
            list(self.phones),
        )
        for word, own in itertools.groupby(
            itertools.pairwise(edges), lambda x: graph.words[path[x[0]]]
        ):
            if word >= 0:
                spans = np.array(list(own))
                contexts = graph.contexts[path[spans[:, 0]]]
                numbers = np.where(
                    contexts == UNKNOWN, 0, contexts // (STATES * len(names)) % len(names)
                )
                timed = zip(numbers, (spans * self.frame_seconds).tolist(), strict=True)
                phones = [Phone(names[number], *span) for number, span in timed]
                yield phones, float(certainty[spans[0, 0] : spans[-1, 1]].mean())

    def with_speakers(self, variables: Variables, jobs: Sequence[Job], speakers: Any) -> list[Job]:
        """Reads the recordings once before they are transcribed, for each speaker's mean."""
        speakers = speakers if isinstance(speakers, list | tuple) else [speakers] * len(jobs)
        if len(speakers) != len(jobs):
            raise ZooError(f"There are {len(jobs)} recordings, but {len(speakers)} speakers.")
        names = [None if speaker is None else str(speaker) for speaker in speakers]
        means = self.means(
            variables,
            [(x, job.source) for x, job in zip(names, jobs, strict=True) if x is not None],
        )
        return [
            Job(job.source, dataclasses.replace(job.options, speaker=means.get(name)))
            for name, job in zip(names, jobs, strict=True)
        ]

    def means(
        self, variables: Variables, sources: Sequence[tuple[str, Source]]
    ) -> dict[Any, Float[np.ndarray, " F"]]:
        def pieces() -> Iterator[tuple[str, Waveform]]:
            for name, source in sources:
                with contextlib.suppress(AudioError):  # Its own turn reports that.
                    rate = self.spec.model.front_end.sample_rate
                    yield from (
                        (name, x) for x in pieces_of(source, self.spec) if may_hold_speech(x, rate)
                    )

        names, clips = itertools.tee(pieces())
        observed = observe_each(self.spec.model, variables, self.mesh, (x for _, x in clips))
        return speaker_means(zip((name for name, _ in names), observed, strict=True))
