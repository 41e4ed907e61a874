"""A `TransducerHead` as the beam search walks it, and as a language model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.nn.transducer import TransducerHead
from zoo.padding import each_row, where_rows
from zoo.search.transducer_beam import Choices


@dataclass(frozen=True)
class TransducerWalker:
    """An RNN-T, RNA or TDT."""

    head: Any
    frames: Float[Array, "B T J"]
    reads_blanks: ClassVar[bool] = False

    @classmethod
    def create(
        cls, head: TransducerHead, variables: Any, states: Float[Array, "B T D"]
    ) -> "TransducerWalker":
        bound: Any = head.bind(variables)
        return cls(bound, bound.projection(states))

    @property
    def max_symbols(self) -> int:
        return self.head.max_symbols

    @property
    def durations(self) -> tuple[int, ...]:
        return self.head.durations or (0,)

    def start(self, rows: int) -> Any:
        return self.head.predict(None, jnp.full(rows, self.head.blank), self.frames.dtype)

    def choices(self, state: Any, frames: Int[Array, " B"], written: Int[Array, " B"]) -> Choices:
        size, symbols = len(state[1]) // len(frames), self.head.blank + 1
        heard = each_row(self.frames, frames.clip(max=self.frames.shape[1] - 1))
        logits = self.head.joint(heard.repeat(size, 0), state[1])
        durations = logits[:, symbols:] if self.head.durations else logits[:, :1]
        scores, durations = map(jax.nn.log_softmax, (logits[:, :symbols], durations))
        return Choices(scores, durations, frames.repeat(size), state)

    def advance(self, state: Any, tokens: Int[Array, " BK"], is_label: Bool[Array, " BK"]) -> Any:
        def predict() -> Any:
            return where_rows(
                is_label, self.head.predict(state[0], tokens, self.frames.dtype), state
            )

        return jax.lax.cond(is_label.any(), predict, lambda: state)


@struct.dataclass
class InternalLm:
    """Scores the labels by the joint without any audio (Meng et al., 2021). Ending is free."""

    head: TransducerHead = struct.field(pytree_node=False)
    variables: Any
    dtype: Any = struct.field(pytree_node=False, default=jnp.float32)

    def start(self, rows: int, capacity: int) -> Any:
        return self.head.bind(self.variables).predictor.start(rows, self.dtype)

    def step(self, state: Any, tokens: Int[Array, " B"]) -> tuple[Float[Array, "B V+1"], Any]:
        bound: Any = self.head.bind(self.variables)
        state, predicted = bound.predict(state, tokens, self.dtype)
        logits = bound.joint(jnp.zeros_like(predicted), predicted)[:, : self.head.blank]
        return jnp.pad(jax.nn.log_softmax(logits), ((0, 0), (0, 1))), state
