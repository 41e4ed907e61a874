"""Self-attention whose time and memory grow linearly with the length."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.nn.kernels import attend
from zoo.nn.layers import precision_of
from zoo.nn.masks import Mask
from zoo.nn.positions import RelativePositions
from zoo.padding import valid_frames

LEAST_BLOCK = 16


def block_size(window: tuple[int, int]) -> int:
    return max(*window, LEAST_BLOCK)


def attend_in_windows(
    query: Float[Array, "B H T E"],
    key: Float[Array, "B H T E"],
    value: Float[Array, "B H T E"],
    lengths: Int[Array, " B"] | None,
    window: tuple[int, int],
    relative: RelativePositions | None,
) -> Float[Array, "B H T E"]:
    """Cuts the queries into blocks, each of which becomes a row with just the keys in its reach."""
    rows, heads, frames, size = query.shape
    (before, after), block = window, block_size(window)
    blocks = -(-frames // block)

    def cut(x: Array, before: int, after: int) -> Float[Array, "BN H S E"]:
        x = jnp.pad(x, ((0, 0), (0, 0), (block, (blocks + 1) * block - frames), (0, 0)))
        x = x.reshape(rows, heads, -1, block, size).swapaxes(1, 2)
        parts = x[:, :-2, :, block - before :], x[:, 1:-1], x[:, 2:, :, :after]
        return jnp.concatenate(parts, 3).reshape(rows * blocks, heads, -1, size)

    query, bias = cut(query, 0, 0), None
    if relative is not None:
        query, bias = relative(query, before, after)
    origins = jnp.tile(block * jnp.arange(blocks) - before, rows)
    ends = frames if lengths is None else lengths.repeat(blocks)
    mask = Mask(ends - origins, window=(0, before + after), earliest=-origins)
    attended = attend(query, cut(key, *window), cut(value, *window), mask, bias, "xla")
    attended = attended.reshape(rows, blocks, heads, block, size).swapaxes(1, 2)
    return attended.reshape(rows, heads, -1, size)[:, :, :frames]


def attend_linearly(
    query: Float[Array, "B H T E"],
    key: Float[Array, "B H T E"],
    value: Float[Array, "B H T E"],
    lengths: Int[Array, " B"] | None,
    rotate: Callable[[Array], Array],
) -> Float[Array, "B H T E"]:
    """Katharopoulos et al. (2020). Rotary positions turn the numerator alone (Su et al., 2021)."""
    product = functools.partial(
        jnp.einsum, precision=precision_of(query), preferred_element_type=jnp.float32
    )
    query, key = jax.nn.elu(query) + 1, jax.nn.elu(key) + 1
    if lengths is not None:
        key = jnp.where(valid_frames(lengths, key.shape[2])[:, None, :, None], key, 0)
    summary = product("bhse,bhsv->bhev", rotate(key), value).astype(value.dtype)
    total = jnp.sum(query * key.sum(2, jnp.float32, keepdims=True), -1, keepdims=True)
    return (product("bhte,bhev->bhtv", rotate(query), summary) / (total + 1e-6)).astype(value.dtype)
