"""Guides score a hypothesis by its text alone, and only for the candidates that a search names."""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from zoo.runtime import Tensor
from zoo.search.scorers import Scorer

VARIANT = 1 << 20
"""A search writes variant v of a token as token + v * VARIANT."""


class Standing(NamedTuple):
    score: Float[Array, "*B"]
    """For the whole text so far, with its weight. -inf forbids the text."""
    credit: Float[Array, "*B"]
    """The part of the score that is lent against a match which may yet fail."""

    @classmethod
    def of(cls, score: Float[Array, "*B"]) -> "Standing":
        return cls(score, jnp.zeros_like(score))


class Verdict(NamedTuple):
    score: Float[Array, " B"]
    parts: dict[str, Array]
    """What went into the score, by name."""


class Guide:
    """Its state is a pytree with a row per hypothesis."""

    @property
    def variants(self) -> int:
        """In how many ways it can take a token, each of which makes a hypothesis of its own."""
        return 1

    def start(self, rows: int, capacity: int) -> Any:
        raise NotImplementedError

    def weigh(self, state: Any, tokens: Int[Array, "B C"]) -> Standing:
        """Of each text with each of its candidates added."""
        raise NotImplementedError

    def advance(self, state: Any, tokens: Int[Array, " B"]) -> Any:
        raise NotImplementedError

    def finish(self, state: Any) -> Verdict:
        """Of each text, if it ends here."""
        raise NotImplementedError


@struct.dataclass
class Guides(Guide):
    """The sum of any number."""

    members: tuple[Guide, ...] = ()

    @property
    def variants(self) -> int:
        return max((guide.variants for guide in self.members), default=1)

    def start(self, rows: int, capacity: int) -> tuple[Array, list[Any]]:
        return jnp.zeros(rows), [guide.start(rows, capacity) for guide in self.members]

    def weigh(self, state: Any, tokens: Int[Array, "B C"]) -> Standing:
        each = [x.weigh(own, _as_for(x, tokens)) for x, own in self._paired(state)]
        return jax.tree.map(lambda *x: sum(x), Standing.of(jnp.zeros(tokens.shape)), *each)

    def advance(self, state: Any, tokens: Int[Array, " B"]) -> Any:
        return state[0], [x.advance(own, _as_for(x, tokens)) for x, own in self._paired(state)]

    def finish(self, state: Any) -> Verdict:
        each = [guide.finish(own) for guide, own in self._paired(state)]
        parts = functools.reduce(operator.or_, (x.parts for x in each), dict[str, Array]())
        return Verdict(sum((x.score for x in each), state[0]), parts)

    def _paired(self, state: Any) -> Any:
        return zip(self.members, state[1], strict=True)


def _as_for(guide: Guide, tokens: Int[Array, "*B"]) -> Int[Array, "*B"]:
    return tokens if guide.variants > 1 else tokens % VARIANT


@struct.dataclass
class LengthBonus(Guide):
    """For each token."""

    bonus: Float[Tensor, ""]

    def start(self, rows: int, capacity: int) -> Int[Array, " B"]:
        return jnp.zeros(rows, int)

    def weigh(self, count: Int[Array, " B"], tokens: Int[Array, "B C"]) -> Standing:
        return Standing.of(jnp.broadcast_to(self.bonus * (count[:, None] + 1), tokens.shape))

    def advance(self, count: Int[Array, " B"], tokens: Int[Array, " B"]) -> Int[Array, " B"]:
        return count + 1

    def finish(self, count: Int[Array, " B"]) -> Verdict:
        return Verdict(self.bonus * count, {"length": count})


class _Scored(NamedTuple):
    total: Float[Array, " B"]
    following: Float[Array, "B V"]
    inner: Any


@struct.dataclass
class ScorerGuide(Guide):
    """A scorer of every token, such as a neural LM. The symbol `end` starts and ends its text."""

    scorer: Scorer
    weight: Float[Tensor, ""]
    end: int = struct.field(pytree_node=False)
    name: str = struct.field(pytree_node=False, default="lm")

    def start(self, rows: int, capacity: int) -> _Scored:
        empty = self.scorer.start(rows, capacity + 1)
        return _Scored(jnp.zeros(rows), *self.scorer.step(empty, jnp.full(rows, self.end)))

    def weigh(self, state: _Scored, tokens: Int[Array, "B C"]) -> Standing:
        return Standing.of(self.weight * self._totals(state, tokens))

    def advance(self, state: _Scored, tokens: Int[Array, " B"]) -> _Scored:
        total = self._totals(state, tokens[:, None])[:, 0]
        return _Scored(total, *self.scorer.step(state.inner, tokens))

    def finish(self, state: _Scored) -> Verdict:
        total = state.total + state.following[:, self.end]
        return Verdict(self.weight * total, {self.name: total})

    def _totals(self, state: _Scored, tokens: Int[Array, "B C"]) -> Float[Array, "B C"]:
        return state.total[:, None] + jnp.take_along_axis(state.following, tokens, 1, mode="clip")


def replace_parts(guide: Any, kind: type, **fields: Any) -> Any:
    """The guide with new values for some fields, in each of its parts of one kind."""

    def is_kind(part: Any) -> bool:
        return isinstance(part, kind)

    return jax.tree.map(lambda x: x.replace(**fields) if is_kind(x) else x, guide, is_leaf=is_kind)
