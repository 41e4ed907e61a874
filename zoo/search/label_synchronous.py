"""Search that adds one token to every hypothesis at each step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from zoo.search.hypotheses import Hypotheses
from zoo.search.scorers import Scorer


class _Loop(NamedTuple):
    position: Int[Array, ""]
    latest: Int[Array, " B"]
    finished: Bool[Array, " B"]
    found: Hypotheses
    states: tuple[Any, ...]


def greedy_search(
    scorers: Sequence[Scorer], first: Int[Array, " B"], end: int, capacity: int
) -> Hypotheses:
    """Follows the highest summed score from `first` until `end`, or for `capacity` tokens.

    A row whose first token is `end` is padding, and stays empty.
    """

    def advance(loop: _Loop) -> _Loop:
        steps = [s.step(state, loop.latest) for s, state in zip(scorers, loop.states, strict=True)]
        scores, states = zip(*steps, strict=True)
        total = sum(scores[1:], start=scores[0])
        latest = jnp.where(loop.finished, end, total.argmax(-1))
        found = Hypotheses(
            loop.found.tokens.at[:, loop.position].set(latest),
            loop.found.lengths + (latest != end),
            loop.found.scores + jnp.where(loop.finished, 0, total.max(-1)),
        )
        return _Loop(loop.position + 1, latest, latest == end, found, states)

    rows = len(first)
    empty = Hypotheses(jnp.full((rows, capacity), end), jnp.zeros(rows, int), jnp.zeros(rows))
    states = tuple(scorer.start(rows, capacity) for scorer in scorers)
    loop = jax.lax.while_loop(
        lambda loop: (loop.position < capacity) & ~loop.finished.all(),
        advance,
        _Loop(jnp.int32(0), first, first == end, empty, states),
    )
    return loop.found
