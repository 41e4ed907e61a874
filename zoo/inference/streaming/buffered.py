"""Streams of the models that need their whole input: each chunk runs the last few seconds again."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.sharding import Mesh

from zoo.audio.reading import Waveform
from zoo.errors import ZooError
from zoo.inference.batching import may_hold_speech, stack_pieces
from zoo.inference.engines import Engine
from zoo.inference.guidance import Guidance
from zoo.inference.head_engine import without_loop
from zoo.inference.options import Options
from zoo.inference.speech_detection import compile_detector
from zoo.inference.streaming.agreement import Said, after, agreeing, said_in
from zoo.inference.streaming.settings import NATIVE, StreamOptions
from zoo.inference.streaming.tracks import Track
from zoo.inference.transcript import SURE_OF_LANGUAGE, Passage, Transcript
from zoo.inference.words import grouped, passage_of
from zoo.models import Variables
from zoo.runtime import round_up
from zoo.storage.bundle import ModelSpec
from zoo.text import join_texts

CHUNK_MS, BUFFER_SECONDS = 1000, 7
WINDOWED_CHUNK_MS, WINDOWED_BUFFER_SECONDS = 2000, 16
"""For Whisper, whose encoder costs the same however little it is given."""
LEAST_CHUNK_MS, CHUNKS_IN_BUFFER = 100, 3
SPARE_SHARE = 0.3
"""Of a full buffer, the most that is dropped at once beyond what has to go."""
SETTLED_SECONDS = 0.5
"""A pass's last word may still grow, or gain its punctuation, until this much has followed it."""


class BufferedTrack(Track):
    def __init__(self, chunk: int, rate: int, options: Options) -> None:
        super().__init__(chunk)
        self._rate, self.options = rate, options
        self.committed: list[Said] = []
        self._places: list[int] = []
        self.first = self.spoken = 0
        """The first of the committed words that is in the buffer, and in the utterance."""
        self.pending: list[Said] = []
        self.language = options.language

    def commit(self, count: int) -> None:
        for said in self.pending[:count]:
            start = max(said.word.start, self.committed[-1].word.end if self.committed else 0)
            word = dataclasses.replace(said.word, start=start, end=max(said.word.end, start))
            self.committed.append(said._replace(word=word))
            self.stable = _joined(self.stable, [said])
            self._places.append(len(self.stable) - len(said.text))
        self.pending = self.pending[count:]
        self.text = _joined(self.stable, self.pending)

    def transcript(self) -> Transcript:
        words = [said.word for said in self.committed]
        segments = tuple(grouped(words, self.stable, self._places, self.language))
        return Transcript(self.stable, self.language, self.position / self._rate, segments)


def _joined(text: str, words: Sequence[Said]) -> str:
    for said in words:
        is_plain = said.is_spaced is not None and text
        text = (
            text + " " * bool(said.is_spaced) + said.text
            if is_plain
            else join_texts([text, said.text])
        )
    return text


class BufferedRunner:
    def __init__(
        self,
        spec: ModelSpec,
        engine: Engine,
        variables: Variables,
        mesh: Mesh,
        guidance: Guidance,
        options: Options,
        settings: StreamOptions,
        slots: int,
    ) -> None:
        if settings.second_pass or options.n_best:
            wanted = "a second pass" if settings.second_pass else "an n-best list"
            raise ZooError(f"Only a model that streams natively can give {wanted}. {NATIVE}")
        self._spec, self._engine, self._variables, self._settings = (
            spec,
            engine,
            variables,
            settings,
        )
        self._options = dataclasses.replace(options, word_timestamps=True)
        self._tokenizer, self._rate = (
            guidance.tokenizer_for(options),
            spec.model.front_end.sample_rate,
        )
        usual, seconds = (
            (WINDOWED_CHUNK_MS, WINDOWED_BUFFER_SECONDS)
            if spec.model.window
            else (CHUNK_MS, BUFFER_SECONDS)
        )
        most = int(1000 * spec.max_seconds / CHUNKS_IN_BUFFER)
        if not LEAST_CHUNK_MS <= (chunk_ms := settings.chunk_ms or min(usual, most)) <= most:
            raise ZooError(
                f"This model's chunks are from {LEAST_CHUNK_MS} to {most} ms, not {chunk_ms:g}."
            )
        self.chunk_samples = round(chunk_ms * self._rate / 1000)
        wanted_room = max(seconds * self._rate, (CHUNKS_IN_BUFFER + 1) * self.chunk_samples)
        self._room = min(wanted_room, round(spec.max_seconds * self._rate))
        self._padded = engine.padded_length(self._room)
        self._rows = min(round_up(slots, mesh.size), mesh.size * engine.usual_rows(self._padded))
        # No chunk has to wait for these to compile.
        self._recognize(
            [np.zeros(self._rate, np.float32)], [dataclasses.replace(options, fallback=False)]
        )
        if options.speech_detection:
            compile_detector()

    def open(self) -> BufferedTrack:
        return BufferedTrack(self.chunk_samples, self._rate, self._options)

    def step(self, tracks: Sequence[Any]) -> None:
        sounding: list[tuple[BufferedTrack, Waveform]] = []
        for track in filter(None, tracks):
            track.move_on()
            self._make_room(track)
            if may_hold_speech(
                samples := track.audio.read(track.audio.start, track.position), self._rate
            ):
                sounding.append((track, samples))
            else:
                self._agree(track, None)
        for first in range(0, len(sounding), self._rows):
            own, pieces = zip(*sounding[first : first + self._rows], strict=True)
            results = self._recognize(pieces, [track.options for track in own])
            for track, samples, result in zip(own, pieces, results, strict=True):
                facts = samples, track.audio.start, track.options, self._spec, self._tokenizer
                if result.looping and track.is_over:  # No later pass can bring its last words.
                    result = result.cut(len(without_loop(result).tokens))._replace(looping=False)
                self._agree(track, None if result.looping else passage_of(result, *facts))

    def _recognize(self, pieces: Sequence[Waveform], options: Sequence[Options]) -> list[Any]:
        samples, lengths = stack_pieces(pieces, self._rows, self._padded)
        heard = self._engine.listen(self._variables, samples, lengths)
        return self._engine.recognize(self._variables, heard, samples, lengths, options)

    def _agree(self, track: BufferedTrack, passage: Passage | None) -> None:
        """With no passage, the last one stands."""
        now, count = track.position / self._rate, 0
        if passage is not None:
            heard = after(track.committed[track.first :], said_in(passage))
            count, track.pending = agreeing(track.pending, heard), heard
            if count == len(heard) > 0 and heard[-1].word.end > now - SETTLED_SECONDS:
                count -= 1
            if count or (track.is_over and heard):
                track.language = passage.language
                if passage.language_probabilities.get(str(passage.language), 0) >= SURE_OF_LANGUAGE:
                    track.options = dataclasses.replace(track.options, language=passage.language)
        track.commit(len(track.pending) if track.is_over else count)
        has_spoken = len(track.committed) > track.spoken and not track.pending
        track.is_endpoint = has_spoken and (
            track.is_over or now - track.committed[-1].word.end >= self._settings.pause_seconds
        )
        if track.is_endpoint:  # The next utterance may be in another language.
            track.spoken, track.options = len(track.committed), self._options

    def _make_room(self, track: BufferedTrack) -> None:
        """Drops the start of a full buffer, up to its longest pause."""
        if (least := track.position - self._room) <= track.audio.start:
            return
        early, late = least / self._rate, (least + SPARE_SHARE * self._room) / self._rate
        words = [x.word for x in (*track.committed[track.first :], *track.pending)]
        ends, starts = [0.0, *(x.end for x in words)], [*(x.start for x in words), np.inf]
        pauses = [
            (count <= len(words) - len(track.pending), min(stop - start, 1), count)
            for count, (start, stop) in enumerate(zip(ends, starts, strict=True))
            if stop >= early and start <= late
        ]
        count = max(pauses)[-1] if pauses else sum(end < early for end in ends[1:]) + 1
        cut = float(np.clip((ends[count] + starts[count]) / 2, early, late))
        # Words that never came to agree go out as they were last heard.
        track.commit(max(track.first + count - len(track.committed), 0))
        track.first, track.audio.start = track.first + count, max(round(cut * self._rate), least)
