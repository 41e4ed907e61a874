"""The setting that makes a model stream."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Key

from zoo.components import Count, Fraction, Size, Sizes, component
from zoo.nn.masks import Chunks

ENDLESS = 1 << 24


@component
@dataclass(frozen=True)
class Streaming:
    """The encoder runs in chunks. Sizes are in the encoder's frames."""

    chunk: Size = 8
    history: Count = 64
    """How many frames before its own a frame attends to."""
    lookahead: Count = 0
    """How many subsampled frames past its end a chunk waits for, and reads."""
    other_chunks: Sizes = ()
    """Dynamic chunk training (Zhang et al., 2020): each clip draws `chunk` or one of these."""
    offline_share: Fraction = 0.0
    """Of the training clips that are run whole. If there are any, so is offline recognition."""

    @property
    def offline(self) -> Chunks | None:
        return None if self.offline_share else Chunks(self.chunk, self.history)

    def draw(self, keys: Key[Array, " B"]) -> Chunks:
        def one_row(key: Array) -> tuple[Array, Array]:
            whether, which = jax.random.split(jax.random.fold_in(key, 2))
            chunk = jax.random.choice(which, jnp.array([self.chunk, *self.other_chunks]))
            is_whole = jax.random.bernoulli(whether, self.offline_share)
            return jnp.where(is_whole, ENDLESS, chunk), jnp.where(is_whole, ENDLESS, self.history)

        return Chunks(*jax.vmap(one_row)(keys))
