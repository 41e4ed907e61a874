"""RNN-T (Graves, 2012), RNA (Sak et al., 2017) and TDT (Xu et al., 2023): one grid, other moves.

Node (t, u) has heard t frames and written u labels. A path runs from (0, 0) to (T, U). Labels
that do not fit in their frames give an infinite loss and no gradient.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.losses.joint import Logits, node_scores
from zoo.losses.lattice import NEVER, Lattice, first_frames, log_total, only, trace_best
from zoo.padding import valid_frames


class Topology(NamedTuple):
    """The default is RNN-T's: a blank moves on by a frame, and a label stays."""

    durations: tuple[int, ...] = ()
    """TDT's: both move on by one of these, the blank by at least 1. A path ends with a blank."""
    one_per_frame: bool = False
    """RNA's: a label moves on by a frame too."""


def rnnt_loss(
    logits: Logits,
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int = -1,
    *,
    topology: Topology = Topology(),  # noqa: B008
    fast_emit: float = 0.0,
) -> Float[Array, " B"]:
    """The negative log probability of each row's labels. Given a `Joint`, it makes no logits.

    `fast_emit` (Yu et al., 2021) scales the gradient of writing a label by 1 + fast_emit.
    """
    scores = node_scores(logits, lengths, labels, label_lengths, blank, len(topology.durations))
    return grid_loss(scores, lengths, label_lengths, topology, fast_emit)


def rna_loss(
    logits: Logits,
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int = -1,
    *,
    fast_emit: float = 0.0,
) -> Float[Array, " B"]:
    """As `rnnt_loss`, with exactly one blank or label at each frame."""
    inputs = logits, lengths, labels, label_lengths, blank
    return rnnt_loss(*inputs, topology=Topology(one_per_frame=True), fast_emit=fast_emit)


def tdt_loss(
    logits: Logits,
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int = -1,
    *,
    durations: tuple[int, ...] = (0, 1, 2, 3, 4),
    fast_emit: float = 0.0,
) -> Float[Array, " B"]:
    """As `rnnt_loss`. The logits end with one for each duration; `blank` counts without them."""
    inputs = logits, lengths, labels, label_lengths, blank
    return rnnt_loss(*inputs, topology=Topology(tuple(durations)), fast_emit=fast_emit)


def transducer_best_path(
    logits: Logits,
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int = -1,
    *,
    topology: Topology = Topology(),  # noqa: B008
    blank_floors: Float[Array, "B U+1"] | None = None,
) -> Int[Array, "B U"]:
    """The frame at which the most probable alignment writes each label.

    `blank_floors` is as in `ctc_best_path`.
    """
    scores = node_scores(logits, lengths, labels, label_lengths, blank, len(topology.durations))
    if blank_floors is not None:
        scores = scores.at[..., 0].max(blank_floors[:, None])
    zeros, steps, lattice = _describe(scores, lengths, label_lengths, topology)
    path, places = trace_best(zeros, steps, lattice), jnp.arange(labels.shape[1])
    arrivals = jnp.minimum(first_frames(path.states, places + 1), len(zeros) - 1)
    moves = jnp.take_along_axis(path.moves.T, arrivals, 1)
    departures = arrivals - jnp.array(lattice.moves)[moves, 0]
    frames = departures - (0 if topology.one_per_frame else places)
    return jnp.where(places < label_lengths[:, None], frames, 0)


def transducer_occupancy(
    logits: Logits,
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int = -1,
    *,
    topology: Topology = Topology(),  # noqa: B008
) -> Float[Array, "B U T"]:
    """The probability, over all alignments, that each label is written at each frame."""
    scores = node_scores(logits, lengths, labels, label_lengths, blank, len(topology.durations))
    shares = jax.grad(lambda x: -grid_loss(x, lengths, label_lengths, topology).sum())(scores)
    return shares[:, :, :-1, 1].swapaxes(1, 2)


def grid_loss(
    scores: Float[Array, "B T U+1 2+D"],
    lengths: Int[Array, " B"],
    label_lengths: Int[Array, " B"],
    topology: Topology,
    fast_emit: float = 0.0,
) -> Float[Array, " B"]:
    """The loss, given what `node_scores` returns."""
    if fast_emit:
        of_label = jnp.arange(scores.shape[-1]) == 1
        scores += fast_emit * of_label * (scores - jax.lax.stop_gradient(scores))
    return -log_total(*_describe(scores, lengths, label_lengths, topology))


def _describe(
    scores: Float[Array, "B T U+1 2+D"],
    lengths: Int[Array, " B"],
    label_lengths: Int[Array, " B"],
    topology: Topology,
) -> tuple[Float[Array, "N B U+1"], Int[Array, " B"], Lattice]:
    """Where a label may stay at its frame, the lattice's frames are the grid's diagonals, t + u."""
    _, frames, states, _ = scores.shape
    slant = int(not topology.one_per_frame)
    heard = valid_frames(lengths, frames)[:, :, None, None]
    blank, label, *of_durations = jnp.unstack(jnp.where(heard, scores, NEVER), axis=-1)
    leaving = {(1, 0): blank, (1, 1): label}
    if topology.durations:
        timed = list(zip(topology.durations, of_durations, strict=True))
        leaving = {(duration, 0): blank + x for duration, x in timed if duration}
        for duration, x in timed:
            inside = valid_frames(lengths - duration, frames)[..., None]
            leaving[duration + 1, 1] = jnp.where(inside, label + x, NEVER)
    steps, margin = frames + 1 + slant * (states - 1), max(leaving)[0]

    # Rows of N + 1, read as rows of N, shift row u by u.
    arcs = jnp.stack(list(leaving.values())).swapaxes(2, 3)
    edges = (0, 0), (0, 0), (0, 0), (margin, steps + slant - frames)
    flat = jnp.pad(arcs, edges, constant_values=NEVER).reshape(*arcs.shape[:2], -1)
    arcs = flat[..., : states * (margin + steps)].reshape(*arcs.shape[:3], -1).transpose(0, 3, 1, 2)
    arcs = jnp.pad(arcs, ((0, 0), (0, 0), (0, 0), (1, 0)), constant_values=NEVER)
    entering = [
        arcs[kind, margin - later : margin - later + steps, :, 1 - on : 1 - on + states]
        for kind, (later, on) in enumerate(leaving)
    ]
    state, count = jnp.arange(states), label_lengths[:, None]
    last = only(state == count)
    first = jnp.broadcast_to(only(state == 0), last.shape)
    arcs = jnp.where(state <= count, jnp.stack(entering, 1), NEVER)
    lattice = Lattice(arcs, first, last, tuple(leaving))
    return jnp.zeros_like(entering[0]), lengths + 1 + slant * label_lengths, lattice
