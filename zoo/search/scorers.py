"""Everything that scores a next token is a scorer."""

from typing import Any, Protocol

import jax
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from zoo.nn.attention import KeysValues
from zoo.nn.decoder import DecoderContext, DecoderState, TransformerDecoder
from zoo.nn.masks import Mask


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
    prompt: tuple[Int[Array, "B P"], Int[Array, " B"]] | None = None
    """Tokens that come before those of the search, and how many each row has."""

    @classmethod
    def create(
        cls,
        decoder: TransformerDecoder,
        variables: Any,
        states: Float[Array, "B S D"] | list[KeysValues],
        lengths: Int[Array, " B"] | None,
        prompt: tuple[Int[Array, "B P"], Int[Array, " B"]] | None = None,
    ) -> "DecoderScorer":
        """`states` may also be the memories of an earlier scorer's context."""
        bound: Any = decoder.bind(variables)
        memories = states if isinstance(states, list) else bound.remember(states)
        context = DecoderContext(bound.unstacked(), memories, Mask(lengths))
        return cls(decoder, variables, context, prompt)

    def start(self, rows: int, capacity: int) -> DecoderState:
        dtype = self.context.memories[0].keys.dtype
        if self.prompt is None:
            return self.decoder.initial_state(rows, capacity, dtype)
        tokens, lengths = self.prompt
        empty = self.decoder.initial_state(len(tokens), capacity + tokens.shape[1], dtype)
        result: Any = self.decoder.apply(self.variables, self.context, empty, tokens, method="step")
        state = result[1]._replace(position=lengths)  # The search overwrites the prompt's padding.
        return jax.tree.map(lambda x: x.repeat(rows // len(tokens), axis=0), state)

    def step(
        self, state: DecoderState, tokens: Int[Array, " B"]
    ) -> tuple[Float[Array, "B V"], DecoderState]:
        result: Any = self.decoder.apply(
            self.variables, self.context, state, tokens[:, None], method="step"
        )
        return jax.nn.log_softmax(result[0]), result[1]
