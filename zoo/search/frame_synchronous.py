"""Search that moves every hypothesis on by one frame at each step."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.nn.masks import valid_frames
from zoo.search.hypotheses import Hypotheses


def ctc_greedy_search(
    logits: Float[Array, "B T V"], lengths: Int[Array, " B"], blank: int = -1
) -> Hypotheses:
    """The best symbol of each frame, with repeats merged and then blanks removed."""
    rows, frames, vocabulary = logits.shape
    best, valid = logits.argmax(-1), valid_frames(lengths, frames)
    previous = jnp.pad(best[:, :-1], ((0, 0), (1, 0)), constant_values=-1)
    emitted = valid & (best != blank % vocabulary) & (best != previous)
    places = jnp.where(emitted, emitted.cumsum(1) - 1, frames)
    tokens = jnp.zeros_like(best).at[jnp.arange(rows)[:, None], places].set(best, mode="drop")
    scores = jnp.sum(jax.nn.log_softmax(logits).max(-1), 1, where=valid)
    return Hypotheses(tokens, emitted.sum(1), scores)
