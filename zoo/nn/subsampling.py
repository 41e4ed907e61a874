"""Lowers the frame rate of the features, and brings them to the encoder's width."""

import math
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Size, component
from zoo.errors import ZooError
from zoo.nn.convolution import Convolution, StridedDepthwiseConvolution, UnpaddedConvolution
from zoo.nn.layers import ACTIVATIONS, Activation, Linear, gelu, layer_norm
from zoo.nn.normalization import ChannelNorm
from zoo.padding import zero_padding

Frames = tuple[Float[Array, "B T D"], Int[Array, " B"]]


class Subsampling(nn.Module):
    """Output frame `t` stands at input frame `t * stride`. T frames give up to ceil(T / stride)."""

    @property
    def stride(self) -> int:
        raise NotImplementedError

    @property
    def context(self) -> tuple[int, int]:
        """How many input frames before and after its own an output frame depends on."""
        raise NotImplementedError

    @property
    def cannot_stream(self) -> str | None:
        """Why a frame depends on more than its context, if it does."""
        return None

    def __call__(self, x: Float[Array, "B T F"], lengths: Int[Array, " B"], width: int) -> Frames:
        raise NotImplementedError


@component
class Conv2dSubsampling(Subsampling):
    """3x3 convolutions of stride 2 over time and frequency, then a projection."""

    factor: Literal[2, 4, 8] = 4
    channels: Size = 64

    @property
    def stride(self) -> int:
        return self.factor

    @property
    def context(self) -> tuple[int, int]:
        return self.factor - 1, self.factor - 1

    @nn.compact
    def __call__(self, x: Float[Array, "B T F"], lengths: Int[Array, " B"], width: int) -> Frames:
        x = x[..., None]
        for number in range(int(math.log2(self.factor))):
            convolve = Convolution(self.channels, stride=2, name=f"convolution_{number}")
            x, lengths = jax.nn.relu(convolve(zero_padding(x, lengths))), -(-lengths // 2)
        return Linear(width, name="projection")(x.reshape(*x.shape[:2], -1)), lengths


@component
class SeparableSubsampling(Conv2dSubsampling):
    """FastConformer's (Rekesh et al., 2023): all but the first convolution are separable."""

    factor: Literal[2, 4, 8] = 8
    channels: Size = 256

    @nn.compact
    def __call__(self, x: Float[Array, "B T F"], lengths: Int[Array, " B"], width: int) -> Frames:
        x = x[..., None]
        for number in range(int(math.log2(self.factor))):
            x, lengths = zero_padding(x, lengths), -(-lengths // 2)
            if number == 0:
                x = Convolution(self.channels, stride=2, name="convolution")(x)
            else:
                x = StridedDepthwiseConvolution(name=f"depthwise_{number}")(x)
                x = Linear(self.channels, name=f"pointwise_{number}")(x)
            x = jax.nn.relu(x)
        return Linear(width, name="projection")(x.swapaxes(2, 3).reshape(*x.shape[:2], -1)), lengths


@component
class WaveformSubsampling(Subsampling):
    """The unpadded convolutions over raw samples of wav2vec 2.0 (Baevski et al., 2020)."""

    channels: tuple[int, ...] = (512,) * 7
    sizes: tuple[int, ...] = (10, 3, 3, 3, 3, 2, 2)
    strides: tuple[int, ...] = (5, 2, 2, 2, 2, 2, 2)
    norm: Literal["group", "layer"] = "group"
    """Over time after the first convolution, or over channels after every one."""
    use_bias: bool = False
    projection_norm: bool = True

    def __post_init__(self) -> None:
        lists = self.channels, self.sizes, self.strides
        if len(set(map(len, lists))) > 1 or min(sum(lists, ()), default=0) < 1:
            raise ZooError(
                "WaveformSubsampling needs channels, a size and a stride for each layer."
            )
        super().__post_init__()

    @property
    def stride(self) -> int:
        return math.prod(self.strides)

    @property
    def context(self) -> tuple[int, int]:
        return 0, sum((size - 1) * math.prod(self.strides[:n]) for n, size in enumerate(self.sizes))

    @property
    def cannot_stream(self) -> str | None:
        return "WaveformSubsampling.norm must be 'layer'" if self.norm == "group" else None

    @nn.compact
    def __call__(self, x: Float[Array, "B T F"], lengths: Int[Array, " B"], width: int) -> Frames:
        layers = zip(self.channels, self.sizes, self.strides, strict=True)
        for number, (channels, size, stride) in enumerate(layers):
            name = f"convolution_{number}"
            x = UnpaddedConvolution(channels, size, stride, self.use_bias, name=name)(x)
            lengths = jnp.maximum((lengths - size) // stride + 1, 0)
            if self.norm == "layer":
                x = layer_norm(x, f"norm_{number}")
            elif number == 0:
                x = ChannelNorm(name="norm_0")(x, lengths)
            x = gelu(x)
        x = layer_norm(x, "projection_norm") if self.projection_norm else x
        return Linear(width, name="projection")(x), lengths


@component
class Conv1dSubsampling(Subsampling):
    """Convolutions of size 3 over time. Whisper's have strides 1 and 2."""

    strides: tuple[int, ...] = (2, 2)
    activation: Activation = "gelu"

    def __post_init__(self) -> None:
        if not self.strides or min(self.strides) < 1:
            raise ZooError("Conv1dSubsampling.strides must be one or more positive numbers.")
        super().__post_init__()

    @property
    def stride(self) -> int:
        return math.prod(self.strides)

    @property
    def context(self) -> tuple[int, int]:
        reach = sum(math.prod(self.strides[:number]) for number in range(len(self.strides)))
        return reach, reach

    @nn.compact
    def __call__(self, x: Float[Array, "B T F"], lengths: Int[Array, " B"], width: int) -> Frames:
        for number, stride in enumerate(self.strides):
            convolve = Convolution(width, stride=stride, name=f"convolution_{number}")
            x = ACTIVATIONS[self.activation](convolve(zero_padding(x, lengths)))
            lengths = -(-lengths // stride)
        return x, lengths


@component
class FrameStacking(Subsampling):
    """A low frame rate by stacking (Pundak and Sainath, 2016), then a projection."""

    factor: Size = 4

    @property
    def stride(self) -> int:
        return self.factor

    @property
    def context(self) -> tuple[int, int]:
        return 0, self.factor - 1

    @nn.compact
    def __call__(self, x: Float[Array, "B T F"], lengths: Int[Array, " B"], width: int) -> Frames:
        x, lengths = stack_frames(x, lengths, self.factor)
        return Linear(width, name="projection")(x), lengths


def stack_frames(
    features: Float[Array, "B T F"], lengths: Int[Array, " B"], factor: int
) -> tuple[Float[Array, "B T2 F2"], Int[Array, " B"]]:
    """Lowers the frame rate by joining each `factor` neighbouring frames into one."""
    rows, frames, size = features.shape
    padded = jnp.pad(zero_padding(features, lengths), ((0, 0), (0, -frames % factor), (0, 0)))
    return padded.reshape(rows, -1, factor * size), -(-lengths // factor)
