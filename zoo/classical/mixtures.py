"""Gaussian mixtures with diagonal covariances, one for each HMM state.

P counts the states, M the components of each, and F the features.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from zoo.losses.lattice import NEVER
from zoo.runtime import Tensor

NUDGE = 0.2
"""How many standard deviations the halves of a split component move apart, each."""
LEAST_FRAMES = 3.0
"""A component that has fewer keeps its mean and variance."""


class Mixtures(NamedTuple):
    weights: Float[Tensor, "P M"]
    """A component of weight 0 is unused."""
    means: Float[Tensor, "P M F"]
    variances: Float[Tensor, "P M F"]

    def coefficients(self) -> Float[Array, "P M 2F+1"]:
        """Each weighted log density is linear in 1, x and x squared."""
        weights, means, variances = map(jnp.asarray, self)
        spread = jnp.sum(jnp.log(2 * np.pi * variances) + means**2 / variances, -1)
        constant = jnp.maximum(jnp.log(weights), NEVER) - spread / 2
        return jnp.concatenate([constant[..., None], means / variances, -0.5 / variances], -1)

    def reestimated(
        self, moments: Float[np.ndarray, "P M 2F+1"], floor: Float[np.ndarray, " F"]
    ) -> "Mixtures":
        """From each component's sums of 1, x and x squared."""
        counts, totals = moments[..., :1], moments[..., 0].sum(1, keepdims=True)
        means, squares = np.split(moments[..., 1:] / np.maximum(counts, 1e-30), 2, -1)
        is_seen = counts >= LEAST_FRAMES
        return Mixtures(
            np.where(totals > 0, counts[..., 0] / np.maximum(totals, 1e-30), self.weights),
            np.where(is_seen, means, self.means),
            np.where(is_seen, np.maximum(squares - means**2, floor), self.variances),
        )

    def split(self, wanted: Float[np.ndarray, " P"]) -> "Mixtures":
        """Halves each state's heaviest components, until it has as many as are wanted."""
        width = max(int(wanted.max()), self.weights.shape[1])
        (weights, means, variances), random = self.widened(width), np.random.RandomState(width)
        while len(rows := np.flatnonzero((weights > 0).sum(1) < wanted.astype(int))):
            old, new = (rows, weights[rows].argmax(1)), (rows, weights[rows].argmin(1))
            # Along one direction, the halves of two halves would meet again.
            step = NUDGE * np.sqrt(variances[old]) * random.choice([-1, 1], means.shape[2])
            weights[old] = weights[new] = weights[old] / 2
            means[old], means[new] = means[old] - step, means[old] + step
            variances[new] = variances[old]
        return Mixtures(weights, means, variances)

    def widened(self, width: int) -> "Mixtures":
        """A copy with room for this many components."""
        room = (0, 0), (0, width - self.weights.shape[1])
        rest = (np.pad(x, (*room, (0, 0)), "edge") for x in self[1:])
        return Mixtures(np.pad(self.weights, room), *rest)

    def trimmed(self) -> "Mixtures":
        width = np.flatnonzero(self.weights.any(0)).max() + 1
        return Mixtures(*(x[:, :width] for x in self))


def powers(x: Float[Array, "*T F"]) -> Float[Array, "*T 2F+1"]:
    return jnp.concatenate([jnp.ones_like(x[..., :1]), x, x**2], -1)


def log_densities(
    coefficients: Float[Array, "S M 2F+1"], x: Float[Array, "T F"]
) -> Float[Array, "T S"]:
    """One matrix product gives every component of every state."""
    _, width, size = coefficients.shape
    flat = jnp.dot(powers(x), coefficients.swapaxes(0, 1).reshape(-1, size).T, precision="highest")
    parts = jnp.split(flat, width, 1)
    if width == 1:
        return flat
    best = jax.lax.stop_gradient(functools.reduce(jnp.maximum, parts))
    return best + jnp.log(sum(jnp.exp(part - best) for part in parts))
