"""Search that adds one token to every hypothesis at each step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from zoo.search.hypotheses import Hypotheses
from zoo.search.scorers import Scorer


class Sampling(NamedTuple):
    """Every row meets the same noise, so that its result does not depend on its batch."""

    temperature: Float[Array, ""]
    key: Key[Array, ""]


class _Loop(NamedTuple):
    position: Int[Array, ""]
    latest: Int[Array, " BK"]
    ended: Bool[Array, " BK"]
    found: Hypotheses
    states: tuple[Any, ...]


def greedy_search(
    scorers: Sequence[Scorer], first: Int[Array, " B"], end: int, capacity: int
) -> Hypotheses:
    """Follows the highest summed score: a beam of one."""
    return beam_search(scorers, first, end, capacity, 1)[0]


def beam_search(
    scorers: Sequence[Scorer],
    first: Int[Array, " B"],
    end: int,
    capacity: int,
    beam_size: int,
    sampling: Sampling | None = None,
    wanted: Bool[Array, " B"] | None = None,
) -> tuple[Hypotheses, tuple[Any, ...]]:
    """Keeps the best `beam_size` hypotheses from `first` until `end`, or for `capacity` tokens.

    Returns that many rows for each input, best first, and the scorers' last states for those rows.
    Rows that are not `wanted`, by default those that start with `end`, stay empty. Sampling needs a
    beam of one.
    """
    rows, idle = len(first) * beam_size, first == end if wanted is None else ~wanted

    def advance(loop: _Loop) -> _Loop:
        steps = [s.step(state, loop.latest) for s, state in zip(scorers, loop.states, strict=True)]
        scores, states = zip(*steps, strict=True)
        total, found = sum(scores[1:], start=scores[0]), loop.found
        only_end = jnp.where(jnp.arange(total.shape[1]) == end, 0, -jnp.inf)
        total = jnp.where(loop.ended[:, None], only_end, total)
        if beam_size == 1:
            parents, latest = jnp.arange(rows), _choose(total, sampling, loop.position)
        else:
            extended = (found.scores[:, None] + total).reshape(len(first), -1)
            beams, latest = jnp.divmod(
                jax.lax.top_k(extended, beam_size)[1].ravel(), total.shape[1]
            )
            parents = jnp.arange(rows) // beam_size * beam_size + beams
            found, states = jax.tree.map(lambda x: x[parents], (found, states))
        score = total[parents, latest]
        latest = jnp.where(jnp.isneginf(found.scores + score), end, latest)
        found = Hypotheses(
            found.tokens.at[:, loop.position].set(latest),
            found.lengths + (latest != end),
            found.scores + score,
            found.token_scores.at[:, loop.position].set(score),
        )
        return _Loop(loop.position + 1, latest, latest == end, found, states)

    empty = Hypotheses(
        jnp.full((rows, capacity), end, int),
        jnp.zeros(rows, int),
        jnp.where(jnp.arange(rows) % beam_size == 0, 0, -jnp.inf).astype(float),
        jnp.zeros((rows, capacity)),
    )
    states = tuple(scorer.start(rows, capacity) for scorer in scorers)
    loop = jax.lax.while_loop(
        lambda loop: (loop.position < capacity) & ~loop.ended.all(),
        advance,
        _Loop(jnp.int32(0), first.repeat(beam_size), idle.repeat(beam_size), empty, states),
    )
    return loop.found, loop.states


def best_per_token(
    scores: Float[Array, " BK"], lengths: Int[Array, " BK"], beam_size: int
) -> Int[Array, " B"]:
    """The best row of each beam. By its whole score, the shortest would nearly always win."""
    ranks = (scores / (lengths + 1)).reshape(-1, beam_size)
    return ranks.argmax(1) + beam_size * jnp.arange(len(ranks))


def _choose(
    scores: Float[Array, "B V"], sampling: Sampling | None, position: Int[Array, ""]
) -> Int[Array, " B"]:
    if sampling is None:
        return scores.argmax(-1)

    def noise() -> Float[Array, " V"]:
        key = jax.random.fold_in(sampling.key, position)
        return sampling.temperature * jax.random.gumbel(key, scores.shape[1:])

    quiet = jnp.zeros(scores.shape[1])
    return (scores + jax.lax.cond(sampling.temperature > 0, noise, lambda: quiet)).argmax(-1)
