"""Everything that scores a next token is a scorer."""

from typing import Any, Protocol

import jax
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from zoo.nn.decoder import DecoderContext, DecoderState, TransformerDecoder


class Scorer(Protocol):
    """Holds what is constant for an utterance. Its state is a pytree with a row per hypothesis."""

    def start(self, rows: int, capacity: int) -> Any:
        """The state before any token, for hypotheses of up to `capacity` tokens."""

    def step(self, state: Any, tokens: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        """Takes each row's latest token. Returns log scores for the next; -inf forbids one."""


@struct.dataclass
class DecoderScorer:
    """A Transformer decoder's log probabilities, given the encoder's states."""

    decoder: TransformerDecoder = struct.field(pytree_node=False)
    variables: Any
    context: DecoderContext

    @classmethod
    def create(
        cls,
        decoder: TransformerDecoder,
        variables: Any,
        states: Float[Array, "B S D"],
        lengths: Int[Array, " B"] | None,
    ) -> "DecoderScorer":
        context: Any = decoder.apply(variables, states, lengths, method="prepare")
        return cls(decoder, variables, context)

    def start(self, rows: int, capacity: int) -> DecoderState:
        return self.decoder.initial_state(rows, capacity, self.context.memories[0].keys.dtype)

    def step(
        self, state: DecoderState, tokens: Int[Array, " B"]
    ) -> tuple[Float[Array, "B V"], DecoderState]:
        result: Any = self.decoder.apply(
            self.variables, self.context, state, tokens[:, None], method="step"
        )
        return jax.nn.log_softmax(result[0]), result[1]
