"""A transducer's predictors: causal networks over the embeddings of the labels so far."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zoo.components import Fraction, Size, component
from zoo.nn.attention import KeysValues
from zoo.nn.layers import EPSILON, Linear
from zoo.nn.lstm import Lstm, LstmState
from zoo.nn.masks import Mask
from zoo.nn.transformer import TransformerLayer


class Predictor(nn.Module):
    width: Size = 640
    dropout: Fraction = 0.1
    """Of its input and its output."""

    def __call__(self, x: Float[Array, "B U W"]) -> Float[Array, "B U W"]:
        raise NotImplementedError

    def start(self, rows: int, dtype: Any) -> Any:
        """The state before any label: a pytree of fixed size, with a row for each hypothesis."""
        raise NotImplementedError

    def step(self, state: Any, x: Float[Array, "B W"]) -> tuple[Any, Float[Array, "B W"]]:
        """What `__call__` gives for one more label."""
        raise NotImplementedError


@component
class LstmPredictor(Predictor):
    layers: Size = 1

    def setup(self) -> None:
        self.layer = [Lstm(self.width) for _ in range(self.layers)]

    def __call__(self, x: Float[Array, "B U W"]) -> Float[Array, "B U W"]:
        for layer in self.layer:
            x = layer(x)
        return x

    def start(self, rows: int, dtype: Any) -> list[LstmState]:
        return [LstmState.empty(rows, self.width)] * self.layers

    def step(
        self, state: list[LstmState], x: Float[Array, "B W"]
    ) -> tuple[list[LstmState], Float[Array, "B W"]]:
        after = list(state)
        for number, layer in enumerate(self.layer):
            after[number], x = layer.step(state[number], x)
        return after, x


@component
class StatelessPredictor(Predictor):
    """A depthwise convolution of the last few labels (Ghodsi et al., 2020)."""

    context: Size = 2

    def setup(self) -> None:
        spread = nn.initializers.normal(self.context**-0.5)
        self.taps = self.param("taps", spread, (self.context, self.width))

    def __call__(self, x: Float[Array, "B U W"]) -> Float[Array, "B U W"]:
        return self._convolve(jnp.concatenate([self.start(len(x), x.dtype), x], 1))

    def start(self, rows: int, dtype: Any) -> Float[Array, "B C-1 W"]:
        return jnp.zeros((rows, self.context - 1, self.width), dtype)

    def step(
        self, state: Float[Array, "B C-1 W"], x: Float[Array, "B W"]
    ) -> tuple[Float[Array, "B C-1 W"], Float[Array, "B W"]]:
        recent = jnp.concatenate([state, x[:, None]], 1)
        return recent[:, 1:], self._convolve(recent)[:, 0]

    def _convolve(self, padded: Float[Array, "B P W"]) -> Float[Array, "B U W"]:
        count, taps = padded.shape[1] - self.context + 1, self.taps.astype(padded.dtype)
        return jax.nn.relu(sum(padded[:, n : n + count] * tap for n, tap in enumerate(taps)))


@component
class FeedForwardPredictor(StatelessPredictor):
    """Hidden layers over the last few labels' embeddings, side by side (Bengio et al., 2003)."""

    layers: Size = 1

    def setup(self) -> None:
        self.layer = [Linear(self.width) for _ in range(self.layers)]

    def _convolve(self, padded: Float[Array, "B P W"]) -> Float[Array, "B U W"]:
        count = padded.shape[1] - self.context + 1
        x = jnp.concatenate([padded[:, n : n + count] for n in range(self.context)], -1)
        for layer in self.layer:
            x = jnp.tanh(layer(x))
        return x


@component
class TransformerPredictor(Predictor):
    """Each layer sees its last `context` labels (Zhang et al., 2020), by rotary positions."""

    layers: Size = 2
    heads: Size = 4
    hidden: Size = 1024
    context: Size = 32

    def setup(self) -> None:
        shape = self.width, self.heads, self.hidden
        self.layer = [
            TransformerLayer(*shape, positions="rotary", dropout=self.dropout)
            for _ in range(self.layers)
        ]
        self.final_norm = nn.LayerNorm(EPSILON)

    def __call__(self, x: Float[Array, "B U W"]) -> Float[Array, "B U W"]:
        for layer in self.layer:
            x = layer(x, Mask(window=(self.context - 1, 0)))[0]
        return self.final_norm(x).astype(x.dtype)

    def start(self, rows: int, dtype: Any) -> tuple[list[KeysValues], Array]:
        empty = jnp.zeros((rows, self.heads, self.context, self.width // self.heads), dtype)
        return [KeysValues(empty, empty)] * self.layers, jnp.zeros(rows, jnp.int32)

    def step(
        self, state: tuple[list[KeysValues], Array], x: Float[Array, "B W"]
    ) -> tuple[tuple[list[Any], Array], Float[Array, "B W"]]:
        (caches, position), x, after = state, x[:, None], []
        for layer, cache in zip(self.layer, caches, strict=True):  # Each cache is a ring.
            x, written, _ = layer(x, Mask(position + 1, position), cache)
            after.append(written)
        return (after, position + 1), self.final_norm(x[:, 0]).astype(x.dtype)
