"""Positions: absolute, convolutional, relative (Dai et al., 2019), rotary (Su et al., 2021)."""

from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.errors import ZooError
from zoo.nn.convolution import GroupedConvolution
from zoo.nn.layers import Linear, gelu, precision_of
from zoo.padding import zero_padding
from zoo.runtime import on_cpu

Positions = Literal["sinusoidal", "learned", "relative", "rotary", "none"]


def _angles(positions: Int[Array, "..."], width: int) -> Float[Array, "... half"]:
    return positions[..., None] * (10_000 ** -(np.arange(0, width, 2) / width)).astype(np.float32)


def sinusoids(positions: Int[Array, "..."], width: int) -> Float[Array, "... D"]:
    """Sines in the even channels and cosines in the odd ones (Vaswani et al., 2017)."""
    angles = _angles(positions, width)
    pairs = jnp.stack([jnp.sin(angles), jnp.cos(angles)], -1)
    return pairs.reshape(*positions.shape, -1)[..., :width]


def rotate(x: Float[Array, "B H T E"], positions: Int[Array, "#B T"]) -> Float[Array, "B H T E"]:
    angles = _angles(positions, x.shape[-1])[:, None]
    sine, cosine = jnp.sin(angles), jnp.cos(angles)
    first, second = jnp.split(x, 2, axis=-1)
    turned = [first * cosine - second * sine, second * cosine + first * sine]
    return jnp.concatenate(turned, -1).astype(x.dtype)


class AbsolutePositions(nn.Module):
    """Adds sinusoidal or learned positions. The other kinds act inside attention."""

    kind: Positions
    limit: int
    """The size of a learned table."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T D"], positions: Int[Array, "#B T"]
    ) -> Float[Array, "B T D"]:
        _, length, width = x.shape
        if self.kind == "sinusoidal":
            return x + sinusoids(positions, width).astype(x.dtype)
        if self.kind == "learned":
            if length > self.limit:
                raise ZooError(f"{length} positions are needed, but max_positions is {self.limit}.")
            table = self.param("embedding", nn.initializers.normal(0.02), (self.limit, width))
            return x + jnp.take(table, positions, axis=0).astype(x.dtype)
        return x


class ConvolutionalPositions(nn.Module):
    """Adds a wide convolution of the input (Baevski et al., 2020)."""

    size: int
    groups: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T D"], lengths: Int[Array, " B"] | None
    ) -> Float[Array, "B T D"]:
        if x.shape[-1] % self.groups:
            raise ZooError(f"A width of {x.shape[-1]} does not give {self.groups} position groups.")
        x = zero_padding(x, lengths)
        return x + gelu(GroupedConvolution(self.size, self.groups, name="convolution")(x))


class RelativePositions(nn.Module):
    """Transformer-XL's terms: a query with its content bias, and scores by distance."""

    @nn.compact
    def __call__(
        self, query: Float[Array, "B H T E"], before: int = 0, after: int = 0
    ) -> tuple[Float[Array, "B H T E"], Float[Array, "B H T S"]]:
        """The keys are the queries' own frames, and this many more on either side."""
        rows, heads, frames, size = query.shape
        content, position = (
            self.param(name, nn.initializers.zeros, (heads, size))[:, None].astype(query.dtype)
            for name in ("content_bias", "position_bias")
        )
        distances = sinusoids(
            jnp.arange(before + frames - 1, -frames - after - 1, -1), heads * size
        )
        keys = Linear(heads * size, use_bias=False, name="key")(distances.astype(query.dtype))
        scores = jnp.einsum(
            "bhte,bher->bhtr",
            (query + position) * size**-0.5,
            # With a copy for each row, neither the scores nor their gradient need transposing.
            jnp.broadcast_to(keys.T.reshape(heads, size, -1), (rows, heads, size, len(keys))),
            precision=precision_of(query),
        )
        return query + content, (_shift_on_cpu if on_cpu() else _shift)(scores)


def _shift(scores: Float[Array, "B H T R"]) -> Float[Array, "B H T S"]:
    """Reading rows of R as rows of R - 1 shifts row t by t, so each column is one key's."""
    *heads, frames, distances = scores.shape
    flat = scores.reshape(*heads, -1)[..., frames - 1 : frames - 1 + frames * (distances - 1)]
    return flat.reshape(*heads, frames, distances - 1)[..., : distances - frames]


def _unshift(_: None, cotangent: Float[Array, "B H T S"]) -> tuple[Float[Array, "B H T R"]]:
    """A copy for each query. XLA's own gradient divides for every index, and takes far longer."""
    *heads, frames, keys = cotangent.shape

    def copy(frame: Array, wide: Array) -> Array:
        row = jax.lax.dynamic_slice_in_dim(cotangent, frame, 1, 2)
        return jax.lax.dynamic_update_slice(wide, row, (0, 0, frame, frames - 1 - frame))

    empty = jnp.zeros((*heads, frames, frames + keys), cotangent.dtype)
    return (jax.lax.fori_loop(0, frames, copy, empty),)


_shift_on_cpu = jax.custom_vjp(_shift)
_shift_on_cpu.defvjp(lambda scores: (_shift(scores), None), _unshift)
