"""Search that moves every hypothesis on by one frame at each step."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.padding import valid_frames
from zoo.search.hypotheses import Hypotheses


def ctc_greedy_search(
    logits: Float[Array, "B T V"], lengths: Int[Array, " B"], blank: int = -1
) -> Hypotheses:
    """The best symbol of each frame, with repeats merged and then blanks removed."""
    rows, frames, vocabulary = logits.shape
    best, valid = logits.argmax(-1), valid_frames(lengths, frames)
    previous = jnp.pad(best[:, :-1], ((0, 0), (1, 0)), constant_values=-1)
    emitted = valid & (best != blank % vocabulary) & (best != previous)
    # Every frame of a run has the place of its token.
    places = jnp.where(valid & (best != blank % vocabulary), emitted.cumsum(1) - 1, frames)
    at, time = (jnp.arange(rows)[:, None], places), jnp.broadcast_to(jnp.arange(frames), best.shape)
    chosen = jax.nn.log_softmax(logits).max(-1)
    starts = jnp.full_like(best, frames).at[at].min(time, mode="drop")
    ends = jnp.zeros_like(best).at[at].max(time + 1, mode="drop")
    return Hypotheses(
        jnp.zeros_like(best).at[at].max(best, mode="drop"),
        emitted.sum(1),
        jnp.sum(chosen, 1, where=valid),
        jnp.full_like(chosen, -jnp.inf).at[at].max(chosen, mode="drop"),
        jnp.stack([starts, ends], -1),
    )
