"""Whisper's multitask token format (Radford et al., 2022), as a scorer."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.components import component

TIMESTAMP_SECONDS = 0.02


@component
@dataclass(frozen=True)
class WhisperTokens:
    """A checkpoint's special ids. English-only models have no languages and no tasks."""

    start: int
    end: int
    no_timestamps: int
    languages: tuple[tuple[str, int], ...]
    tasks: tuple[tuple[str, int], ...]
    suppressed: tuple[int, ...]
    suppressed_first: tuple[int, ...]
    from_scratch: bool = False
    """A model of our own is searched with its timestamps, and has never seen a prompt."""

    @property
    def no_speech(self) -> int:
        return self.no_timestamps - 1

    @property
    def previous(self) -> int:
        """Opens a prompt."""
        return self.no_timestamps - 2

    def timestamp(self, seconds: float) -> int:
        return self.no_timestamps + 1 + round(seconds / TIMESTAMP_SECONDS)

    def seconds(self, timestamp: int) -> float:
        return (timestamp - self.timestamp(0)) * TIMESTAMP_SECONDS

    def prefix(self, language: str, task: str, timed: bool = False) -> list[int]:
        """The tokens between the start token and the text."""
        told = [dict(self.languages)[language], dict(self.tasks)[task]] if self.languages else []
        return told if timed else [*told, self.no_timestamps]


@struct.dataclass
class WhisperRules:
    """Allows the prefix, and then only text and, for a model of our own, timestamps."""

    tokens: WhisperTokens = struct.field(pytree_node=False)
    vocabulary: int = struct.field(pytree_node=False)
    prefix: Int[Array, "B P"]

    def start(self, rows: int, capacity: int) -> Int[Array, " B"]:
        return jnp.zeros(rows, jnp.int32)

    def step(
        self, position: Int[Array, " B"], tokens: Int[Array, " B"]
    ) -> tuple[Float[Array, "B V"], Int[Array, " B"]]:
        ids, size, at = np.arange(self.vocabulary), self.prefix.shape[1], position[:, None]
        text = (ids <= self.tokens.end) & ~np.isin(ids, self.tokens.suppressed)
        text |= (ids > self.tokens.no_timestamps) & self.tokens.from_scratch
        opening = text & ~np.isin(ids, self.tokens.suppressed_first)

        prefix = jnp.repeat(self.prefix, len(position) // len(self.prefix), axis=0)
        forced = jnp.take_along_axis(prefix, at, axis=1, mode="clip")
        in_prefix = jnp.arange(self.vocabulary) == forced
        allowed: Bool[Array, "B V"] = jnp.where(
            at < size, in_prefix, jnp.where(at == size, opening, text)
        )
        return jnp.where(allowed, 0, -jnp.inf), position + 1
