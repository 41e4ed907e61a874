"""E-Branchformer (Kim et al., 2023): attention and a gated convolution, side by side."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Fraction, Size, component
from zoo.nn.attention import Attention
from zoo.nn.convolution import DepthwiseConvolution
from zoo.nn.encoder import Encoded, Encoder, attention_obstacle
from zoo.nn.kernels import Kernel
from zoo.nn.layers import Dropout, FeedForward, Linear, gelu, layer_norm
from zoo.nn.masks import Chunks, Mask, Reach
from zoo.nn.positions import AbsolutePositions, Positions
from zoo.padding import zero_padding


class GatedConvolution(nn.Module):
    """The cgMLP: half of a wide layer, convolved over time, gates the other half."""

    channels: int
    size: int

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], mask: Mask) -> Float[Array, "B T D"]:
        content, gate = jnp.split(gelu(Linear(2 * self.channels, name="expand")(x)), 2, axis=-1)
        gate = zero_padding(layer_norm(gate, "norm"), mask.lengths)
        gate = DepthwiseConvolution(self.size, name="depthwise")(gate, mask)
        return Linear(x.shape[-1], name="contract")(content * gate)


class EBranchformerLayer(nn.Module):
    attention: Attention
    gating: GatedConvolution
    hidden: int
    merge_size: int
    dropout: float

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], mask: Mask) -> Float[Array, "B T D"]:
        drop = Dropout(self.dropout)

        def half_step(name: str, x: Array) -> Array:
            feed_forward = FeedForward(self.hidden, "swish", name=name)
            return x + 0.5 * drop(feed_forward(layer_norm(x, f"{name}_norm")))

        x = half_step("first_feed_forward", x)
        far, _ = self.attention(layer_norm(x, "attention_norm"), mask)
        near = self.gating(layer_norm(x, "gating_norm"), mask)
        both = zero_padding(drop(jnp.concatenate([far, near], -1)), mask.lengths)
        both += DepthwiseConvolution(self.merge_size, name="merge_depthwise")(both, mask)
        x += drop(Linear(x.shape[-1], name="merge")(both))
        return layer_norm(half_step("second_feed_forward", x), "final_norm")


@component
class EBranchformerEncoder(Encoder):
    layers: Size = 12
    heads: Size = 4
    hidden: Size = 1024
    gate_channels: Size = 512
    convolution_size: Size = 31
    merge_size: Size = 31
    positions: Positions = "relative"
    max_positions: Size = 1500
    """Limits learned positions only."""
    dropout: Fraction = 0.1
    kernel: Kernel = "auto"
    window: Reach | None = None
    linear_attention: bool = False

    @property
    def cannot_stream(self) -> str | None:
        return attention_obstacle(self)

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        lengths: Int[Array, " B"] | None,
        chunks: Chunks | None = None,
    ) -> Encoded:
        add_positions = AbsolutePositions(self.positions, self.max_positions, name="positions")
        x = Dropout(self.dropout)(add_positions(x, jnp.arange(x.shape[1])[None]))
        attention = Attention(
            self.width, self.heads, self.positions, self.kernel, self.linear_attention, parent=None
        )
        gating = GatedConvolution(self.gate_channels, self.convolution_size, parent=None)
        layer = EBranchformerLayer(
            attention, gating, self.hidden, self.merge_size, self.dropout, name="layers"
        )
        mask = Mask.of_encoder(lengths, self.window, chunks)
        return self.run_layers(layer, self.layers, x, lengths, lambda one, x: one(x, mask))
