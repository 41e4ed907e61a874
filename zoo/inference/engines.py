"""The compiled programs that take a batch of audio to text, one for each kind of head."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Float, Int

from zoo.models import SpeechModel, Variables, WhisperRules, WhisperTokens
from zoo.runtime import ROWS
from zoo.search import DecoderScorer, Hypotheses, ctc_greedy_search, greedy_search
from zoo.storage.bundle import ModelSpec
from zoo.text import Tokenizer


class Options(NamedTuple):
    language: str | None = None
    task: str = "transcribe"


class Recognized(NamedTuple):
    text: str
    language: str | None
    cut_short: bool = False
    """The decoder ran out of room before it ended."""


class Engine(Protocol):
    """All that the Recognizer asks of a model."""

    @property
    def tasks(self) -> Sequence[str]: ...

    @property
    def takes_language(self) -> bool:
        """Whether it can be told which of its languages to expect."""

    def padded_length(self, samples: int) -> int:
        """The bucket for a piece. There are few, so that compilations are bounded."""

    def recognize(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        """One result for each of `options`. Further rows have length 0, and only fill the batch."""


def engine_for(spec: ModelSpec, tokenizer: Tokenizer, mesh: Mesh) -> Engine:
    if spec.whisper is not None:
        return WhisperEngine(spec, spec.whisper, tokenizer, mesh)
    return CtcEngine(spec, tokenizer, mesh)


@functools.lru_cache(32)
def compiled(program: Callable[..., Any], mesh: Mesh, *settings: Any) -> Callable[..., Any]:
    """`program(*settings, variables, *batch)`, with each device running its own rows alone."""

    def run(variables: Variables, *batch: Array) -> Any:
        return jax.shard_map(
            functools.partial(program, *settings),
            mesh=mesh,
            in_specs=(PartitionSpec(), *[ROWS] * len(batch)),
            out_specs=ROWS,
            check_vma=False,
        )(variables, *batch)

    return jax.jit(run)


def encode(
    model: SpeechModel,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
) -> tuple[Float[Array, "B T D"], Int[Array, " B"]]:
    outputs: Any = model.apply(variables, samples, lengths)
    return outputs["states"], outputs["lengths"]


@dataclass(frozen=True)
class CtcEngine:
    spec: ModelSpec
    tokenizer: Tokenizer
    mesh: Mesh
    tasks = ("transcribe",)
    takes_language = False

    def padded_length(self, samples: int) -> int:
        rate = self.spec.model.front_end.sample_rate
        power = rate << max((samples - 1) // rate, 1).bit_length()  # 2, 4, 8, ... seconds.
        bucket = power * 3 // 4 if 4 * rate < power and 4 * samples <= 3 * power else power
        return min(bucket, round(self.spec.max_seconds * rate))

    def recognize(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        search = compiled(_ctc_search, self.mesh, self.spec.model)
        found = jax.device_get(search(variables, samples, lengths))
        return [
            Recognized(self.tokenizer.decode(tokens[:count].tolist()), option.language)
            for tokens, count, option in zip(found.tokens, found.lengths, options, strict=False)
        ]


def _ctc_search(
    model: SpeechModel,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
) -> Hypotheses:
    outputs: Any = model.apply(variables, samples, lengths)
    return ctc_greedy_search(outputs["ctc"], outputs["lengths"])


@dataclass(frozen=True)
class WhisperEngine:
    spec: ModelSpec
    tokens: WhisperTokens
    tokenizer: Tokenizer
    mesh: Mesh

    @property
    def tasks(self) -> Sequence[str]:
        return [task for task, _ in self.tokens.tasks] or ["transcribe"]

    @property
    def takes_language(self) -> bool:
        return bool(self.tokens.languages)

    def padded_length(self, samples: int) -> int:
        return round(self.spec.max_seconds * self.spec.model.front_end.sample_rate)

    def recognize(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        prefixes = np.array([self.tokens.prefix(*option) for option in options], np.int32)
        prefixes = np.pad(prefixes, ((0, len(lengths) - len(options)), (0, 0)))
        search = compiled(_whisper_search, self.mesh, self.spec.model, self.tokens)
        found = jax.device_get(search(variables, samples, lengths, prefixes))
        codes = {token: code for code, token in self.tokens.languages}
        return [
            Recognized(
                self.tokenizer.decode(tokens[prefixes.shape[1] : count].tolist()),
                codes.get(tokens[0], option.language),
                cut_short=count == len(tokens),
            )
            for tokens, count, option in zip(found.tokens, found.lengths, options, strict=False)
        ]


def _whisper_search(
    model: SpeechModel,
    tokens: WhisperTokens,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
    prefixes: Int[Array, "B P"],
) -> Hypotheses:
    assert model.decoder is not None
    if jax.default_backend() == "cpu" and len(samples) > 1:
        states = _encode_row_by_row(model, variables, samples, lengths)
    else:
        states, _ = encode(model, variables, samples, lengths)
    weights = {"params": variables["params"]["decoder"]}
    scorers = (
        DecoderScorer.create(model.decoder, weights, states, None),
        WhisperRules(tokens, model.decoder.vocabulary, prefixes),
    )
    first = jnp.where(lengths > 0, tokens.start, tokens.end)
    return greedy_search(scorers, first, tokens.end, model.decoder.max_positions - 1)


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
