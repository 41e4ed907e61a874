"""Search that adds one token to every hypothesis at each step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from zoo.padding import where_rows
from zoo.search import beams
from zoo.search.beams import Beam
from zoo.search.guides import VARIANT, Guide, Guides, Standing
from zoo.search.hypotheses import Hypotheses
from zoo.search.scorers import Scorer


class Sampling(NamedTuple):
    """Every row meets the same noise, so that its result does not depend on its batch."""

    temperature: Float[Array, ""]
    key: Key[Array, ""]


class Labelling(NamedTuple):
    """A beam between two steps."""

    position: Int[Array, ""]
    latest: Int[Array, " BK"]
    ended: Bool[Array, " BK"]
    found: Hypotheses
    states: tuple[Any, ...]
    guided: Any
    standing: Standing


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
    beam_size: int | Beam,
    sampling: Sampling | None = None,
    wanted: Bool[Array, " B"] | None = None,
    guide: Guide | None = None,
) -> tuple[Hypotheses, tuple[Any, ...]]:
    """Keeps the best `beam_size` hypotheses from `first` until `end`, or for `capacity` tokens.

    Returns the beam's rows for each input, best first, and the scorers' last states for them.
    Rows that are not `wanted`, by default those that start with `end`, stay empty. Sampling needs a
    beam of one. The guide reads the tokens below `end`.
    """
    beam = beam_size if isinstance(beam_size, Beam) else Beam(beam_size)
    # With no guide, scores only fall, so a text that has ended in the lead stays there.
    deciding = (beam.kept or beam.size) if guide is None else beam.size

    def goes_on(loop: Labelling) -> Bool[Array, ""]:
        return (loop.position < capacity) & ~loop.ended.reshape(-1, beam.size)[:, :deciding].all()

    loop = jax.lax.while_loop(
        goes_on,
        lambda loop: add_label(loop, scorers, end, beam, guide, sampling),
        first_labels(
            scorers, first, first != end if wanted is None else wanted, end, capacity, beam, guide
        ),
    )
    places, _, verdict = beams.conclude(
        beam, guide or Guides(), loop.guided, loop.found.scores.reshape(-1, beam.size)
    )
    found, states = loop.found, loop.states
    if beam.size > 1:
        found, states = beams.take_rows((found, states), beams.rows_of(places, beam.size))
    return found._replace(verdict=verdict), states


def first_labels(
    scorers: Sequence[Scorer],
    first: Int[Array, " B"],
    wanted: Bool[Array, " B"],
    end: int,
    capacity: int,
    beam: Beam,
    guide: Guide | None,
) -> Labelling:
    rows, opening = len(first) * beam.size, beam.opening(len(first)).ravel()
    tokens, zeros = jnp.full((rows, capacity), end, int), jnp.zeros((rows, capacity))
    return Labelling(
        *(jnp.int32(0), first.repeat(beam.size), ~wanted.repeat(beam.size)),
        Hypotheses(tokens, jnp.zeros(rows, int), opening, zeros),
        tuple(scorer.start(rows, capacity) for scorer in scorers),
        *((guide or Guides()).start(rows, capacity), Standing.of(zeros[:, 0])),
    )


def add_label(
    loop: Labelling,
    scorers: Sequence[Scorer],
    end: int,
    beam: Beam,
    guide: Guide | None,
    sampling: Sampling | None = None,
) -> Labelling:
    size, count = beam.size, beam.size if guide is None else max(beam.size, beam.candidates)
    steps = [s.step(state, loop.latest) for s, state in zip(scorers, loop.states, strict=True)]
    (each, states), guide = zip(*steps, strict=True), guide or Guides()
    total, found, guided = sum(each[1:], start=each[0]), loop.found, loop.guided
    only_end = jnp.where(jnp.arange(total.shape[1]) == end, 0, -jnp.inf)
    total = jnp.where(loop.ended[:, None], only_end, total)
    gains, tokens = beams.best_tokens(_noisy(total, sampling, loop.position), count, guide.variants)
    standing = _standing(guide, guided, loop.standing, tokens, end)

    every = found.scores[:, None] + gains, standing, tokens
    every = jax.tree.map(lambda x: x.reshape(len(x) // size, -1), every)
    places = beams.choose(every[0], every[1], size)
    standing, latest = jax.tree.map(jnp.ravel, beams.pick(every[1:], places))
    parents = beams.rows_of(places // tokens.shape[1], size)
    if size > 1:
        found, guided = beams.take_rows((found, guided), parents)
        states = tuple(
            getattr(scorer, "reorder", beams.take_rows)(state, parents)
            for scorer, state in zip(scorers, states, strict=True)
        )
    score = jnp.where(standing.score > -jnp.inf, total[parents, latest % VARIANT], -jnp.inf)
    latest = jnp.where(jnp.isneginf(found.scores + score), end, latest)
    found = Hypotheses(
        found.tokens.at[:, loop.position].set(latest),
        found.lengths + (latest != end),
        found.scores + score,
        found.token_scores.at[:, loop.position].set(score),
    )
    guided = where_rows(latest % VARIANT < end, guide.advance(guided, latest), guided)
    ended, latest = latest == end, latest % VARIANT
    return Labelling(loop.position + 1, latest, ended, found, states, guided, standing)


def _standing(
    guide: Guide, state: Any, now: Standing, tokens: Int[Array, "B C"], end: int
) -> Standing:
    """The end token finishes the text, and those past it are no part of it."""
    is_text, finished = tokens % VARIANT < end, Standing.of(guide.finish(state).score)
    standing = jax.tree.map(
        lambda text, last, same: jnp.where(
            is_text, text, jnp.where(tokens == end, last[:, None], same[:, None])
        ),
        *(guide.weigh(state, tokens), finished, now),
    )
    return standing._replace(
        score=jnp.where(is_text | (tokens < VARIANT), standing.score, -jnp.inf)
    )


def _noisy(
    scores: Float[Array, "B V"], sampling: Sampling | None, position: Int[Array, ""]
) -> Float[Array, "B V"]:
    if sampling is None:
        return scores

    def noise() -> Float[Array, " V"]:
        key = jax.random.fold_in(sampling.key, position)
        return sampling.temperature * jax.random.gumbel(key, scores.shape[1:])

    return scores + jax.lax.cond(
        sampling.temperature > 0, noise, lambda: jnp.zeros(scores.shape[1])
    )
