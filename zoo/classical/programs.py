"""What a classical model runs on the devices, for a batch."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.classical.decoding import Network, Weights, viterbi_search
from zoo.classical.graphs import UNKNOWN, Graph, transitions_of
from zoo.classical.heads import own_means
from zoo.losses.lattice import best_path, best_total
from zoo.models import SpeechModel, Variables
from zoo.padding import each_row

UNKNOWN_LOOP = 0.9


class Frames(NamedTuple):
    values: Float[Array, "B T F"]
    lengths: Int[Array, " B"]


def observe(
    model: SpeechModel,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
) -> Frames:
    bound: Any = model.bind(variables)
    (states, frames), parts = bound.hear(samples, lengths), bound.head.subframes
    counts = jnp.minimum(frames * parts, -(-lengths // (model.frame_samples // parts)))
    return Frames(bound.head.observe(states), counts)


def score(
    model: SpeechModel,
    variables: Variables,
    frames: Frames,
    means: Float[Array, "B F"],
    is_known: Bool[Array, " B"],
) -> Frames:
    """An HMM's log likelihoods. A row whose speaker is not known takes its own mean."""
    head: Any = model.bind(variables).head
    if not head.by_speaker:
        return frames._replace(values=head.scores(frames.values))
    means = jnp.where(is_known[:, None], means, own_means(*frames))
    return frames._replace(values=head.scores(frames.values - means[:, None]))


def search(
    beam_size: int, shared: tuple[Network, Weights], scores: Frames
) -> tuple[Int[Array, "B U"], Int[Array, " B"], Float[Array, " B"]]:
    steps = scores.lengths.max()
    return jax.vmap(lambda x, length: viterbi_search(*shared, x, length, beam_size, steps))(*scores)


class Placed(NamedTuple):
    path: Int[Array, "B T"]
    """Through the graph's states."""
    fits: Bool[Array, " B"]
    certainty: Float[Array, "B T"]
    """Each frame's posterior for the phone that the path is in."""


def place(model: SpeechModel, variables: Variables, scores: Frames, graph: Graph) -> Placed:
    """The best path. A word with no pronunciation scores as all states do on average."""
    head: Any = model.bind(variables).head
    tying, total = (
        jnp.round(head.tying).astype(int),
        jax.nn.logsumexp(scores.values, -1, keepdims=True),
    )
    states = jnp.where(graph.contexts == UNKNOWN, head.states, tying.ravel()[graph.contexts])
    values = jnp.concatenate(
        [scores.values - total, jnp.full_like(total, -jnp.log(head.states))], -1
    )
    own = jnp.take_along_axis(values, states[:, None], 2).swapaxes(0, 1)
    inputs = (
        own,
        scores.lengths,
        graph.lattice(transitions_of(jnp.append(head.loops, UNKNOWN_LOOP))[states]),
    )
    path = best_path(*inputs).T
    phones = jnp.broadcast_to(jnp.arange(head.phones)[:, None, None], tying.shape)
    phone_of = jnp.full(head.states + 1, -1).at[tying].set(phones)
    is_own = phone_of == phone_of[each_row(states, path)][..., None]
    return Placed(
        path, jnp.isfinite(best_total(*inputs)), jnp.sum(jnp.exp(values), -1, where=is_own)
    )
