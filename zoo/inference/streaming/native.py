"""Streams of the models whose encoder and search go on from one chunk to the next."""

import copy
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from zoo.audio.pauses import FRAME_SECONDS, frame_levels
from zoo.inference.guidance import Guidance
from zoo.inference.options import Options
from zoo.inference.speech_detection import compile_detector
from zoo.inference.streaming.programs import Stepper
from zoo.inference.streaming.scribe import NativeTrack, Scribe
from zoo.inference.streaming.second_pass import SecondPass
from zoo.inference.streaming.settings import USUAL_ENDPOINT_MS, StreamOptions
from zoo.inference.streaming.utterances import Utterance
from zoo.models import SpeechModel, Variables
from zoo.models.decoding import Heard
from zoo.models.following import Cues, follow
from zoo.models.stepping import Reach, hear_chunk
from zoo.runtime import round_up
from zoo.search.beams import Progress
from zoo.storage.bundle import ModelSpec

LONG_SECONDS = 15
"""After this, or the model's longest input, half the pause ends an utterance. At twice, any."""
QUIET = 0.1
"""As a share of the utterance's peak level."""


class NativeRunner:
    def __init__(
        self,
        spec: ModelSpec,
        whole: SpeechModel,
        variables: Variables,
        mesh: Mesh,
        guidance: Guidance,
        options: Options,
        settings: StreamOptions,
        slots: int,
    ) -> None:
        """`spec` is as `chunked_spec` gives it, and `whole` the model with all of its heads."""
        self._spec, self._options, self._settings = spec, options, settings
        model, self._rows = spec.model, round_up(slots, mesh.size)
        self._reach, self._rate = Reach.of(model), model.front_end.sample_rate
        self.chunk_samples = self._reach.chunk
        long = round(max(spec.max_seconds, LONG_SECONDS) * self._rate)
        self._long = round_up(long + 1, self._reach.chunk) // model.frame_samples

        beam, guide, self._roots = guidance.steer([options] * self._rows, self._rows)
        if beam.size == 1 and guide is None:  # This is the greedy search.
            beam = beam._replace(merge="max", candidates=1)
        self._beam, second_pass = beam, None
        if settings.second_pass:
            sizes = beam.size, 2 * self._long
            second_pass = SecondPass(whole, variables, settings.second_pass_weight, *sizes)
        listed = beam._replace(kept=beam.size) if second_pass else beam
        self._scribe = Scribe(spec, guidance, options, listed, second_pass)
        self._hear = Stepper(hear_chunk, mesh, model, shared=variables)
        self._follow = Stepper(follow, mesh, model, beam, 2 * self._long, shared=(variables, guide))
        self._search({}, self._listen({}), [])  # No chunk has to wait for these to compile.
        if options.speech_detection:
            compile_detector()

    def open(self) -> NativeTrack:
        return NativeTrack(self._reach, self._beam.size, self._rate, self._options)

    def step(self, tracks: Sequence[Any]) -> None:
        due: dict[int, NativeTrack] = {row: x for row, x in enumerate(tracks) if x is not None}
        heard = self._listen(due)
        progress, frames = self._search(due, heard, [x for x in due if due[x].is_over])
        states = np.asarray(heard.states) if self._settings.second_pass else None
        for row, track in due.items():
            track.utterance.follow(self._rows_of(progress, row), int(frames[row]))
            if states is not None:
                track.utterance.states.append(states[row, : frames[row]].copy())
        ending = {row: x for row, x in due.items() if self._has_ended(x, x.utterance)}
        if ending and self._spec.model.decoder is not None:
            ending = self._once_flushed(ending, heard)
        for row, track in due.items():
            if track.is_over or row in ending:
                self._scribe.close(track)
            else:
                self._scribe.show(track)

    def _listen(self, due: dict[int, NativeTrack]) -> Heard:
        samples = np.zeros((self._rows, sum(self._reach)), np.float32)
        lengths, chunks = np.zeros((2, self._rows), np.int32)
        for row, track in due.items():
            start, chunks[row] = max(track.position - self._reach.before, 0), track.chunks
            track.move_on()
            piece = track.audio.read(start, track.time)
            samples[row, : len(piece)], lengths[row] = piece, len(piece)
        return self._hear(samples, lengths, chunks)

    def _search(
        self, due: dict[int, NativeTrack], heard: Heard, last: list[int]
    ) -> tuple[Progress, np.ndarray]:
        is_first, is_last = np.zeros((2, self._rows), bool)
        samples = np.zeros(self._rows, np.int32)
        is_last[last] = True
        for row, track in due.items():
            is_first[row] = track.utterance.frames == 0
            samples[row] = track.position - track.utterance.start
        progress = self._follow(heard, Cues(is_first, is_last, samples, self._roots))
        return jax.tree.map(np.asarray, (progress, heard.frames))

    def _rows_of(self, progress: Progress, row: int) -> Progress:
        size = self._beam.size
        return jax.tree.map(lambda x: x[row * size : (row + 1) * size], progress)

    def _has_ended(self, track: NativeTrack, utterance: Utterance) -> bool:
        settings, pause = self._settings, utterance.pause * self._spec.model.frame_seconds
        is_asked = settings.endpoint_ms or settings.second_pass
        if track.is_over or not (is_asked or track.position > self._spec.max_seconds * self._rate):
            return False
        is_long = utterance.frames >= self._long
        wanted = settings.pause_seconds / (1 + is_long)
        if pause < wanted or not (is_long or utterance.best):
            return utterance.frames >= 2 * self._long
        # A long word leaves a gap between tokens too, so a short pause has to be quiet as well.
        levels = frame_levels(track.audio.read(utterance.start, track.position), self._rate)
        latest = levels[-round(wanted / FRAME_SECONDS) :]
        is_quiet = latest.max(initial=0) <= QUIET * levels.max(initial=0)
        return is_quiet or pause >= USUAL_ENDPOINT_MS / 1000 or utterance.frames >= 2 * self._long

    def _once_flushed(self, ending: dict[int, NativeTrack], heard: Heard) -> dict[int, NativeTrack]:
        """A decoder's beam may only be waiting. Those that stay silent when made to finish."""
        state, nothing = self._follow.state, heard._replace(frames=0 * heard.frames)
        (progress, _), self._follow.state = self._search(ending, nothing, list(ending)), state
        for row, track in list(ending.items()):
            (flushed := copy.copy(track.utterance)).follow(self._rows_of(progress, row), 0)
            if self._has_ended(track, flushed):
                track.utterance = flushed
            else:
                del ending[row]
        return ending
