"""The Conformer (Gulati et al., 2020)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Fraction, Size, component
from zoo.nn.attention import Attention
from zoo.nn.convolution import DepthwiseConvolution, reach_of
from zoo.nn.encoder import Encoded, Encoder, attention_obstacle
from zoo.nn.kernels import Kernel
from zoo.nn.layers import Dropout, FeedForward, Linear, layer_norm
from zoo.nn.masks import Chunks, Mask, Reach
from zoo.nn.normalization import ChannelNorm
from zoo.nn.positions import AbsolutePositions, Positions
from zoo.padding import zero_padding


class ConvolutionModule(nn.Module):
    """It has LayerNorm, or else a frozen BatchNorm, so that no row depends on its batch."""

    size: int
    batch_norm: bool = False
    causal: bool = False

    @property
    def context(self) -> tuple[int, int]:
        """How many frames before and after its own a frame depends on."""
        return reach_of(self.size, self.causal)

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], mask: Mask) -> Float[Array, "B T D"]:
        width = x.shape[-1]
        x = jax.nn.glu(Linear(2 * width, name="expand")(x))
        x = DepthwiseConvolution(self.size, self.causal, name="depthwise")(
            zero_padding(x, mask.lengths), mask
        )
        x = ChannelNorm(name="norm")(x) if self.batch_norm else layer_norm(x, "norm")
        return Linear(width, name="contract")(jax.nn.swish(x))


class ConformerLayer(nn.Module):
    heads: int
    hidden: int
    convolution_size: int = 31
    positions: Positions = "relative"
    dropout: float = 0.0
    kernel: Kernel = "auto"
    batch_norm: bool = False
    linear_attention: bool = False
    causal_convolution: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], mask: Mask) -> Float[Array, "B T D"]:
        drop = Dropout(self.dropout)
        first, second = (
            FeedForward(self.hidden, "swish", name=f"{which}_feed_forward")
            for which in ("first", "second")
        )
        attention = Attention(
            x.shape[-1],
            self.heads,
            self.positions,
            self.kernel,
            self.linear_attention,
            name="attention",
        )
        convolution = ConvolutionModule(
            self.convolution_size, self.batch_norm, self.causal_convolution, name="convolution"
        )

        x += 0.5 * drop(first(layer_norm(x, "first_feed_forward_norm")))
        x += drop(attention(layer_norm(x, "attention_norm"), mask)[0])
        x += drop(convolution(layer_norm(x, "convolution_norm"), mask))
        x += 0.5 * drop(second(layer_norm(x, "second_feed_forward_norm")))
        return layer_norm(x, "final_norm")


@component
class ConformerEncoder(Encoder):
    layers: Size = 16
    heads: Size = 4
    hidden: Size = 1024
    convolution_size: Size = 31
    positions: Positions = "relative"
    max_positions: Size = 1500
    """Limits learned positions only."""
    dropout: Fraction = 0.1
    kernel: Kernel = "auto"
    batch_norm: bool = False
    """For imported weights: the convolution module has BatchNorm with frozen statistics."""
    scale_input: bool = False
    """Multiplies the input by the square root of the width."""
    window: Reach | None = None
    linear_attention: bool = False
    causal_convolution: bool = False

    @property
    def cannot_stream(self) -> str | None:
        return attention_obstacle(self)

    @property
    def is_causal(self) -> bool:
        return self.causal_convolution and self.window is not None and self.window[1] == 0

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        lengths: Int[Array, " B"] | None,
        chunks: Chunks | None = None,
    ) -> Encoded:
        if self.scale_input:
            x *= self.width**0.5
        add_positions = AbsolutePositions(self.positions, self.max_positions, name="positions")
        x = Dropout(self.dropout)(add_positions(x, jnp.arange(x.shape[1])[None]))
        layer = ConformerLayer(
            self.heads,
            self.hidden,
            self.convolution_size,
            self.positions,
            self.dropout,
            self.kernel,
            self.batch_norm,
            self.linear_attention,
            self.causal_convolution,
            name="layers",
        )
        mask = Mask.of_encoder(lengths, self.window, chunks)
        return self.run_layers(layer, self.layers, x, lengths, lambda one, x: one(x, mask))
