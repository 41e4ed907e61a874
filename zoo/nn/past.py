"""What a layer keeps of a stream from one chunk to the next.

It lies in the "past" collection, which a step takes and returns. Each row has its own position,
and a row at position 0 ignores what it holds, so a new stream needs no reset.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from zoo.nn.masks import Mask
from zoo.padding import where_rows

PAST = "past"


def carried(
    module: nn.Module, name: str, mask: Mask, empty: Any, run: Callable[[Any], tuple[Any, Any]]
) -> Any:
    """`run` takes the state, and returns the next one and its result. Idle rows keep theirs."""
    assert mask.heard is not None and mask.lengths is not None
    kept = module.get_variable(PAST, name, empty)
    state, result = run(where_rows(mask.heard > 0, kept, empty))
    module.put_variable(PAST, name, where_rows(mask.lengths > 0, state, kept))
    return result


def with_past(
    module: nn.Module, name: str, mask: Mask, x: Float[Array, "B ... T D"], frames: int
) -> Float[Array, "B ... S D"]:
    """A chunk behind the stream's last `frames` frames, which are zeros before it began."""

    def join(past: Array) -> tuple[Array, Array]:
        both = jnp.concatenate([past, x], -2)
        return jax.lax.slice_in_dim(both, x.shape[-2], None, axis=-2), both

    empty = jnp.zeros((*x.shape[:-2], frames, x.shape[-1]), x.dtype)
    return carried(module, name, mask, empty, join)
