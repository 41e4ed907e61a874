"""Pruned RNN-T (Kuang et al., 2022): a cheap joint finds a band, and the real one runs in it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.losses.joint import Joint, next_labels, read_logits
from zoo.losses.lattice import NEVER
from zoo.losses.transducer import Topology, grid_loss
from zoo.padding import each_row


class PrunedLosses(NamedTuple):
    pruned: Float[Array, " B"]
    """The RNN-T loss over the paths within the band. It is never below the exact one."""
    simple: Float[Array, " B"]
    """That of the cheap joint, which has to be trained too."""


def pruned_rnnt_loss(
    joint: Joint,
    acoustic: Float[Array, "B T V"],
    linguistic: Float[Array, "B U+1 V"],
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int = -1,
    *,
    band: int = 5,
    fast_emit: float = 0.0,
) -> PrunedLosses:
    """The cheap joint's logits are `acoustic[b, t] + linguistic[b, u]`.

    Each frame keeps `band` label positions, and so can write up to `band - 1` labels.
    """
    labels = next_labels(labels, label_lengths)
    states = labels.shape[1]
    band = min(band, states)
    simple, occupancy = _loss_and_occupancy(
        _sum_scores(acoustic, linguistic, labels, blank), lengths, label_lengths
    )
    starts = _band_starts(occupancy, lengths, label_lengths, band)[..., None]
    places = starts + jnp.arange(band)
    logits = joint.logits(joint.frames[:, :, None], each_row(joint.predicted, places))
    within = read_logits(logits, each_row(labels, places), blank)
    scores = jnp.full((*acoustic.shape[:2], states, 2), NEVER)
    for offset in range(band):
        here = jnp.arange(states) == starts + offset
        scores = jnp.where(here[..., None], within[:, :, offset, None], scores)
    return PrunedLosses(grid_loss(scores, lengths, label_lengths, Topology(), fast_emit), simple)


def _sum_scores(
    acoustic: Float[Array, "B T V"],
    linguistic: Float[Array, "B U+1 V"],
    labels: Int[Array, "B U+1"],
    blank: int,
) -> Float[Array, "B T U+1 2"]:
    """The softmax of a sum of logits is normalised by a matrix product of their exponentials."""
    acoustic, linguistic = (
        x.astype(jnp.float32) - jax.lax.stop_gradient(x.max(-1, keepdims=True))
        for x in (acoustic, linguistic)
    )
    chosen = jax.nn.one_hot(labels, acoustic.shape[-1])

    def pairs(frames: Array, prefixes: Array) -> Float[Array, "B T U+1"]:
        return jnp.einsum("btv,buv->btu", frames, prefixes, precision="highest")

    total = jnp.log(pairs(jnp.exp(acoustic), jnp.exp(linguistic)) + 1e-30)
    of_blank = acoustic[:, :, None, blank] + linguistic[:, None, :, blank]
    of_label = pairs(acoustic, chosen) + (linguistic * chosen).sum(-1)[:, None]
    return jnp.stack([of_blank - total, of_label - total], -1)


def _loss_and_occupancy(
    scores: Float[Array, "B T U+1 2"], lengths: Int[Array, " B"], label_lengths: Int[Array, " B"]
) -> tuple[Float[Array, " B"], Float[Array, "B T U+1 2"]]:
    """One forward and one backward sweep give the band, and the loss's gradient too."""
    fixed = jax.lax.stop_gradient(scores)
    loss, pull_back = jax.vjp(lambda x: grid_loss(x, lengths, label_lengths, Topology()), fixed)
    (occupancy,) = pull_back(-jnp.ones_like(loss))
    return loss - (occupancy * (scores - fixed)).sum((1, 2, 3)), occupancy


def _band_starts(
    occupancy: Float[Array, "B T U+1 2"],
    lengths: Int[Array, " B"],
    label_lengths: Int[Array, " B"],
    band: int,
) -> Int[Array, "B T"]:
    """Each frame's band holds as many paths as it can, and the bands join the grid's corners."""
    choices = occupancy.shape[2] - band + 1
    leaving = sum(occupancy[:, :, offset : offset + choices, 0] for offset in range(band))
    from_below = jnp.pad(occupancy[:, :, : choices - 1, 1], ((0, 0), (0, 0), (1, 0)))
    time, last = jnp.arange(occupancy.shape[1]), jnp.maximum(label_lengths + 1 - band, 0)[:, None]
    starts = jnp.where(time < lengths[:, None] - 1, (leaving - from_below).argmax(-1), last)
    steepest = (band - 1) * time
    starts = jax.lax.cummax(jnp.minimum(jnp.minimum(starts, last), steepest), 1)
    return jax.lax.cummax(starts - steepest, 1, reverse=True) + steepest
