"""The sum over the paths of a monotonic lattice, with its gradient, and the best path."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

NEVER = -1e30
"""The log of zero. It is finite, so that differences of it are not NaN."""


class Lattice(NamedTuple):
    """States in a row. At each frame a path stays where it is or moves up to K - 1 states on."""

    arcs: Float[Array, "K B S"]
    """The log weight of entering each state from `k` states back."""
    first: Float[Array, "B S"]
    """The log weight of being in each state at the first frame."""
    last: Float[Array, "B S"]


@jax.custom_vjp
def log_total(
    scores: Float[Array, "T B S"], lengths: Int[Array, " B"], lattice: Lattice
) -> Float[Array, " B"]:
    """The log of the summed weight of all paths, or -inf if there are none.

    Its gradient for `scores` is each state's occupancy. The lattice's own weights are constants.
    """
    return _total_and_forward(scores, lengths, lattice)[0]


def best_path(
    scores: Float[Array, "T B S"], lengths: Int[Array, " B"], lattice: Lattice
) -> Int[Array, "T B"]:
    """The state at each frame of the heaviest path. Past its length, a row keeps its last state."""
    rows, back = jnp.arange(len(lengths)), jnp.arange(len(lattice.arcs))[:, None]
    start = jnp.zeros_like(lengths)
    forward = scores + _sweep(scores, lattice.arcs, lattice.first, start, 1, summed=False)[0]

    def retreat(state: Array, frame: tuple[Array, Array]) -> tuple[Array, Array]:
        time, weights = frame
        ways = jnp.where(back <= state, weights[rows, state - back], 2 * NEVER)
        state -= jnp.where(time < lengths - 1, (ways + lattice.arcs[:, rows, state]).argmax(0), 0)
        return state, state

    last = (forward[lengths - 1, rows] + lattice.last).argmax(-1)
    return jax.lax.scan(retreat, last, (jnp.arange(len(scores)), forward), reverse=True)[1]


def _sweep(
    scores: Float[Array, "T B S"],
    arcs: Float[Array, "K B S"],
    entry: Float[Array, "B S"],
    entry_frames: Int[Array, " B"],
    direction: int,
    summed: bool = True,
) -> tuple[Float[Array, "T B S"], Float[Array, "T B"]]:
    """The weight of all paths, or the best, into each state before its score, from either end.

    Each frame is shifted to a maximum of 0, which keeps float32 exact enough on long inputs.
    """

    def advance(previous: Array, frame: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        time, frame_scores = frame
        ways = [_shift(previous, direction * k) + arcs[k] for k in range(len(arcs))]
        best = jnp.max(jnp.stack(ways), 0)
        arriving = best + jnp.log(sum(jnp.exp(way - best) for way in ways)) if summed else best
        arriving = jnp.where((time == entry_frames)[:, None], entry, arriving)
        level = arriving.max(-1, keepdims=True)
        arriving = jnp.maximum(arriving - level, NEVER)
        return arriving + frame_scores, (arriving, level[:, 0])

    frames = jnp.arange(len(scores)), scores
    return jax.lax.scan(advance, entry, frames, reverse=direction < 0)[1]


def _shift(x: Float[Array, "B S"], by: int) -> Float[Array, "B S"]:
    return jax.lax.pad(x, jnp.float32(NEVER), [(0, 0, 0), (by, -by, 0)])


def _total_and_forward(
    scores: Float[Array, "T B S"], lengths: Int[Array, " B"], lattice: Lattice
) -> tuple[Float[Array, " B"], tuple]:
    within = jnp.arange(len(scores))[:, None] < lengths
    scores = jnp.where(within[..., None], jnp.maximum(scores, NEVER), 0)
    arriving, levels = _sweep(scores, lattice.arcs, lattice.first, jnp.zeros_like(lengths), 1)
    forward = arriving + scores
    final = forward[lengths - 1, jnp.arange(len(lengths))] + lattice.last
    total = jax.nn.logsumexp(final, -1) + jnp.sum(levels, 0, where=within)
    impossible = (total < NEVER / 2) | (lengths == 0)
    saved = scores, lengths, lattice, forward, within & ~impossible
    return jnp.where(impossible, -jnp.inf, total), saved


def _occupancies(saved: tuple, cotangent: Float[Array, " B"]) -> tuple[Array, None, None]:
    scores, lengths, lattice, forward, counted = saved
    leaving = jnp.stack([_shift(arcs, -k) for k, arcs in enumerate(lattice.arcs)])
    backward, _ = _sweep(scores, leaving, lattice.last, lengths - 1, -1)
    occupancy = jax.nn.softmax(forward + backward)
    return jnp.where(counted[..., None], occupancy * cotangent[:, None], 0), None, None


log_total.defvjp(_total_and_forward, _occupancies)
