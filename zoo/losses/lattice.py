"""The sum over the paths of a monotonic lattice, with its gradient, and the best path."""

import operator
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.runtime import on_cpu

NEVER = -1e30
"""The log of zero. It is finite, so that differences of it are not NaN."""
ACCELERATOR_UNROLL = 8
"""There, a turn of the loop costs more than a frame's arithmetic."""
Moves = tuple[tuple[int, int], ...]


@struct.dataclass
class Lattice:
    """States in a row, which a path passes through from frame to frame by K kinds of move."""

    arcs: Float[Array, "*T K B S"]
    """The log weight of entering each state by each move: at any frame, or at each one."""
    first: Float[Array, "B S"]
    """The log weight of being in each state at the first frame."""
    last: Float[Array, "B S"]
    spans: Moves | None = struct.field(pytree_node=False, default=None)
    """The frames (1 or more) and states that each move goes on by. By default, (1, k)."""
    sources: Int[Array, "K B S"] | None = None
    """Makes it any graph: the state that each arc leaves. At most K possible arcs leave one."""

    @property
    def moves(self) -> Moves:
        return self.spans or tuple((1, k) for k in range(self.arcs.shape[-3]))


class Path(NamedTuple):
    states: Int[Array, "T B"]
    """A row keeps its state through the frames that it jumps over, and past its length."""
    moves: Int[Array, "T B"]
    """The move that ends at each frame, or -1."""


@jax.custom_vjp
def log_total(
    scores: Float[Array, "T B S"], lengths: Int[Array, " B"], lattice: Lattice
) -> Float[Array, " B"]:
    """The log of the summed weight of all paths, or -inf if there are none.

    Its gradient is the occupancy: of each state for `scores`, and of each arc and each end
    for `lattice.arcs` and `lattice.last`.
    """
    return _total_and_forward(scores, lengths, lattice)[0]


def best_total(
    scores: Float[Array, "T B S"], lengths: Int[Array, " B"], lattice: Lattice
) -> Float[Array, " B"]:
    """The log weight of the heaviest path, or -inf if there is none."""
    return _total_and_forward(scores, lengths, lattice, summed=False)[0]


def best_path(
    scores: Float[Array, "T B S"], lengths: Int[Array, " B"], lattice: Lattice
) -> Int[Array, "T B"]:
    """The state at each frame of the heaviest path."""
    return trace_best(scores, lengths, lattice).states


def trace_best(scores: Float[Array, "T B S"], lengths: Int[Array, " B"], lattice: Lattice) -> Path:
    """The heaviest path, with its moves."""
    scores, lattice = jax.lax.stop_gradient((scores, lattice))
    kinds = jnp.arange(len(lattice.moves))
    frames_back, states_back = jnp.array(lattice.moves).T
    start = jnp.zeros_like(lengths)
    arriving, levels = _sweep(scores, lattice, lattice.first, start, 1, False)
    forward, heights = arriving + scores, levels.cumsum(0)
    arcs = jnp.asarray(lattice.arcs).reshape(-1, *lattice.arcs.shape[-3:])

    def one_row(
        forward: Array,
        heights: Array,
        arcs: Array,
        length: Array,
        last: Array,
        sources: Array | None,
    ) -> Path:
        def retreat(node: tuple[Array, Array], time: Array) -> tuple[tuple[Array, Array], Path]:
            frame, state = node
            before = time - frames_back
            source = state - states_back if sources is None else sources[:, state]
            ways = forward[before, source] + (heights[before] - heights[time - 1])
            ways += arcs[time % len(arcs), kinds, state]
            move = jnp.where((before >= 0) & (source >= 0), ways, -jnp.inf).argmax()
            ends = (frame == time) & (time > 0)
            earlier = frame - ends * frames_back[move], jnp.where(ends, source[move], state)
            return earlier, Path(state, jnp.where(ends, move, -1))

        end = length - 1, (forward[length - 1] + last).argmax()
        return jax.lax.scan(retreat, end, jnp.arange(len(forward)), reverse=True)[1]

    arcs = jnp.broadcast_to(arcs, (*arcs.shape[:2], *forward.shape[1:]))
    last = jnp.broadcast_to(lattice.last, forward.shape[1:])
    return jax.vmap(one_row, (1, 1, 2, 0, 0, 1), 1)(
        forward, heights, arcs, lengths, last, lattice.sources
    )


def first_frames(states: Int[Array, "T B"], wanted: Int[Array, " U"]) -> Int[Array, "B U"]:
    """When a path reaches, or passes, each of the wanted states."""
    return jax.vmap(jnp.searchsorted, (1, None))(states, wanted)


def only(allowed: Bool[Array, "..."]) -> Float[Array, "..."]:
    """The log weights that allow just these."""
    return jnp.where(allowed, 0, NEVER).astype(jnp.float32)


def _sweep(
    scores: Float[Array, "T B S"],
    lattice: Lattice,
    entry: Float[Array, "B S"],
    entry_frames: Int[Array, " B"],
    direction: int,
    summed: bool = True,
) -> tuple[Float[Array, "T B S"], Float[Array, "T B"]]:
    """The weight of all paths, or the best, into each state before its score, from either end.

    Each frame is lowered by a level, which keeps float32 exact enough on long inputs.
    """
    arcs, moves = lattice.arcs, lattice.moves

    def advance(recent: list[Array], frame: tuple) -> tuple[list[Array], tuple[Array, Array]]:
        time, frame_scores, frame_arcs = frame
        weights = arcs if frame_arcs is None else frame_arcs
        ways = [
            _moved(recent[frames - 1], lattice, kind, direction) + weights[kind]
            for kind, (frames, _) in enumerate(moves)
        ]
        best = jnp.max(jnp.stack(ways), 0)
        arriving = best + jnp.log(sum(jnp.exp(way - best) for way in ways)) if summed else best
        entering = (time == entry_frames)[:, None]
        live = [jnp.where(entering, entry, arriving)]
        live += [jnp.where(entering, NEVER, older) for older in recent[:-1]]
        level = jnp.stack(live).max((0, 2))
        arriving, *older = (jnp.maximum(x - level[:, None], NEVER) for x in live)
        return [arriving + frame_scores, *older], (arriving, level)

    frames = jnp.arange(len(scores)), scores, arcs if arcs.ndim == 4 else None
    recent = [jnp.asarray(entry, scores.dtype)] * max(frames for frames, _ in moves)
    unroll = 1 if on_cpu() else ACCELERATOR_UNROLL
    return jax.lax.scan(advance, recent, frames, reverse=direction < 0, unroll=unroll)[1]


def _moved(
    x: Float[Array, "*T B S"], lattice: Lattice, kind: int, direction: int = 1
) -> Float[Array, "*T B S"]:
    """For each state, the value at the far end of its arc of this kind."""
    if lattice.sources is None:
        return _shift(x, direction * lattice.moves[kind][1])
    return jnp.take_along_axis(x, jnp.broadcast_to(lattice.sources[kind], x.shape), -1, mode="clip")


def _reversed(lattice: Lattice) -> Lattice:
    """With the arcs that leave each state, in place of those that enter it."""
    if lattice.sources is None:
        pairs = zip(jnp.unstack(lattice.arcs, axis=-3), lattice.moves, strict=True)
        return replace(
            lattice, arcs=jnp.stack([_shift(x, -on, -later) for x, (later, on) in pairs], -3)
        )

    def one_row(arcs: Float[Array, "K S"], sources: Int[Array, "K S"]) -> tuple[Array, Array]:
        states = arcs.shape[1]
        left = jnp.where(arcs > NEVER / 2, sources, states).ravel()
        left, order = jax.lax.sort_key_val(left, jnp.arange(left.size))
        at = jnp.arange(left.size) - jnp.searchsorted(left, left), left
        weights = jnp.full_like(arcs, NEVER).at[at].set(arcs.ravel()[order], mode="drop")
        return weights, jnp.zeros_like(sources).at[at].set(order % states, mode="drop")

    arcs, targets = jax.vmap(one_row, 1, 1)(lattice.arcs, lattice.sources)
    return replace(lattice, arcs=arcs, sources=targets)


def _shift(x: Float[Array, "*T B S"], states: int, frames: int = 0) -> Float[Array, "*T B S"]:
    edges = [(frames, -frames, 0), (0, 0, 0), (states, -states, 0)]
    if abs(states) >= x.shape[-1] or (x.ndim == 3 and abs(frames) >= len(x)):
        return jnp.full_like(x, NEVER)
    return jax.lax.pad(x, jnp.array(NEVER, x.dtype), edges[-x.ndim :])


def _total_and_forward(
    scores: Float[Array, "T B S"], lengths: Int[Array, " B"], lattice: Lattice, summed: bool = True
) -> tuple[Float[Array, " B"], tuple]:
    within, start = jnp.arange(len(scores))[:, None] < lengths, jnp.zeros_like(lengths)
    scores = jnp.where(within[..., None], jnp.maximum(scores, NEVER), 0)
    arriving, levels = _sweep(scores, lattice, lattice.first, start, 1, summed)
    forward = arriving + scores
    final = jax.vmap(operator.getitem, (1, 0))(forward, lengths - 1) + lattice.last
    total = (jax.nn.logsumexp if summed else jnp.max)(final, -1) + jnp.sum(levels, 0, where=within)
    impossible = (total < NEVER / 2) | (lengths == 0)
    saved = scores, lengths, lattice, forward, levels, total, within & ~impossible
    return jnp.where(impossible, -jnp.inf, total), saved


def _occupancies(saved: tuple, cotangent: Float[Array, " B"]) -> tuple[Array, None, Lattice]:
    scores, lengths, lattice, forward, levels, total, counted = saved
    moves, entering = lattice.moves, jnp.unstack(lattice.arcs, axis=-3)
    backward, later = _sweep(scores, _reversed(lattice), lattice.last, lengths - 1, -1)
    before = levels.cumsum(0)[..., None]
    after = (jax.lax.cumsum(jnp.where(counted, later, 0), reverse=True) - total)[..., None]

    def scaled(shares: Float[Array, "T B S"]) -> Float[Array, "T B S"]:
        return jnp.where(counted[..., None], shares * cotangent[:, None], 0)

    def of_move(kind: int) -> Float[Array, "T B S"]:
        frames = moves[kind][0]
        local = (
            _shift(_moved(forward, lattice, kind), 0, frames) + entering[kind] + scores + backward
        )
        return scaled(jnp.exp(local + (_shift(before, 0, frames) + after)))

    if all(frames == 1 for frames, _ in moves):  # Every path is in some state at every frame.
        of_states = jax.nn.softmax(forward + backward)
    else:
        of_states = jnp.exp(forward + backward + (before + after))
    of_arcs = jnp.stack([of_move(kind) for kind in range(len(moves))], 1)
    of_states = scaled(of_states)
    of_last = jax.vmap(operator.getitem, (1, 0))(of_states, lengths - 1)
    if of_last.shape != lattice.last.shape:  # The rows share it.
        of_last = of_last.sum(0).reshape(lattice.last.shape)
    of_arcs = of_arcs if lattice.arcs.ndim == 4 else of_arcs.sum(0)
    return (
        of_states,
        None,
        replace(lattice, arcs=of_arcs, first=0 * lattice.first, last=of_last, sources=None),
    )


log_total.defvjp(lambda *inputs: _total_and_forward(*inputs), _occupancies)
