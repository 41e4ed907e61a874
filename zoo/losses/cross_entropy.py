"""The loss of a decoder that is given the true history."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.padding import zero_padding


def cross_entropy(
    logits: Float[Array, "B U V"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    smoothing: float = 0.0,
) -> Float[Array, " B"]:
    """The negative log probability of each row's labels.

    `smoothing` is the share of each target that is spread evenly over the vocabulary.
    """
    logits = logits.astype(jnp.float32)
    chosen = jnp.sum(logits, -1, where=labels[..., None] == jnp.arange(logits.shape[-1]))
    if smoothing:
        chosen += smoothing * (logits.mean(-1) - chosen)
    return zero_padding(jax.nn.logsumexp(logits, -1) - chosen, label_lengths).sum(1)
