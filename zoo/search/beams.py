"""What every beam search does: name candidates, keep the best, and retrace them."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int, UInt32

from zoo.search.guides import VARIANT, Guide, Standing, Verdict
from zoo.search.hypotheses import Hypotheses

Merge = Literal["sum", "max"]
MERGES: dict[str, Callable[[Array, Array], Array]] = {"sum": jnp.logaddexp, "max": jnp.maximum}


class Beam(NamedTuple):
    size: int = 1
    kept: int | None = None
    """How many of the best are returned for each input, best first. By default, all."""
    merge: Merge = "sum"
    """How the paths through time that have the same labels add up."""
    candidates: int = 16
    """How many of the model's best tokens are tried after each hypothesis."""

    def opening(self, inputs: int) -> Float[Array, "B K"]:
        """The scores before any token. A place that holds no hypothesis has -inf."""
        return jnp.tile(jnp.where(jnp.arange(self.size) == 0, 0.0, -jnp.inf), (inputs, 1))


def best_tokens(
    scores: Float[Array, "*B V"], count: int, variants: int = 1
) -> tuple[Float[Array, "*B C"], Int[Array, "*B C"]]:
    """The highest scores and their tokens, each in every variant."""
    if count == 1:
        tokens = scores.argmax(-1, keepdims=True)
        best = jnp.take_along_axis(scores, tokens, -1)
    else:
        flat = scores.reshape(-1, scores.shape[-1])
        found = jax.lax.top_k(flat, min(count, scores.shape[-1]))
        best, tokens = (x.reshape(*scores.shape[:-1], -1) for x in found)
    each = tokens[..., None] + VARIANT * jnp.arange(variants)
    return best.repeat(variants, -1), each.reshape(*tokens.shape[:-1], -1)


def choose(scores: Float[Array, "B N"], standing: Standing, count: int) -> Int[Array, "B count"]:
    """The best places. The one that is best without its credit is among them, in case all fail."""
    ranks = scores + standing.score
    if count > 1:
        owned = ranks - standing.credit
        is_safe = (owned == owned.max(1, keepdims=True)) & (owned > -jnp.inf)
        ranks = jnp.where(is_safe, jnp.inf, ranks)
    return best_tokens(ranks, count)[1]


def pick(tree: Any, places: Int[Array, "B K"]) -> Any:
    """From arrays of shape [B, N]."""
    return jax.tree.map(lambda x: jnp.take_along_axis(x, places, 1, mode="clip"), tree)


def rows_of(places: Int[Array, "B N"], size: int) -> Int[Array, " BN"]:
    """The rows of some places in beams of this size."""
    return (places + size * jnp.arange(len(places))[:, None]).ravel()


def take_rows(tree: Any, rows: Int[Array, " R"]) -> Any:
    return jax.tree.map(lambda x: jnp.take(x, rows, axis=0, mode="clip"), tree)


def extended(keys: UInt32[Array, "*B"], tokens: Int[Array, "*B"]) -> UInt32[Array, "*B"]:
    """A hash of the labels, by which paths find out that they have the same ones."""
    bits = (keys + tokens.astype(jnp.uint32) + 1) * np.uint32(0x9E3779B1)
    bits = (bits ^ (bits >> 15)) * np.uint32(0x85EBCA6B)
    return bits ^ (bits >> 13)


class Marks(NamedTuple):
    """What a path did at each step."""

    tokens: Int[Array, "B S"]
    is_new: Bool[Array, "B S"]
    is_label: Bool[Array, "B S"]
    """It wrote a new label, or held the last one."""
    scores: Float[Array, "B S"]
    starts: Int[Array, "B S"]
    ends: Int[Array, "B S"]

    def hypotheses(self, totals: Float[Array, " B"]) -> Hypotheses:
        (rows, steps), zeros = self.tokens.shape, jnp.zeros_like(self.tokens)
        places = jnp.where(self.is_label, self.is_new.cumsum(1) - 1, steps)
        at = jnp.arange(rows)[:, None], places
        starts = (zeros + self.ends.max()).at[at].min(self.starts, mode="drop")
        return Hypotheses(
            zeros.at[at].max(self.tokens, mode="drop"),
            self.is_new.sum(1),
            totals,
            jnp.full_like(self.scores, -jnp.inf).at[at].max(self.scores, mode="drop"),
            jnp.stack([starts, zeros.at[at].max(self.ends, mode="drop")], -1),
        )


def conclude(
    beam: Beam, guide: Guide, state: Any, scores: Float[Array, "B K"]
) -> tuple[Int[Array, "B N"], Float[Array, " BN"], Any]:
    """The places of the best finished texts, their own scores, and the guide's verdict on them."""
    verdict = guide.finish(state)
    places = best_tokens(scores + verdict.score.reshape(scores.shape), beam.kept or beam.size)[1]
    scores, verdict = take_rows((scores.ravel(), verdict), rows_of(places, beam.size))
    return places, scores, verdict


class Progress(NamedTuple):
    """What became of a beam over some frames, with a row for each of its places."""

    origins: Int[Array, " BK"]
    """The earlier place that each continues, or -1 if its marks hold its whole text."""
    marks: Marks
    scores: Float[Array, " BK"]
    verdict: Verdict
    """The guide's, were the texts to end here."""


class Stretch(NamedTuple):
    """A beam after some frames. A search may conclude from it, or go on over further frames."""

    state: Any
    guided: Any
    scores: Float[Array, "B K"]
    trace: Callable[[Int[Array, "B N"]], tuple[Int[Array, " BN"], Marks]]
    """From places, to where they came from and what they did."""

    def best(self, beam: Beam, guide: Guide) -> Hypotheses:
        places, totals, verdict = conclude(beam, guide, self.guided, self.scores)
        return self.trace(places)[1].hypotheses(totals)._replace(verdict=verdict)

    def progress(self, guide: Guide) -> Progress:
        every = jnp.broadcast_to(jnp.arange(self.scores.shape[1]), self.scores.shape)
        return Progress(*self.trace(every), self.scores.ravel(), guide.finish(self.guided))


def retrace(
    parents: Int[Array, "S B K"], notes: Any, steps: Int[Array, ""], places: Int[Array, "B N"]
) -> tuple[Int[Array, " BN"], Any]:
    """The places' origins, and what was noted, in arrays [S, B, K], on the way here: [BN, S]."""

    def retreat(count: Array, loop: tuple[Array, Array]) -> tuple[Array, Array]:
        step, (places, route) = steps - 1 - count, loop
        return pick(parents[step], places), route.at[step].set(places)

    route = jnp.zeros((len(parents), *places.shape), places.dtype)
    origins, route = jax.lax.fori_loop(0, steps, retreat, (places, route))
    return origins.ravel(), jax.tree.map(
        lambda x: jnp.take_along_axis(x, route, 2, mode="clip").reshape(len(x), -1).T, notes
    )
