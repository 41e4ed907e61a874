"""Batches whose rows have different lengths."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int


def valid_frames(lengths: Int[Array, " B"], frames: int) -> Bool[Array, "B T"]:
    return jnp.arange(frames) < lengths[:, None]


def zero_padding(
    x: Float[Array, "B T ..."], lengths: Int[Array, " B"] | None
) -> Float[Array, "B T ..."]:
    if lengths is None:
        return x
    valid = valid_frames(lengths, x.shape[1])
    return jnp.where(jnp.expand_dims(valid, range(2, x.ndim)), x, 0)


def each_row(x: Array, *indices: Int[Array, "B ..."]) -> Array:
    """`x[b][indices[b]]` for every row. Indexing by row numbers would gather the whole mesh's."""
    return jax.vmap(lambda row, *own: row[own])(x, *indices)


def where_rows(chosen: Bool[Array, " B"], first: Any, second: Any) -> Any:
    """For pytrees of batches: the chosen rows of the first, and the other rows of the second."""
    return jax.tree.map(lambda x, y: jnp.where(chosen, x.T, y.T).T, first, second)


def moments(
    features: Float[Array, "B T F"], lengths: Int[Array, " B"]
) -> tuple[Float[Array, "B 1 F"], Float[Array, "B 1 F"]]:
    """Each row's mean and variance over time; zero for a row that is all padding."""
    count = jnp.maximum(lengths, 1)[:, None, None]
    mean = zero_padding(features, lengths).sum(1, keepdims=True) / count
    return mean, jnp.square(zero_padding(features - mean, lengths)).sum(1, keepdims=True) / count
