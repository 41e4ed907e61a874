"""The one Transformer layer, and the encoder made of it (Vaswani et al., 2017)."""

from collections.abc import Callable
from typing import Any, Literal

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Fraction, Positive, Size, component
from zoo.nn.attention import Attention, KeysValues
from zoo.nn.encoder import Encoded, Encoder, attention_obstacle
from zoo.nn.kernels import Kernel
from zoo.nn.layers import EPSILON, Activation, Dropout, FeedForward, layer_norm
from zoo.nn.masks import Chunks, Mask, Reach
from zoo.nn.positions import AbsolutePositions, ConvolutionalPositions, Positions

Norm = Literal["pre", "post"]


class TransformerLayer(nn.Module):
    """Self-attention, cross-attention if there is a memory, and a feed-forward network."""

    width: int
    heads: int
    hidden: int
    activation: Activation = "gelu"
    norm: Norm = "pre"
    positions: Positions = "none"
    dropout: float = 0.0
    kernel: Kernel = "auto"
    linear_attention: bool = False
    epsilon: float = EPSILON

    def setup(self) -> None:
        self.attention = Attention(
            self.width, self.heads, self.positions, self.kernel, self.linear_attention
        )
        self.cross_attention = Attention(self.width, self.heads, kernel=self.kernel)
        self.feed_forward = FeedForward(self.hidden, self.activation)

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        mask: Mask,
        cache: KeysValues | None = None,
        memory: tuple[KeysValues, Mask] | None = None,
    ) -> tuple[Float[Array, "B T D"], KeysValues | None, Float[Array, "B T D"] | None]:
        """Returns the output, the updated cache, and the queries that were put to the memory."""
        queries = None

        def residual(name: str, x: Array, branch: Callable[[Array], Array]) -> Array:
            if self.norm == "pre":
                return x + Dropout(self.dropout)(
                    branch(layer_norm(x, f"{name}_norm", self.epsilon))
                )
            return layer_norm(x + Dropout(self.dropout)(branch(x)), f"{name}_norm", self.epsilon)

        def attend_to_self(x: Array) -> Array:
            nonlocal cache
            attended, cache = self.attention(x, mask, cache)
            return attended

        def attend_to_memory(x: Array) -> Array:
            nonlocal queries
            assert memory is not None
            attended, queries = self.cross_attention.cross(x, *memory)
            return attended

        x = residual("attention", x, attend_to_self)
        if memory is not None:
            x = residual("cross_attention", x, attend_to_memory)
        return residual("feed_forward", x, self.feed_forward), cache, queries

    def remember(self, states: Float[Array, "B S D"]) -> KeysValues:
        """The keys and values that cross-attention reads."""
        return self.cross_attention.project(states)


@component
class TransformerEncoder(Encoder):
    layers: Size = 12
    heads: Size = 4
    hidden: Size = 1024
    activation: Activation = "gelu"
    norm: Norm = "pre"
    positions: Literal[Positions, "convolutional"] = "sinusoidal"
    max_positions: Size = 1500
    """Limits learned positions only."""
    dropout: Fraction = 0.1
    kernel: Kernel = "auto"
    position_size: Size = 128
    """With `position_groups`, the shape of convolutional positions."""
    position_groups: Size = 16
    window: Reach | None = None
    linear_attention: bool = False
    epsilon: Positive = EPSILON
    """Of its LayerNorms."""

    @property
    def cannot_stream(self) -> str | None:
        return attention_obstacle(self)

    @property
    def is_causal(self) -> bool:
        return self.window is not None and self.window[1] == 0

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        lengths: Int[Array, " B"] | None,
        chunks: Chunks | None = None,
    ) -> Encoded:
        if self.positions == "convolutional":
            shape = self.position_size, self.position_groups
            x = ConvolutionalPositions(*shape, name="positions")(x, lengths)
            x = layer_norm(x, "input_norm", self.epsilon) if self.norm == "post" else x
        else:
            add_positions = AbsolutePositions(self.positions, self.max_positions, name="positions")
            x = add_positions(x, jnp.arange(x.shape[1])[None])
        x = Dropout(self.dropout)(x)
        layer = transformer_layer(
            self, linear_attention=self.linear_attention, epsilon=self.epsilon, name="layers"
        )
        mask, is_pre = Mask.of_encoder(lengths, self.window, chunks), self.norm == "pre"
        finish = nn.LayerNorm(self.epsilon, x.dtype, name="final_norm") if is_pre else jnp.asarray
        return self.run_layers(
            layer, self.layers, x, lengths, lambda one, x: one(x, mask)[0], finish
        )


def transformer_layer(owner: nn.Module, **placement: Any) -> TransformerLayer:
    """A layer with the settings of an encoder or a decoder."""
    names = ("width", "heads", "hidden", "activation", "norm", "positions", "dropout", "kernel")
    return TransformerLayer(**{name: getattr(owner, name) for name in names} | placement)
