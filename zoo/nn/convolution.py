"""Convolutions over time. Those that pad add `size // 2` frames on each side, as in PyTorch."""

import itertools
import math
from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec
from jaxtyping import Float

from zoo.nn.layers import Linear, precision_of
from zoo.nn.masks import Mask
from zoo.nn.past import with_past
from zoo.runtime import ROWS, gathered, on_cpu, per_device, tracing

FEW_TAPS, MANY_FRAMES = 9, 32


class Convolution(Linear):
    """A convolution over every axis between batch and channels, as one matrix product.

    Its kernel is [taps * channels, features]. XLA's own convolution has a slow gradient on CPUs.
    """

    size: int = 3
    stride: int = 1
    dilation: int = 1

    def __call__(self, x: Float[Array, "B ... C"]) -> Float[Array, "B ... F"]:
        return super().__call__(
            jnp.concatenate([*_taps(x, self.size, self.stride, self.dilation)], -1)
        )


class UnpaddedConvolution(nn.Module):
    """For waveforms, whose frames are too many to copy once for each tap."""

    features: int
    size: int
    stride: int
    use_bias: bool

    @nn.compact
    def __call__(self, x: Float[Array, "B T C"]) -> Float[Array, "B T2 F"]:
        shape = (self.size * x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape).astype(x.dtype)
        y = _convolve(x, kernel.reshape(self.size, -1, self.features), self.stride)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y


def _taps(
    x: Float[Array, "B ... C"], size: int, stride: int, dilation: int = 1
) -> Iterator[Float[Array, "B ... C"]]:
    """What each tap of a kernel reads."""
    extents = x.shape[1:-1]
    x = jnp.pad(x, [(0, 0), *[(size // 2 * dilation,) * 2] * len(extents), (0, 0)])
    for shifts in itertools.product(range(0, size * dilation, dilation), repeat=len(extents)):
        ends = (len(x), *map(sum, zip(shifts, extents, strict=True)), x.shape[-1])
        yield jax.lax.slice(x, (0, *shifts, 0), ends, (1, *[stride] * len(extents), 1))


def _weights(module: nn.Module, inputs: int, x: Float[Array, "... D"]) -> tuple[Array, Array]:
    """The kernel and bias of a convolution that keeps its width."""
    spread = nn.initializers.normal(1 / math.sqrt(inputs))
    kernel = module.param("kernel", spread, (inputs, x.shape[-1]))
    bias = module.param("bias", nn.initializers.zeros, (x.shape[-1],))
    return gathered(kernel.astype(x.dtype)), gathered(bias.astype(x.dtype))


class StridedDepthwiseConvolution(nn.Module):
    """3x3 with stride 2, over time and frequency."""

    @nn.compact
    def __call__(self, x: Float[Array, "B T F C"]) -> Float[Array, "B T2 F2 C"]:
        kernel, bias = _weights(self, 9, x)
        return sum(map(jnp.multiply, _taps(x, 3, 2), kernel), start=bias)


class GroupedConvolution(nn.Module):
    size: int
    groups: int

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        kernel, bias = _weights(self, self.size * x.shape[-1] // self.groups, x)
        convolve = per_device(_convolve, (ROWS, PartitionSpec()))
        return convolve(_pad(x, self.size), kernel.reshape(self.size, -1, x.shape[-1])) + bias


class DepthwiseConvolution(nn.Module):
    """Under chunks, the taps past the end of a frame's chunk read zeros (Li et al., 2023)."""

    size: int
    causal: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], mask: Mask | None = None) -> Float[Array, "B T D"]:
        kernel, bias = _weights(self, self.size, x)
        (before, after), frames = reach_of(self.size, self.causal), x.shape[1]
        if mask is not None and mask.heard is not None:
            ahead = min(after, frames - 1)
            padded = jnp.pad(
                with_past(self, "inputs", mask, x, before), ((0, 0), (0, ahead), (0, 0))
            )
            return bias + _depthwise(padded, kernel[: before + 1 + ahead])
        padded = _pad(x, self.size, self.causal)
        if mask is None or mask.chunk is None:
            return bias + _depthwise(padded, kernel)
        chunk = jnp.reshape(mask.chunk, (-1, 1, 1))
        left = chunk - jnp.arange(frames)[:, None] % chunk

        def add_tap(y: Array, tap: Array) -> tuple[Array, None]:
            read = jax.lax.dynamic_slice_in_dim(padded, tap, frames, 1)
            return y + jnp.where(tap - before < left, read, 0) * kernel[tap], None

        y = bias + _depthwise(padded[:, : before + frames], kernel[: before + 1])
        return jax.lax.scan(jax.checkpoint(add_tap), y, jnp.arange(before + 1, self.size))[0]


class Lookahead(nn.Module):
    """Adds to each frame a weighted sum of the next few (Amodei et al., 2016)."""

    frames: int

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        kernel = self.param("kernel", nn.initializers.zeros, (self.frames, x.shape[-1]))
        ahead = jnp.pad(x[:, 1:], ((0, 0), (0, self.frames), (0, 0)))
        return x + _depthwise(ahead, gathered(kernel.astype(x.dtype)))


def _depthwise(padded: Float[Array, "B P D"], kernel: Float[Array, "K D"]) -> Float[Array, "B T D"]:
    if tracing().plain or not on_cpu():
        return _convolve(padded, kernel[:, None])
    return jax.lax.platform_dependent(
        padded,
        kernel,
        cpu=per_device(_shifted, (ROWS, PartitionSpec())),
        default=lambda x, k: _convolve(x, k[:, None]),
    )


def reach_of(size: int, causal: bool) -> tuple[int, int]:
    return (size - 1, 0) if causal else (size // 2, (size - 1) // 2)


def _pad(x: Float[Array, "B T D"], size: int, causal: bool = False) -> Float[Array, "B P D"]:
    return jnp.pad(x, ((0, 0), reach_of(size, causal), (0, 0)))


def _convolve(
    padded: Float[Array, "B P D"], kernel: Float[Array, "K G F"], stride: int = 1
) -> Float[Array, "B T F"]:
    return jax.lax.conv_general_dilated(
        padded,
        kernel,
        (stride,),
        "VALID",
        dimension_numbers=("NWC", "WIO", "NWC"),
        feature_group_count=padded.shape[2] // kernel.shape[1],
        precision=precision_of(padded),
    )


@jax.custom_vjp
def _shifted(padded: Float[Array, "B P D"], kernel: Float[Array, "K D"]) -> Float[Array, "B T D"]:
    """The same as a sum of shifted products, which a CPU runs many times faster."""
    frames = padded.shape[1] - len(kernel) + 1

    def add_tap(tap: Array, y: Array) -> Array:
        return y + jax.lax.dynamic_slice_in_dim(padded, tap, frames, 1) * kernel[tap]

    def one_row(row: Array) -> Array:
        first, *rest = (row[tap : tap + frames] * kernel[tap] for tap in range(len(kernel)))
        return sum(rest, start=first)

    # Either loop stops XLA from fusing, and so repeating, its neighbours' work in every tap.
    if len(kernel) <= FEW_TAPS and frames >= MANY_FRAMES:
        return jax.lax.fori_loop(0, len(kernel), add_tap, jnp.zeros_like(padded[:, :frames]))
    return jax.lax.map(one_row, padded)


def _shifted_gradients(inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    padded, kernel = inputs
    reach, frames = len(kernel) - 1, cotangent.shape[1]

    def one_tap(tap: Array) -> Array:
        return jnp.sum(jax.lax.dynamic_slice_in_dim(padded, tap, frames, 1) * cotangent, (0, 1))

    spread = jnp.pad(cotangent, ((0, 0), (reach, reach), (0, 0)))
    return _shifted(spread, kernel[::-1]), jax.lax.map(one_tap, jnp.arange(len(kernel)))


_shifted.defvjp(lambda *inputs: (_shifted(*inputs), inputs), _shifted_gradients)
