"""The times of a decoder's tokens, from where its cross-attention looked."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.losses.lattice import NEVER, Lattice, best_path
from zoo.nn.layers import precision_of
from zoo.padding import valid_frames, zero_padding

FAINT = 0.005
"""Attention below this only breaks ties, so that a long silence cannot draw tokens to it."""


def token_frames(
    queries: Float[Array, "B U A E"],
    keys: Float[Array, "B A T E"],
    counts: Int[Array, " B"],
    frames: Int[Array, " B"],
) -> Int[Array, "B U 2"]:
    """Where each of a row's `counts` tokens starts and ends, along the best monotonic path.

    Query `u` is the one that chose token `u`. One more, which chose the end token, follows them.
    """
    rows, size, heads, _ = queries.shape
    frames = jnp.clip(frames, counts + 2, keys.shape[2])
    heard = valid_frames(frames, keys.shape[2])[:, None]

    def add_head(total: Array, head: Array) -> tuple[Array, None]:
        query, key = queries[:, :, head], keys[:, head]
        scores = jnp.einsum(
            "bue,bte->but",
            query,
            key,
            precision=precision_of(key),
            preferred_element_type=jnp.float32,
        )
        return total + jax.nn.softmax(scores * key.shape[-1] ** -0.5, where=heard), None

    total, _ = jax.lax.scan(add_head, jnp.zeros((rows, size, keys.shape[2])), jnp.arange(heads))
    attention = zero_padding(total / heads, counts + 1)
    # A state before the first token takes what comes before the speech.
    attention = jnp.pad(attention, ((0, 0), (1, 0), (0, 0)), constant_values=FAINT)
    scores = jnp.maximum(attention, FAINT) + 0.01 * attention
    state = jnp.arange(size + 1)
    lattice = Lattice(
        jnp.zeros((2, rows, size + 1)),
        jnp.broadcast_to(jnp.where(state <= 1, 0, NEVER), (rows, size + 1)).astype(float),
        jnp.where(state == jnp.minimum(counts + 1, size)[:, None], 0, NEVER),
    )
    path = best_path(scores.transpose(2, 0, 1), frames, lattice)
    entries = jax.vmap(jnp.searchsorted, (1, None))(path, state + 1)
    return jnp.stack([entries[:, :-1], entries[:, 1:]], -1)
