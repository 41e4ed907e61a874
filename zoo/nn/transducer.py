"""The predictor and joint of a transducer (Graves, 2012), with durations (Xu et al., 2023)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Count, Size, component
from zoo.nn.layers import Linear

LstmState = tuple[Float[Array, "B D"], Float[Array, "B D"]]


class LstmCell(nn.Module):
    """Its gates are in PyTorch's order: input, forget, candidate, output."""

    @nn.compact
    def __call__(self, state: LstmState, x: Float[Array, "B D"]) -> LstmState:
        hidden, cell = state
        size = 4 * hidden.shape[-1]
        gates = Linear(size, float32_output=True, name="input")(x)
        gates += Linear(size, float32_output=True, name="hidden")(hidden.astype(x.dtype))
        enter, keep, candidate, leave = jnp.split(gates, 4, axis=-1)
        cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(enter) * jnp.tanh(candidate)
        return jax.nn.sigmoid(leave) * jnp.tanh(cell), cell


class LstmPredictor(nn.Module):
    symbols: int
    width: int
    layers: int

    @nn.compact
    def __call__(
        self, state: list[LstmState] | None, tokens: Int[Array, " B"], dtype: Any
    ) -> tuple[list[LstmState], Float[Array, "B D"]]:
        """Reads one token a row. No state is the state before any token."""
        table = self.param("embedding", nn.initializers.normal(1), (self.symbols, self.width))
        x = jnp.take(table, tokens, axis=0).astype(dtype)
        states = []
        for number, before in enumerate(state or [(jnp.zeros(x.shape),) * 2] * self.layers):
            states.append(LstmCell(name=f"layer_{number}")(before, x))
            x = states[-1][0].astype(dtype)
        return states, Linear(self.width, name="projection")(x)


@component
class TransducerHead(nn.Module):
    """Its logits are those of the tokens, the blank, and then each duration."""

    vocabulary: Count = 0
    width: Size = 640
    layers: Size = 1
    durations: tuple[int, ...] = ()
    """The frames that a TDT may move on by. With none, it is an RNN-T."""
    max_symbols: Size = 10
    """The most tokens that a search takes from one frame."""

    @property
    def blank(self) -> int:
        return self.vocabulary

    def setup(self) -> None:
        self.projection = Linear(self.width)
        self.predictor = LstmPredictor(self.vocabulary + 1, self.width, self.layers)
        self.output = Linear(self.vocabulary + 1 + len(self.durations), float32_output=True)

    def __call__(
        self, states: Float[Array, "B T D"], tokens: Int[Array, "B U"]
    ) -> Float[Array, "B T U+1 V"]:
        """The logits at every frame, after each prefix of `tokens`."""

        def read(predictor: LstmPredictor, state: Any, token: Array) -> Any:
            return predictor(state, token, states.dtype)

        state, first = read(self.predictor, None, jnp.full(len(tokens), self.blank))
        scan = nn.scan(
            read, variable_broadcast="params", split_rngs={"params": False}, in_axes=1, out_axes=1
        )
        predicted = jnp.concatenate([first[:, None], scan(self.predictor, state, tokens)[1]], 1)
        return self.joint(self.projection(states)[:, :, None], predicted[:, None])

    def joint(
        self, frames: Float[Array, "*#B J"], predicted: Float[Array, "*#B J"]
    ) -> Float[Array, "*B V"]:
        """Combines the outputs of `projection` and `predictor`."""
        return self.output(jax.nn.relu(frames + predicted))
