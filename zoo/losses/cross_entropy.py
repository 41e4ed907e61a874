"""The loss of a decoder that is given the true history."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.padding import zero_padding


def cross_entropy(
    logits: Float[Array, "B U V"], labels: Int[Array, "B U"], label_lengths: Int[Array, " B"]
) -> Float[Array, " B"]:
    """The negative log probability of each row's labels."""
    logits = logits.astype(jnp.float32)
    chosen = jnp.sum(logits, -1, where=labels[..., None] == jnp.arange(logits.shape[-1]))
    return zero_padding(jax.nn.logsumexp(logits, -1) - chosen, label_lengths).sum(1)
