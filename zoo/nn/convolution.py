"""Convolutions over time. Each pads `size // 2` frames on both sides, as PyTorch models do."""

import itertools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zoo.nn.layers import Linear, precision_of


class Convolution(Linear):
    """A convolution over every axis between batch and channels, as one matrix product.

    Its kernel is [taps * channels, features]. XLA's own convolution has a slow gradient on CPUs.
    """

    size: int = 3
    stride: int = 1

    def __call__(self, x: Float[Array, "B ... C"]) -> Float[Array, "B ... F"]:
        extents, reach = x.shape[1:-1], self.size // 2
        padded = jnp.pad(x, [(0, 0), *[(reach, reach)] * len(extents), (0, 0)])
        taps = [
            jax.lax.slice(
                padded,
                (0, *shifts, 0),
                (len(x), *map(sum, zip(shifts, extents, strict=True)), x.shape[-1]),
                (1, *[self.stride] * len(extents), 1),
            )
            for shifts in itertools.product(range(self.size), repeat=len(extents))
        ]
        return super().__call__(jnp.concatenate(taps, -1))


class DepthwiseConvolution(nn.Module):
    size: int

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        width = x.shape[-1]
        spread = nn.initializers.normal(1 / math.sqrt(self.size))
        kernel = self.param("kernel", spread, (self.size, width)).astype(x.dtype)
        bias = self.param("bias", nn.initializers.zeros, (width,)).astype(x.dtype)
        padded = jnp.pad(x, ((0, 0), (self.size // 2, (self.size - 1) // 2), (0, 0)))

        return jax.lax.platform_dependent(padded, kernel, cpu=_shifted, default=_grouped) + bias


def _grouped(padded: Float[Array, "B P D"], kernel: Float[Array, "K D"]) -> Float[Array, "B T D"]:
    return jax.lax.conv_general_dilated(
        padded,
        kernel[:, None],
        (1,),
        "VALID",
        dimension_numbers=("NWC", "WIO", "NWC"),
        feature_group_count=kernel.shape[1],
        precision=precision_of(padded),
    )


@jax.custom_vjp
def _shifted(padded: Float[Array, "B P D"], kernel: Float[Array, "K D"]) -> Float[Array, "B T D"]:
    """The same as a sum of shifted products, which a CPU runs many times faster."""
    frames = padded.shape[1] - len(kernel) + 1

    def one_row(row: Array) -> Array:
        first, *rest = (row[tap : tap + frames] * kernel[tap] for tap in range(len(kernel)))
        return sum(rest, start=first)

    # The loop stops XLA from fusing, and so repeating, its neighbours' work in every tap.
    return jax.lax.map(one_row, padded)


def _shifted_gradients(inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    padded, kernel = inputs
    reach, frames = len(kernel) - 1, cotangent.shape[1]

    def one_tap(tap: Array) -> Array:
        return jnp.sum(jax.lax.dynamic_slice_in_dim(padded, tap, frames, 1) * cotangent, (0, 1))

    spread = jnp.pad(cotangent, ((0, 0), (reach, reach), (0, 0)))
    return _shifted(spread, kernel[::-1]), jax.lax.map(one_tap, jnp.arange(len(kernel)))


_shifted.defvjp(lambda *inputs: (_shifted(*inputs), inputs), _shifted_gradients)
