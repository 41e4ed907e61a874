"""Descriptions of which keys a query may see."""

from typing import Annotated, NamedTuple

import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Int

from zoo.components import Range

Reach = Annotated[tuple[int, int], Range("two counts of 0 or more", lambda pair: min(pair) >= 0)]
"""How many frames before and after its own a frame attends to."""


Frames = int | Int[Array, " B"]


class Chunks(NamedTuple):
    """How a streaming encoder is held back: no frame depends on any after the end of its chunk."""

    chunk: Frames
    history: Frames
    """How many frames before its own a frame attends to."""
    heard: Int[Array, " B"] | None = None
    """Given, the input is one chunk of a stream, and comes after this many frames."""


@struct.dataclass
class Mask:
    """Fused kernels take this description as it is; only XLA needs it written out."""

    lengths: Int[Array, " B"] | None = None
    """How many keys each row has."""
    start: Int[Array, " B"] | None = None
    """The position of each row's first query, when earlier keys come from a cache."""
    causal: bool = struct.field(pytree_node=False, default=False)
    window: tuple[int, int] | None = struct.field(pytree_node=False, default=None)
    """How many keys before and after its own position a query sees."""
    chunk: Frames | None = None
    """A query sees up to the end of its own chunk of this many positions."""
    earliest: Int[Array, " B"] | None = None
    """Each row's first key, when padding comes before it."""
    history: Frames | None = None
    heard: Int[Array, " B"] | None = None
    """Both as in `Chunks`."""

    @classmethod
    def of_encoder(
        cls, lengths: Int[Array, " B"] | None, window: Reach | None, chunks: Chunks | None
    ) -> "Mask":
        return cls(lengths, window=window, **(chunks._asdict() if chunks else {}))

    @property
    def is_plain(self) -> bool:
        """Whether lengths and causality say it all."""
        limits = self.start, self.window, self.chunk, self.earliest, self.history
        return all(x is None for x in limits)

    def query_positions(self, queries: int) -> Int[Array, "#B T"]:
        return jnp.arange(queries)[None] + (0 if self.start is None else self.start[:, None])

    def dense(self, queries: int, keys: int) -> Bool[Array, "#B #T S"]:
        query, key = self.query_positions(queries)[:, :, None], jnp.arange(keys)
        allowed = jnp.ones((1, 1, keys), bool)
        if self.lengths is not None:
            allowed &= key < self.lengths[:, None, None]
        if self.earliest is not None:
            allowed &= key >= self.earliest[:, None, None]
        if self.causal:
            allowed &= key <= query
        if self.window is not None:
            allowed &= (key >= query - self.window[0]) & (key <= query + self.window[1])
        if self.chunk is not None:
            chunk = jnp.reshape(self.chunk, (-1, 1, 1))
            allowed &= key < (query // chunk + 1) * chunk
        if self.history is not None:
            allowed &= key >= query - jnp.reshape(self.history, (-1, 1, 1))
        return allowed
