"""Scaled dot-product attention, in the fastest form for each platform."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec
from jaxtyping import Bool, Float

from zoo.nn.layers import precision_of
from zoo.nn.masks import Mask
from zoo.padding import valid_frames
from zoo.runtime import ROWS, is_spread, on_cpu, per_device, round_up, tracing

Kernel = Literal["auto", "xla", "xla_by_head", "cudnn", "flash"]
MASKED = -1e30
CACHED_SCORES = 1 << 18
"""From this many scores a head, a CPU is faster taking one head at a time."""
TPU_LANES = 128


def attend(
    query: Float[Array, "B H T E"],
    key: Float[Array, "B H S E"],
    value: Float[Array, "B H S E"],
    mask: Mask,
    bias: Float[Array, "B H T S"] | None = None,
    kernel: Kernel = "auto",
) -> Float[Array, "B H T E"]:
    """A query that may see no key gets a finite, meaningless result.

    A fused kernel gives way to XLA for the inputs that it does not support.
    """
    queries, size = query.shape[2:]
    keys = key.shape[2]
    if tracing().plain:
        kernel = "xla"
    elif kernel == "auto":
        kernel = _fastest(queries * keys)
    fits_cudnn = query.dtype != jnp.float32 and queries > 1 and size % 8 == 0 and size <= 128
    if kernel == "cudnn" and mask.is_plain and fits_cudnn:
        return _cudnn(query, key, value, mask, bias)
    if kernel == "flash" and mask.is_plain and queries >= TPU_LANES and size <= TPU_LANES:
        return _flash(query, key, value, mask, bias)
    allowed = None
    if mask.lengths is not None or mask.causal or not mask.is_plain:
        allowed = mask.dense(queries, keys)[:, None]
        if mask.start is not None and bias is None and on_cpu():
            return _filled_part(query, key, value, allowed)
    if kernel != "xla_by_head":
        return _xla(query, key, value, allowed, bias)
    heads, shared = _heads_spec(query), allowed is None or len(allowed) < len(query)
    specs = heads, heads, heads, PartitionSpec() if shared else ROWS, heads
    return per_device(_by_head, specs, heads)(query, key, value, allowed, bias)


def _heads_spec(query: Float[Array, "B H T E"]) -> PartitionSpec:
    """Each device's rows, and its heads if they divide among the tensor axis."""
    divides = is_spread() and query.shape[1] % jax.sharding.get_abstract_mesh().shape["tensor"] == 0
    return PartitionSpec(*ROWS, "tensor") if divides else ROWS


def _fastest(scores: int) -> Kernel:
    device = jax.devices()[0]
    if on_cpu():
        return "xla_by_head" if scores >= CACHED_SCORES else "xla"
    if (tracing().platform or device.platform) == "tpu":
        return "flash"
    from_ampere = "cuda" in device.client.platform_version and float(device.compute_capability) >= 8
    return "cudnn" if from_ampere else "xla"


def _xla(
    query: Float[Array, "*H T E"],
    key: Float[Array, "*H S E"],
    value: Float[Array, "*H S E"],
    allowed: Bool[Array, "*#H #T S"] | None,
    bias: Float[Array, "*H T S"] | None,
) -> Float[Array, "*H T E"]:
    product = functools.partial(jnp.einsum, precision=precision_of(query))
    scaled = query * query.shape[-1] ** -0.5
    scores = product("...te,...se->...ts", scaled, key, preferred_element_type=jnp.float32)
    if bias is not None:
        scores += bias
    if allowed is not None:
        scores = jnp.where(allowed, scores, MASKED)
    # The softmax's division is left until after the product, where there is less to divide.
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    summed = product("...ts,...se->...te", weights.astype(value.dtype), value)
    return (summed / weights.sum(-1, keepdims=True)).astype(value.dtype)


def _by_head(
    query: Float[Array, "B H T E"],
    key: Float[Array, "B H S E"],
    value: Float[Array, "B H S E"],
    allowed: Bool[Array, "#B 1 #T S"] | None,
    bias: Float[Array, "B H T S"] | None,
) -> Float[Array, "B H T E"]:
    """Holds one head's scores at a time, so that they stay in the processor's cache."""
    rows, heads = query.shape[:2]

    def one_head(head: tuple[Array, Array, Array, Array | None, Array]) -> Array:
        return _xla(
            *head[:3], None if allowed is None else allowed[head[4] % len(allowed), 0], head[3]
        )

    flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (query, key, value, bias))
    return jax.lax.map(one_head, (*flat, jnp.arange(rows).repeat(heads))).reshape(query.shape)


def _filled_part(
    query: Float[Array, "B H T E"],
    key: Float[Array, "B H S E"],
    value: Float[Array, "B H S E"],
    allowed: Bool[Array, "#B 1 #T S"],
) -> Float[Array, "B H T E"]:
    """Reads only the start of a cache while the rest is empty, as it is for most transcripts."""

    def over(keys: int) -> Array:
        return _xla(query, key[:, :, :keys], value[:, :, :keys], allowed[..., :keys], None)

    sizes = [size for size in (32, 64, 128) if 2 * size < key.shape[2]]
    outgrown = sum(allowed[..., size:].any().astype(int) for size in sizes)
    return jax.lax.switch(outgrown, [functools.partial(over, n) for n in (*sizes, key.shape[2])])


def _cudnn(
    query: Float[Array, "B H T E"],
    key: Float[Array, "B H S E"],
    value: Float[Array, "B H S E"],
    mask: Mask,
    bias: Float[Array, "B H T S"] | None,
) -> Float[Array, "B H T E"]:
    """Its gradient needs even lengths."""
    (rows, _, queries, size), keys = query.shape, key.shape[2]
    even_queries, even_keys = round_up(queries, 2), round_up(keys, 2)
    lengths = jnp.full(rows, keys) if mask.lengths is None and keys % 2 else mask.lengths
    return jax.nn.dot_product_attention(
        _pad(query, even_queries, size).swapaxes(1, 2),
        _pad(key, even_keys, size).swapaxes(1, 2),
        _pad(value, even_keys, size).swapaxes(1, 2),
        bias=None if bias is None else _pad(bias, even_queries, even_keys),
        is_causal=mask.causal,
        key_value_seq_lengths=None if lengths is None else jnp.maximum(lengths, 1),
        implementation="cudnn",
    ).swapaxes(1, 2)[:, :, :queries]


def _pad(x: Float[Array, "B H T E"], *sizes: int) -> Float[Array, "B H T2 E2"]:
    return jnp.pad(x, [(0, 0), (0, 0), *((0, n - x.shape[i]) for i, n in enumerate(sizes, 2))])


def _flash(
    query: Float[Array, "B H T E"],
    key: Float[Array, "B H S E"],
    value: Float[Array, "B H S E"],
    mask: Mask,
    bias: Float[Array, "B H T S"] | None,
) -> Float[Array, "B H T E"]:
    """Pallas flash attention for TPUs. It takes whole tiles, and padding as a second segment."""
    from jax.experimental.pallas.ops.tpu import flash_attention as pallas

    rows, _, queries, size = query.shape
    keys = key.shape[2]
    tiled_queries, tiled_keys = round_up(queries, TPU_LANES), round_up(keys, TPU_LANES)

    lengths = jnp.full(rows, keys) if mask.lengths is None else jnp.maximum(mask.lengths, 1)
    segments = pallas.SegmentIds(
        jnp.ones((rows, tiled_queries), jnp.int32),
        valid_frames(lengths, tiled_keys).astype(jnp.int32),
    )
    run = functools.partial(pallas.flash_attention, causal=mask.causal)
    heads = _heads_spec(query)
    return per_device(run, (heads, heads, heads, heads, ROWS), heads)(
        _pad(query * size**-0.5, tiled_queries, size),
        _pad(key, tiled_keys, size),
        _pad(value, tiled_keys, size),
        None if bias is None else _pad(bias, tiled_queries, tiled_keys),
        segments,
    )[:, :, :queries]
