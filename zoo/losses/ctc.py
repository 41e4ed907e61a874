"""Connectionist temporal classification (Graves et al., 2006)."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.losses.lattice import Lattice, best_path, first_frames, log_total, only
from zoo.losses.softmax import log_softmax_at
from zoo.padding import zero_padding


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
    scores, lattice = _describe(logits, labels, label_lengths, blank)
    loss = -log_total(scores, lengths, lattice)
    return jnp.where((lengths == 0) & (label_lengths == 0), 0, loss)


def ctc_best_path(
    logits: Float[Array, "B T V"],
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int = -1,
    *,
    blank_floors: Float[Array, "B U+1"] | None = None,
) -> Int[Array, "B U 2"]:
    """Each label's first frame and the frame after its last, in the most probable alignment.

    `blank_floors` is the least log probability of a blank after each prefix of the labels. Where
    it is high, the path can wait through speech that the labels lack.
    """
    scores, lattice = _describe(logits, labels, label_lengths, blank)
    if blank_floors is not None:
        scores = scores.at[..., ::2].max(blank_floors)
    path = best_path(scores, lengths, lattice)
    edges = first_frames(path, jnp.arange(1, scores.shape[-1]))
    return jnp.minimum(edges, lengths[:, None]).reshape(*labels.shape, 2)


def ctc_occupancy(
    logits: Float[Array, "B T V"],
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int = -1,
) -> Float[Array, "B U T"]:
    """The probability, over all alignments, that each label is written at each frame."""
    scores, lattice = _describe(logits, labels, label_lengths, blank)
    occupancy = jax.grad(lambda x: log_total(x, lengths, lattice).sum())(scores)
    return occupancy[..., 1::2].transpose(1, 2, 0)


def consistency_loss(
    first: Float[Array, "B T V"], second: Float[Array, "B T V"], lengths: Int[Array, " B"]
) -> Float[Array, " B"]:
    """CR-CTC's term (Yao et al., 2025), for the logits of two augmented views of each clip.

    It is the mean of the two KL divergences, in each of which the teacher has no gradient.
    """
    views = jax.nn.log_softmax(jnp.stack([first, second]).astype(jnp.float32))
    teachers = jax.lax.stop_gradient(views[::-1])
    return zero_padding((jnp.exp(teachers) * (teachers - views)).sum(-1).mean(0), lengths).sum(1)


def _describe(
    logits: Float[Array, "B T V"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int,
) -> tuple[Float[Array, "T B S"], Lattice]:
    """Blanks and labels alternate. A path may skip a blank between two labels that differ."""
    labels, blank = zero_padding(labels, label_lengths), blank % logits.shape[-1]
    symbols = jnp.pad(labels, ((0, 0), (1, 0)), constant_values=blank)
    scores = log_softmax_at(logits, symbols[:, None]).swapaxes(0, 1)
    pairs = jnp.stack([scores, jnp.broadcast_to(scores[..., :1], scores.shape)], -1)
    state, final = jnp.arange(2 * labels.shape[1] + 1), 2 * label_lengths[:, None]
    used = state <= final
    differs = (symbols != jnp.roll(symbols, 1, axis=1)).repeat(2, axis=1)[:, 1:]
    may_skip = used & (state % 2 == 1) & differs
    arcs = only(jnp.stack([used, used, may_skip]))
    lattice = Lattice(arcs, only(used & (state <= 1)), only(used & (state >= final - 1)))
    return pairs.reshape(*scores.shape[:2], -1)[..., 1:], lattice
