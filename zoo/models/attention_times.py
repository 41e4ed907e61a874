"""The times of a decoder's tokens, from where its attention looked."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.losses.lattice import Lattice, best_path, first_frames, only
from zoo.padding import zero_padding

FAINT = 0.005
"""Attention below this only breaks ties, so that a long silence cannot draw tokens to it."""


def token_frames(
    attention: Float[Array, "B U T"], counts: Int[Array, " B"], frames: Int[Array, " B"]
) -> Int[Array, "B U 2"]:
    """Where each of a row's `counts` tokens starts and ends, along the best monotonic path.

    Row `u` of the attention is the one that chose token `u`. That of the end token follows them.
    """
    rows, size, _ = attention.shape
    attention = zero_padding(attention, counts + 1)
    # A state before the first token takes what comes before the speech.
    attention = jnp.pad(attention, ((0, 0), (1, 0), (0, 0)), constant_values=FAINT)
    scores = jnp.maximum(attention, FAINT) + 0.01 * attention
    state = jnp.arange(size + 1)
    lattice = Lattice(
        jnp.zeros((2, rows, size + 1)),
        jnp.broadcast_to(only(state <= 1), (rows, size + 1)),
        only(state == jnp.minimum(counts + 1, size)[:, None]),
    )
    path = best_path(scores.transpose(2, 0, 1), frames, lattice)
    entries = first_frames(path, state + 1)
    return jnp.stack([entries[:, :-1], entries[:, 1:]], -1)
