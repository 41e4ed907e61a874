"""Whisper's engine: it listens once, searches until the text is believable, and times the text."""

import functools
import logging
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from zoo.inference.engines import Recognized, compiled, encode
from zoo.inference.options import Options
from zoo.inference.speech_detection import is_invented
from zoo.models import SpeechModel, Variables, WhisperRules, WhisperTokens
from zoo.models.attention_times import token_frames
from zoo.nn import KeysValues, TransformerDecoder
from zoo.runtime import on_cpu
from zoo.search import DecoderScorer, Hypotheses, Sampling, beam_search
from zoo.storage.bundle import ModelSpec
from zoo.text import Tokenizer

log = logging.getLogger(__name__)
# The fallback's ladder and its two tests are those of Radford et al., 2022, section 4.5.
TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
MOST_COMPRESSION, LEAST_MEAN_SCORE = 2.4, -1.0


class Heard(NamedTuple):
    memories: list[KeysValues]
    languages: Float[Array, "B L"]
    no_speech: Float[Array, " B"]


class Attempt(NamedTuple):
    result: Recognized
    mean_score: float

    @property
    def is_settled(self) -> bool:
        """Sampling has nothing to add to a believable text, and only invention to an empty one."""
        return not self.result.tokens or self.rank() >= (True, LEAST_MEAN_SCORE)

    def rank(self) -> tuple[bool, float]:
        return not self.result.looping, self.mean_score


@dataclass(frozen=True)
class WhisperEngine:
    spec: ModelSpec
    tokens: WhisperTokens
    tokenizer: Tokenizer
    mesh: Mesh

    @property
    def _decoder(self) -> TransformerDecoder:
        assert self.spec.model.decoder is not None
        return self.spec.model.decoder

    def padded_length(self, samples: int) -> int:
        return round(self.spec.max_seconds * self.spec.model.front_end.sample_rate)

    def usual_rows(self, samples: int) -> int:
        return 4 if on_cpu() else 64

    def recognize(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        listen, shared = compiled(_listen, self.mesh, self.spec.model, self.tokens), options[0]
        heard, rate = listen(variables, samples, lengths), self.spec.model.front_end.sample_rate
        opinions = zip(options, *jax.device_get((heard.languages, heard.no_speech)), strict=False)
        pending = {row: self._before_search(*opinion) for row, opinion in enumerate(opinions)}
        best: dict[int, Attempt] = {}
        for temperature in TEMPERATURES if shared.fallback else TEMPERATURES[:1]:
            made = self._attempt(variables, heard.memories, lengths, pending, shared, temperature)
            for row, attempt in made.items():
                screened = temperature == 0 and shared.speech_detection
                if screened and is_invented(attempt.result, samples[row, : lengths[row]], rate):
                    attempt = Attempt(attempt.result.silenced(), 0.0)
                best[row] = max(best.get(row, attempt), attempt, key=Attempt.rank)
            if not (pending := {row: x for row, x in pending.items() if not best[row].is_settled}):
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
        temperature: float,
    ) -> dict[int, Attempt]:
        """Searches the rows in `asked`. The others idle, so that the batch keeps its shape."""
        chosen = [self.tokens.prefix(str(one.language), options.task) for one in asked.values()]
        prefixes = np.zeros((len(lengths), len(chosen[0])), np.int32)
        prefixes[list(asked)] = chosen
        beam_size = options.beam_size if temperature == 0 else 1
        search = compiled(_search, self.mesh, self._decoder, self.tokens, beam_size)
        shared = (
            variables["params"]["decoder"],
            self._prompt(options.prompt),
            np.float32(temperature),
            np.int32(options.seed),
        )
        found, queries = search(
            shared, memories, prefixes, np.isin(np.arange(len(lengths)), list(asked))
        )
        found = jax.device_get(found)

        size = next(
            n
            for n in (64, 160, queries.shape[1])
            if found.lengths.max() < n or n >= queries.shape[1]
        )
        frames = -(-lengths // self.spec.model.frame_samples)
        align = compiled(_align, self.mesh, self._decoder, min(size, queries.shape[1]))
        spans = np.asarray(align((), queries, memories, found.lengths, frames))
        attempts = {}
        for row, result in asked.items():
            count = found.lengths[row]
            tokens, scores = found.tokens[row, :count].tolist(), found.token_scores[row]
            text = self.tokenizer.decode(tokens).encode()
            looping = count == len(scores) or len(text) > MOST_COMPRESSION * len(
                zlib.compress(text)
            )
            result = result._replace(
                tokens=tokens,
                frames=spans[row, :count],
                scores=scores[:count],
                looping=bool(looping),
            )
            attempts[row] = Attempt(result, float(scores[: count + 1].mean()))
        return attempts

    def _prompt(self, text: str | None) -> tuple[Int[np.ndarray, " P"], Int[np.ndarray, ""]] | None:
        if not (text and text.strip()):
            return None
        room = self._decoder.max_positions // 2
        tokens = _prompt_tokens(self.tokenizer, text.strip(), self.tokens.end, room - 1)
        size = min(room, 32 if len(tokens) < 32 else 96 if len(tokens) < 96 else room)
        padded = np.pad(
            np.array([self.tokens.previous, *tokens], np.int32), (0, size - len(tokens) - 1)
        )
        return padded, np.array(len(tokens) + 1, np.int32)


@functools.lru_cache(1)  # So that a call warns once.
def _prompt_tokens(tokenizer: Tokenizer, text: str, end: int, room: int) -> list[int]:
    tokens = [token for token in tokenizer.encode(" " + text) if token < end]
    if len(tokens) > room:
        log.warning("The prompt has %d tokens. Whisper reads its last %d.", len(tokens), room)
    return tokens[-room:]


def _listen(
    model: SpeechModel,
    tokens: WhisperTokens,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
) -> Heard:
    """The encoder, and what the decoder expects after its start token."""
    assert model.decoder is not None
    if on_cpu() and len(samples) > 1:
        states = _encode_row_by_row(model, variables, samples, lengths)
    else:
        states, _ = encode(model, variables, samples, lengths)
    scorer = DecoderScorer.create(
        model.decoder, {"params": variables["params"]["decoder"]}, states, None
    )
    scores, _ = scorer.step(scorer.start(len(states), 1), jnp.full(len(states), tokens.start))
    languages = scores[:, np.array([token for _, token in tokens.languages], int)]
    chances = jax.nn.softmax(languages) if tokens.languages else languages
    return Heard(scorer.context.memories, chances, jnp.exp(scores[:, tokens.no_speech]))


def _search(
    decoder: TransformerDecoder,
    tokens: WhisperTokens,
    beam_size: int,
    shared: Any,
    memories: list[KeysValues],
    prefixes: Int[Array, "B P"],
    wanted: Bool[Array, " B"],
) -> tuple[Hypotheses, Float[Array, "B U A E"]]:
    """Each row's best text without its prefix, and the alignment heads' queries for that text."""
    weights, prompt, temperature, seed = shared
    (rows, skipped), capacity, before = prefixes.shape, decoder.max_positions - 1, 0
    if prompt is not None:
        capacity, before = capacity - len(prompt[0]), prompt[1]
        prompt = jnp.tile(prompt[0], (rows, 1)), jnp.full(rows, before)
    scorers = (
        DecoderScorer.create(decoder, {"params": weights}, memories, None, prompt),
        WhisperRules(tokens, decoder.vocabulary, prefixes),
    )
    sampling = Sampling(
        temperature, jax.random.fold_in(jax.random.key(seed), jnp.int32(100 * temperature))
    )
    first = jnp.where(wanted, tokens.start, tokens.end)
    found, (state, _) = beam_search(scorers, first, tokens.end, capacity, beam_size, sampling)

    scores, counts = found.token_scores[:, skipped:], jnp.maximum(found.lengths - skipped, 0)
    text = Hypotheses(found.tokens[:, skipped:], counts, scores.sum(1), scores)
    queries = jax.lax.dynamic_slice_in_dim(state.queries, before + skipped, capacity - skipped, 1)
    # A beam is ranked by its score per token, or the shortest text would nearly always win.
    ranks = jnp.where(jnp.isfinite(found.scores), text.scores / (counts + 1), -jnp.inf)
    best = ranks.reshape(rows, beam_size).argmax(1) + beam_size * jnp.arange(rows)
    return jax.tree.map(lambda x: x[best], (text, queries))


def _align(
    decoder: TransformerDecoder,
    size: int,
    shared: Any,
    queries: Float[Array, "B U A E"],
    memories: list[KeysValues],
    counts: Int[Array, " B"],
    frames: Int[Array, " B"],
) -> Int[Array, "B size 2"]:
    return token_frames(queries[:, :size], decoder.alignment_keys(memories), counts, frames)


def _encode_row_by_row(
    model: SpeechModel,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
) -> Float[Array, "B T D"]:
    """One window fills a CPU, and its activations stay in the cache. Empty rows cost nothing."""

    @jax.jit
    def one(row: Array, length: Array) -> Array:
        return encode(model, variables, row[None], length[None])[0][0]

    def nothing(row: Array, length: Array) -> Array:
        return jnp.zeros_like(one.eval_shape(row, length))

    return jax.lax.map(lambda row: jax.lax.cond(row[1] > 0, one, nothing, *row), (samples, lengths))
