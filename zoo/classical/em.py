"""Baum-Welch and Viterbi training of a GMM-HMM.

The log likelihood is linear, along each path, in the mixtures' coefficients and in the log
transition probabilities. So its gradient with respect to them is the expected statistics.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.classical.graphs import Graph, transitions_of
from zoo.classical.mixtures import Mixtures, log_densities, powers
from zoo.losses.lattice import best_path, best_total, log_total
from zoo.padding import each_row, valid_frames
from zoo.runtime import Tensor

LOOPS = 0.01, 0.99
"""The least and the most probability of staying in a state."""


class Parameters(NamedTuple):
    mixtures: Mixtures
    loops: Float[Tensor, " P"]
    """Each state's probability of staying."""


class Statistics(NamedTuple):
    """Those of two batches add up."""

    likelihood: Float[Tensor, ""]
    """The sum of the clips' logs."""
    unaligned: Int[Tensor, ""]
    """The clips with too few frames for their text, which count for nothing."""
    moments: Float[Tensor, "P M 2F+1"]
    transitions: Float[Tensor, "P 2"]
    """How often each state stayed, and left."""


def expectations(
    parameters: Parameters,
    frames: Float[Array, "B T F"],
    lengths: Int[Array, " B"],
    graph: Graph,
    states: Int[Array, "B S"],
    viterbi: bool = False,
) -> Statistics:
    """Over all paths, or the best. `states` are the model's own for those of the graph."""

    def over_all(coefficients: Array, transitions: Array) -> tuple[Array, Array]:
        scores = jax.vmap(log_densities, out_axes=1)(coefficients[states], frames)
        totals = log_total(scores, lengths, graph.lattice(transitions[states]))
        return jnp.where(jnp.isfinite(totals), totals, 0).sum(), totals

    def along_best(coefficients: Array, transitions: Array) -> tuple[Array, Array]:
        scores = jax.vmap(log_densities, out_axes=1)(coefficients[states], frames)
        inputs = jax.lax.stop_gradient((scores, lengths, graph.lattice(transitions[states])))
        path, totals = best_path(*inputs).T, best_total(*inputs)
        own = each_row(states, path)
        heard = jax.nn.logsumexp(jnp.sum(coefficients[own] * powers(frames)[:, :, None], -1), -1)
        stays = (jnp.roll(path, -1, 1) == path) & valid_frames(lengths - 1, path.shape[1])
        counted = valid_frames(lengths, path.shape[1]) & jnp.isfinite(totals)[:, None]
        return jnp.sum(heard + transitions[own, 1 - stays], where=counted), totals

    natural = parameters.mixtures.coefficients(), transitions_of(parameters.loops)
    sums, totals = jax.grad(along_best if viterbi else over_all, (0, 1), has_aux=True)(*natural)
    fits = jnp.isfinite(totals)
    return Statistics(jnp.sum(totals, where=fits), jnp.sum(~fits & (lengths > 0)), *sums)


def maximized(
    old: Parameters, statistics: Statistics, floor: Float[np.ndarray, " F"]
) -> Parameters:
    """`floor` is the least variance. A state that no frame came to stays as it was."""
    stays, visits = statistics.transitions[:, 0], statistics.transitions.sum(1)
    loops = np.where(visits > 0, np.clip(stays / np.maximum(visits, 1e-30), *LOOPS), old.loops)
    return Parameters(old.mixtures.reestimated(statistics.moments, floor), loops)
