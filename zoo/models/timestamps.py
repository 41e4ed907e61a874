"""Timestamp tokens: the rules that put text between pairs of them, and the times that they give."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.models.whisper import WhisperTokens
from zoo.search import Scorer


class TimedState(NamedTuple):
    decoder: Any
    latest: Int[Array, " B"]
    """The last timestamp."""
    is_open: Bool[Array, " B"]


@struct.dataclass
class TimedScorer:
    """A decoder's scores, for segments that have a start, some text and an end, in order."""

    decoder: Scorer
    tokens: WhisperTokens = struct.field(pytree_node=False)

    def start(self, rows: int, capacity: int) -> TimedState:
        latest = jnp.full(rows, self.tokens.timestamp(0), int)
        return TimedState(self.decoder.start(rows, capacity), latest, jnp.zeros(rows, bool))

    def step(
        self, state: TimedState, tokens: Int[Array, " B"]
    ) -> tuple[Float[Array, "B V"], TimedState]:
        scores, inner = self.decoder.step(state.decoder, tokens)
        ids, was_time = jnp.arange(scores.shape[1]), tokens > self.tokens.no_timestamps
        latest, is_open = jnp.where(was_time, tokens, state.latest), state.is_open ^ was_time
        times = (ids >= latest[:, None]) & ~(is_open & was_time)[:, None]
        others = jnp.where(is_open[:, None], ids < self.tokens.end, ids == self.tokens.end)
        # Neighbouring times share their probability, so it is their sum that has to win.
        is_due = jax.nn.logsumexp(scores, 1, where=times) > scores.max(
            1, where=others, initial=-jnp.inf
        )
        in_prefix = (ids > self.tokens.end) & (ids <= self.tokens.no_timestamps)
        allowed = times | (others & ~is_due[:, None]) | in_prefix
        return jnp.where(allowed, scores, -jnp.inf), TimedState(inner, latest, is_open)


def fit_to_segments(
    written: list[int], spans: Int[np.ndarray, "U 2"], tokens: WhisperTokens, frame_seconds: float
) -> Int[np.ndarray, "U 2"]:
    """Stretches the frames of the text between each two timestamps to run from one to the other."""
    fitted, marks = spans.copy(), np.flatnonzero(np.array(written) > tokens.no_timestamps)
    for opens, closes in zip(marks[::2], marks[1::2], strict=False):
        own = spans[opens + 1 : closes]
        edges = [tokens.seconds(written[mark]) / frame_seconds for mark in (opens, closes)]
        fitted[opens + 1 : closes] = np.rint(np.interp(own, (own.min(), own.max()), edges))
    return fitted
