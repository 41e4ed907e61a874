"""Viterbi search through a graph of HMMs, a lexicon and an n-gram model.

Each pronunciation is a row of states that ends in an optional silence, and all of them move on in
one array operation. The beam keeps the best word ends of each frame. From those alone the n-gram
leads into every word. A state holds one history, so the search is exact up to bigrams.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.classical.graphs import EDGE_SILENCE, STATES, Forms, contexts_of, transitions_of
from zoo.lm.tables import Ngrams
from zoo.runtime import Tensor


class Network(NamedTuple):
    """C rows of states, end to end. Row 0 is the silence before the first word."""

    states: Int[Tensor, " S"]
    """The model's own for each."""
    transitions: Float[Tensor, "S 2"]
    entering: Float[Tensor, " S"]
    """The log probability of a silence, at the first state of each."""
    starts: Int[Tensor, " C"]
    ends: Int[Tensor, "C 2"]
    """The last state of the word, and of its silence."""
    leaving: Float[Tensor, "C 2"]
    priors: Float[Tensor, " C"]
    """Of each pronunciation, given its word."""
    tokens: Int[Tensor, " C"]
    words: Int[Tensor, " C"]
    """Their numbers in the n-gram model."""
    ngrams: Ngrams | None

    @classmethod
    def of(
        cls,
        vocabulary: Sequence[tuple[int, int, Forms]],
        tying: Int[np.ndarray, "N N N 3"],
        loops: Float[np.ndarray, " P"],
        silence: float,
        ngrams: Ngrams | None,
    ) -> "Network":
        """The vocabulary has each word's token, number and pronunciations."""
        pause, phones = contexts_of([0], len(tying)), len(tying)
        rows = [(pause, 0.0, -1, 1)] + [
            (contexts_of(form, phones) + pause, -math.log(len(forms)), token, number)
            for token, number, forms in vocabulary
            for form in forms
        ]
        contexts, priors, tokens, words = zip(*rows, strict=True)
        states, sizes = tying.ravel()[np.concatenate(contexts)], np.array(list(map(len, contexts)))
        last, entering = sizes.cumsum() - 1, np.zeros(len(states), np.float32)
        entering[last[1:] - STATES + 1] = math.log(silence)
        leaving = np.tile(np.log([1 - silence, 1], dtype=np.float32), (len(rows), 1))
        leaving[0, 0] = -np.inf
        transitions, ends = (
            np.asarray(transitions_of(loops))[states],
            np.stack([np.maximum(last - STATES, 0), last], 1),
        )
        chances = np.array(priors, np.float32) - (
            math.log(len(vocabulary)) if ngrams is None else 0
        )
        return cls(
            states,
            transitions,
            entering,
            last + 1 - sizes,
            ends,
            leaving,
            chances,
            np.array(tokens),
            np.array(words),
            ngrams,
        )

    def step(
        self, history: Int[Array, "*B"], words: Int[Array, "*B"]
    ) -> tuple[Float[Array, "*B"], Int[Array, "*B"]]:
        history, words = jnp.broadcast_arrays(history, words)
        return (
            (jnp.zeros(words.shape), history)
            if self.ngrams is None
            else self.ngrams.step(history, words)
        )


class Weights(NamedTuple):
    acoustic_scale: Float[Tensor, ""]
    lm_weight: Float[Tensor, ""]
    length_bonus: Float[Tensor, ""]


class _Ends(NamedTuple):
    """The beam after each frame. Its first row comes before any."""

    scores: Float[Array, "T+1 K"]
    histories: Int[Array, "T+1 K"]
    tokens: Int[Array, "T+1 K"]
    origins: Int[Array, "T+1 K"]
    """The end that each came from, as an index into these arrays when they are flat."""


def viterbi_search(
    network: Network,
    weights: Weights,
    scores: Float[Array, "T P"],
    length: Int[Array, ""],
    beam_size: int,
    steps: Int[Array, ""] | None = None,
) -> tuple[Int[Array, " U"], Int[Array, ""], Float[Array, ""]]:
    """One clip's best tokens, last first; their count; and their score, or -inf if none fit.

    `steps` is how many frames to run, if more than `length`, as in a batch.
    """
    net, (scale, lm_weight, bonus), size = network, weights, min(beam_size, len(network.starts))
    stay, leave = scale * net.transitions.T
    moving, closing = jnp.roll(leave, 1) + net.entering, leave[net.ends] + net.leaving

    def advance(time: Array, loop: tuple[Array, Array, _Ends]) -> tuple[Array, Array, _Ends]:
        totals, origins, ends = loop
        ways = (
            ends.scores[time, :, None]
            + lm_weight * net.step(ends.histories[time, :, None], net.words)[0]
        )
        opening = jnp.where(time == 0, math.log(EDGE_SILENCE), -jnp.inf)
        entry = (ways.max(0) + bonus + net.priors).at[0].set(opening)
        moved = (jnp.roll(totals, 1) + moving).at[net.starts].set(entry, unique_indices=True)
        sources = (
            jnp.roll(origins, 1)
            .at[net.starts]
            .set(time * size + ways.argmax(0), unique_indices=True)
        )
        origins = jnp.where(moved > totals + stay, sources, origins)
        totals = jnp.maximum(moved, totals + stay) + scale * scores[time][net.states]

        closed = totals[net.ends] + closing
        best, rows = jax.lax.top_k(closed.max(1), size)
        came = origins[net.ends[rows, closed[rows].argmax(1)]]
        before = ends.histories.ravel()[came]
        after = jnp.where(rows == 0, before, net.step(before, net.words[rows])[1])
        new = _Ends(best, after, net.tokens[rows], came)
        return totals, origins, jax.tree.map(lambda all, x: all.at[time + 1].set(x), ends, new)

    zeros = jnp.zeros((len(scores) + 1, size), int)
    begin, end = (0, 0) if net.ngrams is None else (net.ngrams.begin, net.ngrams.end)
    first = jnp.full(zeros.shape, -jnp.inf).at[0, 0].set(math.log(1 - EDGE_SILENCE))
    loop = (
        jnp.full(len(stay), -jnp.inf),
        jnp.zeros(len(stay), int),
        _Ends(first, zeros + begin, zeros - 1, zeros),
    )
    ends = jax.lax.fori_loop(0, length if steps is None else steps, advance, loop)[2]
    final = ends.scores[length] + lm_weight * net.step(ends.histories[length], jnp.asarray(end))[0]

    def retreat(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        place, found, count = loop
        token = ends.tokens.ravel()[place]
        return ends.origins.ravel()[place], found.at[count].set(token), count + (token >= 0)

    last = jnp.where(final.max() > -jnp.inf, length * size + final.argmax(), 0)
    empty = last, jnp.zeros(len(scores) // STATES + 1, int), jnp.int32(0)
    _, found, count = jax.lax.while_loop(lambda loop: loop[0] >= size, retreat, empty)
    return found, count, final.max()
