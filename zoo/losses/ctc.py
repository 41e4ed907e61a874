"""Connectionist temporal classification (Graves et al., 2006)."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.losses.lattice import NEVER, Lattice, log_total


def ctc_loss(
    logits: Float[Array, "B T V"],
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int = -1,
) -> Float[Array, " B"]:
    """The negative log probability of each row's labels.

    Labels that do not fit in their frames give infinity and no gradient.
    """
    rows, count = labels.shape
    labels = jnp.where(jnp.arange(count) < label_lengths[:, None], labels, 0)
    symbols = jnp.full((rows, 2 * count + 1), blank % logits.shape[-1]).at[:, 1::2].set(labels)
    log_probabilities = jax.nn.log_softmax(logits.astype(jnp.float32))
    scores = jnp.take_along_axis(log_probabilities, symbols[:, None], axis=2).swapaxes(0, 1)
    loss = -log_total(scores, lengths, _lattice(symbols, 2 * label_lengths[:, None]))
    return jnp.where((lengths == 0) & (label_lengths == 0), 0, loss)


def _lattice(symbols: Int[Array, "B S"], final_state: Int[Array, "B 1"]) -> Lattice:
    """Blanks and labels alternate. A path may skip a blank between two labels that differ."""
    state = jnp.arange(symbols.shape[1])

    def weights(allowed: Bool[Array, "#B S"] | bool) -> Float[Array, "B S"]:
        return jnp.where(allowed & (state <= final_state), 0.0, NEVER)

    may_skip = (state % 2 == 1) & (symbols != jnp.roll(symbols, 2, axis=1))
    arcs = jnp.stack([weights(True), weights(True), weights(may_skip)])
    return Lattice(arcs, weights(state <= 1), weights(state >= final_state - 1))
