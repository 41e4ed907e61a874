"""Greedy transducer search that loops over labels (Bataev et al., 2024).

Each row passes over blanks at its own pace, so the predictor runs once a label, not once a frame.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.nn.transducer import TransducerHead
from zoo.padding import where_rows
from zoo.search.hypotheses import Hypotheses
from zoo.search.transducer_beam import frames_moved


class _Cursor(NamedTuple):
    frame: Int[Array, " B"]
    symbols: Int[Array, " B"]
    """How many tokens this frame has given."""
    total: Float[Array, " B"]
    token: Int[Array, " B"]
    score: Float[Array, " B"]
    span: Int[Array, "B 2"]


def transducer_greedy_search(
    head: TransducerHead, variables: Any, states: Float[Array, "B T D"], lengths: Int[Array, " B"]
) -> Hypotheses:
    """The best symbol at each point, for an RNN-T, RNA or TDT with the weights `variables`."""
    bound: Any = head.bind(variables)
    rows, capacity = jnp.arange(len(states)), states.shape[1] * head.max_symbols
    frames = bound.projection(states)

    def seeking(cursor: _Cursor) -> Bool[Array, " B"]:
        return (cursor.token == head.blank) & (cursor.frame < lengths)

    def read_frame(cursor: _Cursor, predicted: Float[Array, "B J"]) -> _Cursor:
        logits = bound.joint(frames.at[rows, cursor.frame].get(mode="clip"), predicted)
        scores = jax.nn.log_softmax(logits[:, : head.blank + 1])
        token, score, duration = scores.argmax(-1), scores.max(-1), jnp.zeros_like(lengths)
        if head.durations:
            duration = jnp.array(head.durations)[logits[:, head.blank + 1 :].argmax(-1)]
        moved = frames_moved(token == head.blank, cursor.symbols, duration, head.max_symbols)
        span = jnp.stack([cursor.frame, cursor.frame + jnp.maximum(duration, 1)], -1)
        symbols = jnp.where(moved > 0, 0, cursor.symbols + 1)
        after = _Cursor(cursor.frame + moved, symbols, cursor.total + score, token, score, span)
        return where_rows(seeking(cursor), after, cursor)

    def add_label(loop: Any) -> Any:
        cursor, found, state, predicted = loop
        cursor = jax.lax.while_loop(
            lambda cursor: seeking(cursor).any(),
            lambda cursor: read_frame(cursor, predicted),
            cursor._replace(token=blanks),
        )
        assert found.frames is not None
        found = Hypotheses(
            found.tokens.at[rows, found.lengths].set(cursor.token),
            found.lengths + (cursor.token != head.blank),
            cursor.total,
            found.token_scores.at[rows, found.lengths].set(cursor.score),
            found.frames.at[rows, found.lengths].set(cursor.span),
        )
        # A row that is left on a blank has ended, so its state no longer matters.
        return cursor, found, *bound.predict(state, cursor.token, states.dtype)

    blanks, zero, nothing = jnp.full(len(rows), head.blank, int), 0 * rows, jnp.zeros(len(rows))
    spans = jnp.zeros((len(rows), capacity, 2), int)
    cursor = _Cursor(zero, zero, nothing, blanks, nothing, spans[:, 0])
    empty = Hypotheses(spans[..., 0], zero, nothing, jnp.zeros(spans.shape[:2]), spans)
    loop: Any = cursor, empty, *bound.predict(None, blanks, states.dtype)
    return jax.lax.while_loop(lambda loop: (loop[0].frame < lengths).any(), add_label, loop)[1]
