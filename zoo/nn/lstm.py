"""The one LSTM layer, and the encoders made of it: plain, bidirectional, pyramidal, pooled."""

import functools
import math
from typing import Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Fraction, Size, Sizes, component
from zoo.errors import ZooError
from zoo.nn.encoder import Encoded, Encoder
from zoo.nn.layers import Dropout, Linear, layer_norm, recur
from zoo.nn.masks import Chunks, Mask
from zoo.nn.past import carried
from zoo.nn.subsampling import stack_frames
from zoo.padding import valid_frames, zero_padding


class LstmState(NamedTuple):
    hidden: Float[Array, "B W"]
    cell: Float[Array, "B W"]

    @classmethod
    def empty(cls, rows: int, width: int) -> "LstmState":
        return cls(*[jnp.zeros((rows, width), jnp.float32)] * 2)


class Lstm(nn.Module):
    """Its gates are in PyTorch's order: input, forget, candidate, output."""

    width: int

    def setup(self) -> None:
        self.input, self.hidden = (Linear(4 * self.width, float32_output=True) for _ in range(2))

    def __call__(
        self,
        x: Float[Array, "B T D"],
        lengths: Int[Array, " B"] | None = None,
        reverse: bool = False,
        heard: Int[Array, " B"] | None = None,
    ) -> Float[Array, "B T W"]:
        """In reverse, each row starts from its own last frame. `heard` is as in `Chunks`."""

        def advance(state: LstmState, frame: tuple[Array, Array]) -> tuple[LstmState, Array]:
            gates, valid = frame
            state = self._advance(state, gates, x.dtype)
            if reverse:
                state = jax.tree.map(lambda part: jnp.where(valid[:, None], part, 0), state)
            return state, state.hidden.astype(x.dtype)

        valid = zero_padding(jnp.ones(x.shape[:2]), lengths) > 0
        empty, inputs = LstmState.empty(len(x), self.width), (self.input(x), valid)
        run = functools.partial(recur, self, advance, inputs=inputs, reverse=reverse)
        if heard is None:
            return run(empty)[1]
        return carried(self, "state", Mask(lengths, heard=heard), empty, run)

    def step(
        self, state: LstmState, x: Float[Array, "B D"]
    ) -> tuple[LstmState, Float[Array, "B W"]]:
        state = self._advance(state, self.input(x), x.dtype)
        return state, state.hidden.astype(x.dtype)

    def _advance(
        self, state: LstmState, gates: Float[Array, "B 4W"], dtype: jnp.dtype
    ) -> LstmState:
        gates += self.hidden(state.hidden.astype(dtype))
        enter, keep, candidate, leave = jnp.split(gates, 4, axis=-1)
        cell = jax.nn.sigmoid(keep) * state.cell + jax.nn.sigmoid(enter) * jnp.tanh(candidate)
        return LstmState(jax.nn.sigmoid(leave) * jnp.tanh(cell), cell)


@component
class LstmEncoder(Encoder):
    """Each layer is added to its input, and the sum is normalised."""

    layers: Size = 4
    bidirectional: bool = True
    """Each direction then has half the width."""
    reductions: Sizes = ()
    """By how much the frame rate falls after the first layer, the second, and so on."""
    pooling: Literal["stack", "mean", "max"] = "stack"
    """How neighbouring frames become one. "stack" is the pyramid of Chan et al. (2016)."""
    dropout: Fraction = 0.1

    def __post_init__(self) -> None:
        if len(self.reductions) > self.layers:
            raise ZooError("LstmEncoder has more reductions than layers.")
        if self.bidirectional and self.width % 2:
            raise ZooError("A bidirectional LstmEncoder needs an even width.")
        super().__post_init__()

    @property
    def stride(self) -> int:
        return math.prod(self.reductions)

    @property
    def cannot_stream(self) -> str | None:
        return "LstmEncoder.bidirectional reads backwards too" if self.bidirectional else None

    @property
    def is_causal(self) -> bool:
        return not self.bidirectional

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        lengths: Int[Array, " B"] | None,
        chunks: Chunks | None = None,
    ) -> Encoded:
        heard = None if chunks is None else chunks.heard
        directions = ("forward", "backward")[: 1 + self.bidirectional]
        for number, factor in enumerate((*self.reductions, *[1] * self.layers)[: self.layers]):
            outputs = [
                Lstm(self.width // len(directions), name=f"{way}_{number}")(
                    x, lengths, way == "backward", heard
                )
                for way in directions
            ]
            x += Dropout(self.dropout)(jnp.concatenate(outputs, -1))
            if factor > 1:
                x, lengths = self._reduce(x, lengths, factor, f"pyramid_{number}")
            x = layer_norm(x, f"norm_{number}")
            self.expose(x, lengths)
        return x, lengths

    def _reduce(
        self, x: Float[Array, "B T D"], lengths: Int[Array, " B"] | None, factor: int, name: str
    ) -> Encoded:
        counts = jnp.full(len(x), x.shape[1]) if lengths is None else lengths
        stacked, fewer = stack_frames(x, counts, factor)
        groups = stacked.reshape(*stacked.shape[:2], factor, -1)
        valid = valid_frames(counts, stacked.shape[1] * factor).reshape(*groups.shape[:3], 1)
        if self.pooling == "stack":
            x = Linear(self.width, name=name)(stacked)
        elif self.pooling == "mean":
            x = groups.sum(2) / jnp.maximum(valid.sum(2), 1).astype(x.dtype)
        else:
            x = jnp.where(valid, groups, groups[:, :, :1]).max(2)
        return x, None if lengths is None else fewer
