"""A transducer's joint network, run tile by tile so that [B, T, U, V] is never held.

Tiles of padding are passed over, and so are, in the backward pass, those that no path visits.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec
from jaxtyping import Bool, Float, Int

from zoo.losses.softmax import log_softmax_at
from zoo.nn.layers import precision_of
from zoo.padding import zero_padding
from zoo.runtime import ROWS, on_cpu, per_device, tracing

TILE_FRAMES, TILE_LABELS = 32, 16
CPU_LOGITS, ACCELERATOR_LOGITS = 1 << 19, 1 << 26
"""How many are made at once: what stays in a CPU's cache, and what fills an accelerator."""
NEGLIGIBLE = 1e-9
"""A node with this share of the largest gradient in its row is lost in float32's rounding."""


class Joint(NamedTuple):
    """Stands for the logits `relu(frames[b, t] + predicted[b, u]) @ kernel + bias`."""

    frames: Float[Array, "B T J"]
    predicted: Float[Array, "B U+1 J"]
    kernel: Float[Array, "J V"]
    bias: Float[Array, " V"]

    def logits(
        self, frames: Float[Array, "*#N J"], predicted: Float[Array, "*#N J"]
    ) -> Float[Array, "*N V"]:
        hidden = jax.nn.relu(frames + predicted)
        logits = jnp.dot(
            hidden.reshape(-1, hidden.shape[-1]),
            self.kernel.astype(hidden.dtype),
            precision=precision_of(hidden),
            preferred_element_type=jnp.float32,
        )
        return (logits + self.bias).reshape(*hidden.shape[:-1], -1)


Logits = Float[Array, "B T U+1 V"] | Joint


def node_scores(
    logits: Logits,
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U"],
    label_lengths: Int[Array, " B"],
    blank: int,
    durations: int = 0,
) -> Float[Array, "B T U+1 2+D"]:
    """At each node, the log probabilities of the blank, the next label, and each duration."""
    labels = next_labels(labels, label_lengths)
    if isinstance(logits, Joint) and tracing().plain:
        logits = logits.logits(logits.frames[:, :, None], logits.predicted[:, None])
    if not isinstance(logits, Joint):
        return read_logits(logits, labels[:, None], blank, durations)
    joint = Joint(ROWS, ROWS, PartitionSpec(), PartitionSpec())  # type: ignore[arg-type]
    run = per_device(functools.partial(_by_tiles, blank, durations), (joint, ROWS, ROWS, ROWS))
    return run(logits, lengths, labels, label_lengths)


def next_labels(labels: Int[Array, "B U"], label_lengths: Int[Array, " B"]) -> Int[Array, "B U+1"]:
    """The label that follows each prefix, and 0 where none does."""
    return jnp.pad(zero_padding(labels, label_lengths), ((0, 0), (0, 1)))


def read_logits(
    logits: Float[Array, "*N V"], labels: Int[Array, "*#N"], blank: int, durations: int = 0
) -> Float[Array, "*N 2+D"]:
    """The last `durations` logits have a softmax of their own."""
    symbols = logits.shape[-1] - durations
    wanted = jnp.stack([jnp.full_like(labels, blank % symbols), labels], -1)
    scores = log_softmax_at(logits[..., :symbols], wanted)
    if not durations:
        return scores
    of_durations = jax.nn.log_softmax(logits[..., symbols:].astype(jnp.float32))
    return jnp.concatenate([scores, of_durations], -1)


def _by_tiles(
    blank: int,
    durations: int,
    joint: Joint,
    lengths: Int[Array, " B"],
    labels: Int[Array, "B U+1"],
    label_lengths: Int[Array, " B"],
) -> Float[Array, "B T U+1 2+D"]:
    frames = _cut(joint.frames, TILE_FRAMES)
    predicted, labels = _cut(joint.predicted, TILE_LABELS), _cut(labels, TILE_LABELS)
    (rows, across, width, _), (_, down, height) = frames.shape, labels.shape
    heard = width * jnp.arange(across) < lengths[:, None]
    written = height * jnp.arange(down) <= label_lengths[:, None]
    tiled = joint._replace(frames=frames, predicted=predicted)
    scores = _tile_scores(blank, durations, tiled, labels, heard[:, :, None] & written[:, None])
    whole = scores.swapaxes(2, 3).reshape(rows, across * width, down * height, -1)
    return whole[:, : joint.frames.shape[1], : joint.predicted.shape[1]]


def _cut(x: Array, most: int) -> Array:
    """Splits the second axis into the fewest equal parts of at most this size."""
    parts = -(-x.shape[1] // most)
    x = jnp.pad(x, [(0, 0), (0, -x.shape[1] % parts), *[(0, 0)] * (x.ndim - 2)])
    return x.reshape(len(x), parts, -1, *x.shape[2:])


def _for_tiles(
    wanted: Bool[Array, "B I K"], joint: Joint, visit: Callable[..., Any], result: Any
) -> Any:
    """Folds `visit(result, tiles, their joint)` over groups of the wanted tiles."""
    logits = joint.frames.shape[2] * joint.predicted.shape[2] * len(joint.bias)
    group = min(max((CPU_LOGITS if on_cpu() else ACCELERATOR_LOGITS) // logits, 1), wanted.size)
    # What fills the last group is in a row past the batch, so that writing it does nothing.
    spare = len(wanted), 0, 0
    listed = jnp.stack(jnp.nonzero(wanted, size=wanted.size + group, fill_value=spare))

    def one_group(number: Array, result: Any) -> Any:
        row, across, down = tiles = tuple(
            jax.lax.dynamic_slice_in_dim(listed, number * group, group, 1)
        )
        frames, predicted = joint.frames[row, across], joint.predicted[row, down]
        return visit(result, tiles, joint._replace(frames=frames, predicted=predicted))

    return jax.lax.fori_loop(0, -(-wanted.sum() // group), one_group, result)


def _score_group(
    blank: int, durations: int, labels: Int[Array, "G L"], joint: Joint
) -> Float[Array, "G F L 2+D"]:
    logits = joint.logits(joint.frames[:, :, None], joint.predicted[:, None])
    return read_logits(logits, labels[:, None], blank, durations)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _tile_scores(
    blank: int,
    durations: int,
    joint: Joint,
    labels: Int[Array, "B K L"],
    wanted: Bool[Array, "B I K"],
) -> Float[Array, "B I K F L 2+D"]:
    def visit(scores: Array, tiles: tuple[Array, ...], part: Joint) -> Array:
        found = _score_group(blank, durations, labels[tiles[0], tiles[2]], part)
        return scores.at[tiles].set(found, mode="drop")

    shape = (*wanted.shape, joint.frames.shape[2], labels.shape[2], 2 + durations)
    return _for_tiles(wanted, joint, visit, jnp.zeros(shape, jnp.float32))


def _tile_gradients(
    blank: int, durations: int, saved: tuple, cotangent: Float[Array, "B I K F L 2+D"]
) -> tuple[Joint, None, None]:
    joint, labels, wanted = saved
    largest = jnp.abs(cotangent).max((3, 4, 5))
    floor = NEGLIGIBLE * largest.max((1, 2), keepdims=True)
    # Denormal numbers would slow a CPU's matrix products many times.
    cotangent = jnp.where(jnp.abs(cotangent) < floor[..., None, None, None], 0, cotangent)

    def visit(total: Joint, tiles: tuple[Array, ...], part: Joint) -> Joint:
        row, across, down = tiles
        scores = functools.partial(_score_group, blank, durations, labels[row, down])
        (found,) = jax.vjp(scores, part)[1](cotangent.at[tiles].get(mode="fill", fill_value=0))
        return Joint(
            total.frames.at[row, across].add(found.frames, mode="drop"),
            total.predicted.at[row, down].add(found.predicted, mode="drop"),
            total.kernel + found.kernel,
            total.bias + found.bias,
        )

    zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, jnp.float32), joint)
    total = _for_tiles(wanted & ~(largest <= floor), joint, visit, zeros)
    return jax.tree.map(lambda x, like: x.astype(like.dtype), total, joint), None, None


_tile_scores.defvjp(lambda *inputs: (_tile_scores(*inputs), inputs[2:]), _tile_gradients)
