"""Streams of the models whose encoder and search go on from one chunk to the next."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from zoo.audio.pauses import FRAME_SECONDS, frame_levels
from zoo.inference.batching import may_hold_speech
from zoo.inference.engines import Recognized
from zoo.inference.guidance import Guidance
from zoo.inference.options import Options
from zoo.inference.ranking import rank
from zoo.inference.speech_detection import compile_detector, is_invented, latest_speech
from zoo.inference.streaming.programs import Stepper
from zoo.inference.streaming.settings import USUAL_ENDPOINT_MS, StreamOptions
from zoo.inference.streaming.tracks import Track
from zoo.inference.streaming.utterances import Label, Utterance, recognized
from zoo.inference.transcript import Passage, Transcript
from zoo.inference.words import passage_of
from zoo.models import SpeechModel, Variables
from zoo.models.decoding import Heard
from zoo.models.following import Cues, follow, rescore
from zoo.models.stepping import Reach, hear_chunk
from zoo.runtime import round_up
from zoo.search.beams import Progress
from zoo.search.guides import VARIANT
from zoo.storage.bundle import ModelSpec
from zoo.text import join_texts
from zoo.text.scripts import find_words
from zoo.text.tokenizers import BROKEN

LONG_SECONDS = 15
"""After this, or the model's longest input, half the pause ends an utterance. At twice, any."""
QUIET = 0.1
"""As a share of the utterance's peak level."""
LEAD_SECONDS = 0.6
"""What a second pass hears before the first token."""
LIKELY_SPEECH, SURE_OF_SPEECH = 0.5, 0.99
"""From these probabilities of speech on, an utterance's text is shown, and may turn stable."""
RESCORED_TOKENS = 64
_rescore = jax.jit(rescore, static_argnums=0)


class NativeTrack(Track):
    def __init__(self, reach: Reach, beam_size: int, rate: int, options: Options) -> None:
        super().__init__(reach.chunk, reach.after)
        self.utterance, self._rate, self._options = Utterance(0, beam_size), rate, options
        self.passages: list[Passage] = []
        self.closed = ""
        """The text of the passages."""
        self.shown: tuple[tuple[Label, ...], ...] = ()

    def transcript(self) -> Transcript:
        duration, how = self.position / self._rate, self._options
        return Transcript.of(self.passages, duration, how.language, how.n_best or 0)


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
        self._spec, self._guidance, self._options, self._settings = (
            spec,
            guidance,
            options,
            settings,
        )
        model, self._rows = spec.model, round_up(slots, mesh.size)
        self._reach, self._rate = Reach.of(model), model.front_end.sample_rate
        self.chunk_samples = self._reach.chunk
        self._tokenizer = guidance.tokenizer_for(options)
        long = round(max(spec.max_seconds, LONG_SECONDS) * self._rate)
        self._long = round_up(long + 1, self._reach.chunk) // model.frame_samples

        beam, guide, self._roots = guidance.steer([options] * self._rows, self._rows)
        if beam.size == 1 and guide is None:  # This is the greedy search.
            beam = beam._replace(merge="max", candidates=1)
        self._beam = beam._replace(kept=beam.size) if settings.second_pass else beam
        self._hear = Stepper(hear_chunk, mesh, model, shared=variables)
        self._follow = Stepper(follow, mesh, model, beam, 2 * self._long, shared=(variables, guide))
        self._rescore = functools.partial(_rescore, whole, variables)
        self._compile()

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
                self._close(track)
            else:
                self._show(track)

    def _compile(self) -> None:
        """So that no chunk has to wait for it."""
        self._search({}, self._listen({}), [])
        if self._options.speech_detection:
            compile_detector()
        if self._settings.second_pass:
            self._second_scores(np.zeros((1, self._spec.model.encoder.width)), [])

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
        (is_first, is_last), samples = (
            np.zeros((2, self._rows), bool),
            np.zeros(self._rows, np.int32),
        )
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
        is_quiet = levels[-round(wanted / FRAME_SECONDS) :].max(initial=0) <= QUIET * levels.max(
            initial=0
        )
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

    def _show(self, track: NativeTrack) -> None:
        utterance, track.is_endpoint = track.utterance, False
        if utterance.best and utterance.speech < SURE_OF_SPEECH:
            utterance.speech = max(utterance.speech, self._speech(track))
        is_sure = utterance.speech >= SURE_OF_SPEECH and not self._settings.second_pass
        agreed = utterance.agreed if is_sure else ()
        if utterance.speech >= LIKELY_SPEECH and track.shown != (shown := (utterance.best, agreed)):
            track.shown = shown
            track.text = join_texts([track.closed, self._text(utterance.best, False)])
            track.stable = join_texts([track.closed, self._text(agreed, True)])

    def _speech(self, track: NativeTrack) -> float:
        samples = track.audio.read(track.utterance.start, track.position)
        if not may_hold_speech(samples, self._rate):
            return 0
        best = recognized(track.utterance.best, None)
        return latest_speech(best, samples, self._rate) if self._options.speech_detection else 1

    def _text(self, labels: tuple[Label, ...], may_go_on: bool) -> str:
        result = self._whole_words(labels, may_go_on)
        text = " ".join(self._tokenizer.decode(result.tokens).replace(BROKEN, "").split())
        return text if any(map(str.isalnum, text)) or find_words(text) else ""

    def _whole_words(self, labels: tuple[Label, ...], may_go_on: bool) -> Recognized:
        result, lexicon = recognized(labels, self._options.language), self._options.lexicon
        return lexicon.whole_words(result, may_go_on) if lexicon else result

    def _close(self, track: NativeTrack) -> None:
        utterance, options = track.utterance, self._options
        samples, result = track.audio.read(utterance.start, track.position), self._winner(utterance)
        is_speech = utterance.speech >= SURE_OF_SPEECH or (
            may_hold_speech(samples, self._rate)
            and not (options.speech_detection and is_invented(result, samples, self._rate))
        )
        text = ""
        if is_speech:
            timed = dataclasses.replace(options, word_timestamps=True)
            passage = passage_of(
                result, samples, utterance.start, timed, self._spec, self._tokenizer
            )
            if (text := passage.text) or track.is_over:
                track.passages.append(passage)
        track.text = track.stable = track.closed = join_texts([track.closed, text])
        track.utterance, track.shown = Utterance(track.position, self._beam.size), ()
        track.audio.start = max(track.position - self._reach.before, 0)
        track.is_endpoint = bool(text)

    def _winner(self, utterance: Utterance) -> Recognized:
        found, texts = utterance.leaders(self._beam.kept or self._beam.size)
        if self._settings.second_pass and any(texts):
            lead = round(LEAD_SECONDS / self._spec.model.frame_seconds)
            first = max(min(text[0].start for text in texts if text) - lead, 0)
            second = self._second_scores(np.concatenate(utterance.states)[first:], texts)
            weight = self._settings.second_pass_weight
            found = found._replace(scores=(1 - weight) * found.scores + weight * second)
        results = [recognized(text, self._options.language) for text in texts]
        winner = rank(found, results, len(texts), self._options, self._guidance)[0].result
        # Where a lexicon allows no text to end, what was stable still stands.
        return (
            winner
            if winner.tokens
            else self._whole_words(utterance.agreed, True)._replace(n_best=winner.n_best)
        )

    def _second_scores(
        self, states: Float[np.ndarray, "T D"], texts: Sequence[tuple[Label, ...]]
    ) -> Float[np.ndarray, " K"]:
        counts = np.zeros(self._beam.size, np.int32)
        counts[: len(texts)] = list(map(len, texts))
        tokens = np.zeros((len(counts), round_up(max(counts.max(), 1), RESCORED_TOKENS)), np.int32)
        for row, text in enumerate(texts):
            tokens[row, : len(text)] = [label.token % VARIANT for label in text]
        padded = np.zeros((2 * self._long, states.shape[1]), self._spec.model.compute_dtype)
        padded[: len(states)] = states
        return np.asarray(self._rescore(padded, np.int32(len(states)), tokens, counts))[
            : len(texts)
        ]
