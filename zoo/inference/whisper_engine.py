"""Whisper's engine: it listens once, searches until the text is believable, and times the text."""

import functools
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from zoo.inference import whisper_programs as programs
from zoo.inference.engines import Recognized, compiled
from zoo.inference.guidance import Guidance, Steering
from zoo.inference.options import Options
from zoo.inference.ranking import rank
from zoo.inference.speech_detection import is_invented
from zoo.models import Variables, WhisperTokens
from zoo.models.timestamps import fit_to_segments
from zoo.nn import KeysValues, TransformerDecoder
from zoo.runtime import on_cpu
from zoo.search import Hypotheses
from zoo.search.edges import NONE
from zoo.storage.bundle import ModelSpec
from zoo.text import Tokenizer

log = logging.getLogger(__name__)
# The fallback's ladder and its two tests are those of Radford et al., 2022, section 4.5.
TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
MOST_COMPRESSION, LEAST_MEAN_SCORE = 2.4, -1.0
FEW_WORDS_SECONDS = 1.5
PROMPT_TOKENS, ALIGNED_TOKENS = (32, 96), (64, 160)
"""The sizes that are compiled, beside the largest."""
SMALL_DECODER = 6 * 512
"""Layers times width. More rows share each read of the weights, but each holds its own keys."""


class Attempt(NamedTuple):
    result: Recognized
    mean_score: float

    def is_settled(self, seconds: float) -> bool:
        """A word or two always scores low, and sampling would only trade it for a stock phrase."""
        least = LEAST_MEAN_SCORE if self.result.tokens and seconds >= FEW_WORDS_SECONDS else -np.inf
        return self.rank() >= (True, least)

    def rank(self) -> tuple[bool, float]:
        return not self.result.looping, self.mean_score


@dataclass(frozen=True)
class WhisperEngine:
    spec: ModelSpec
    tokens: WhisperTokens
    tokenizer: Tokenizer
    mesh: Mesh
    guidance: Guidance

    @property
    def _decoder(self) -> TransformerDecoder:
        assert isinstance(self.spec.model.decoder, TransformerDecoder)
        return self.spec.model.decoder

    def padded_length(self, samples: int) -> int:
        return round(self.spec.max_seconds * self.spec.model.front_end.sample_rate)

    def usual_rows(self, samples: int) -> int:
        is_small = self._decoder.layers * self._decoder.width <= SMALL_DECODER
        return 64 if not on_cpu() else 8 if is_small else 4

    def listen(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
    ) -> programs.Heard:
        listen = compiled(programs.listen, self.mesh, self.spec.model, self.tokens)
        return listen(variables, samples, lengths)

    def recognize(
        self,
        variables: Variables,
        heard: programs.Heard,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        shared, rate = options[0], self.spec.model.front_end.sample_rate
        opinions = zip(options, *jax.device_get((heard.languages, heard.no_speech)), strict=False)
        pending = {row: self._before_search(*opinion) for row, opinion in enumerate(opinions)}
        best: dict[int, Attempt] = {}
        steering = self.guidance.steer(options, len(lengths))
        for temperature in TEMPERATURES if shared.fallback else TEMPERATURES[:1]:
            if temperature > 0:
                # An LM that does not suit the speech can drive a loop, and a hotword pay for one.
                plain = [replace(x, beam_size=1, lm_weight=0, length_bonus=0) for x in options]
                steering = self.guidance.steer(plain, len(lengths))
                steering.roots[[row for row in pending if best[row].result.looping]] = NONE
            batch = variables, heard.memories, lengths, pending
            made = self._attempt(*batch, shared, steering, temperature)
            for row, attempt in made.items():
                screened = temperature == 0 and options[row].speech_detection
                if screened and is_invented(attempt.result, samples[row, : lengths[row]], rate):
                    attempt = Attempt(attempt.result.silenced(), 0.0)
                best[row] = max(best.get(row, attempt), attempt, key=Attempt.rank)
                if best[row].is_settled(lengths[row] / rate):
                    del pending[row]
            if not pending:
                break
        return [best[row].result for row in range(len(options))]

    def _before_search(
        self, options: Options, languages: Float[np.ndarray, " L"], no_speech: float
    ) -> Recognized:
        chances = dict(zip(dict(self.tokens.languages), languages.tolist(), strict=True))
        language = options.language or max(chances, key=chances.__getitem__)
        return Recognized(
            [], np.zeros((0, 2), int), np.zeros(0), language, chances, float(no_speech)
        )

    def _attempt(
        self,
        variables: Variables,
        memories: list[KeysValues],
        lengths: Int[np.ndarray, " B"],
        asked: dict[int, Recognized],
        options: Options,
        steering: Steering,
        temperature: float,
    ) -> dict[int, Attempt]:
        """Searches the rows in `asked`. The others idle, so that the batch keeps its shape."""
        task = options.task, self.tokens.from_scratch
        chosen = [self.tokens.prefix(str(one.language), *task) for one in asked.values()]
        prefixes = np.zeros((len(lengths), len(chosen[0])), np.int32)
        prefixes[list(asked)] = chosen
        (beam, guide, roots), kept = steering, steering.beam.kept or 1
        search = compiled(programs.search, self.mesh, self._decoder, self.tokens, beam)
        weights, prompt = variables["params"]["decoder"], self._prompt(options.prompt)
        sampling = np.float32(temperature), np.int32(options.seed)
        wanted = np.isin(np.arange(len(lengths)), list(asked))
        shared = programs.Search(weights, prompt, *sampling, guide)
        found, queries = search(shared, memories, prefixes, wanted, roots)
        found = jax.device_get(found)
        texts = [_text_of(found, row, self.tokens.end) for row in range(len(found.tokens))]
        best, ranked = zip(*rank(found, texts, kept, options, self.guidance), strict=True)

        counts = found.lengths[list(best)]
        size = _bucket(counts.max() + 1, ALIGNED_TOKENS, queries.shape[1])
        frames = -(-lengths // self.spec.model.frame_samples)
        align = compiled(programs.align, self.mesh, self._decoder, size)
        spans = np.asarray(align((), queries, memories, np.int32(best) % kept, counts, frames))
        attempts, frame_seconds = {}, self.spec.model.frame_seconds
        for row, result in asked.items():
            count, (tokens, _, own, *_) = int(counts[row]), ranked[row]
            written, scores = found.tokens[best[row], :count], found.token_scores[best[row]]
            times = fit_to_segments(
                written.tolist(), spans[row, :count], self.tokens, frame_seconds
            )
            times = times[written < self.tokens.end][: len(tokens)]
            looping = count == len(scores) or _repeats(self.tokenizer.decode(tokens))
            timed = result._replace(
                tokens=tokens, frames=times, scores=own, looping=looping, n_best=ranked[row].n_best
            )
            attempts[row] = Attempt(timed, np.append(own, scores[count : count + 1]).mean())
        return attempts

    def _prompt(self, text: str | None) -> programs.Prompt | None:
        if not (text and text.strip()):
            return None
        room = self._decoder.max_positions // 2
        words = _prompt_tokens(self.tokenizer, text.strip(), self.tokens.end, room - 1)
        tokens = np.array([self.tokens.previous, *words], np.int32)
        spare = _bucket(len(tokens), PROMPT_TOKENS, room) - len(tokens)
        return programs.Prompt(np.pad(tokens, (0, spare)), np.int32(len(tokens)))


def _text_of(found: Hypotheses, row: int, end: int) -> Recognized:
    """Without timestamps, and not yet timed."""
    is_text = np.flatnonzero(found.tokens[row, : found.lengths[row]] < end)
    tokens, scores = found.tokens[row, is_text].tolist(), found.token_scores[row, is_text]
    return Recognized(tokens, np.zeros((len(tokens), 2), int), np.asarray(scores), None)


def _bucket(count: int, sizes: Sequence[int], limit: int) -> int:
    return min([limit, *(size for size in sizes if size >= count)])


def _repeats(text: str) -> bool:
    return len(text.encode()) > MOST_COMPRESSION * len(zlib.compress(text.encode()))


@functools.lru_cache(1)  # So that a call warns once.
def _prompt_tokens(tokenizer: Tokenizer, text: str, end: int, room: int) -> list[int]:
    tokens = [token for token in tokenizer.encode(" " + text) if token < end]
    if len(tokens) > room:
        log.warning("The prompt has %d tokens. Whisper reads its last %d.", len(tokens), room)
    return tokens[-room:]
