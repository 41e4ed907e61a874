"""Everything that scores a next token is a scorer."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from zoo.nn.decoder import Decoder


class Scorer(Protocol):
    """Holds what is constant for an utterance. Its state is a pytree with a row per hypothesis.

    A beam takes the rows of that state anew at each step, by the scorer's `reorder` if it has one.
    """

    def start(self, rows: int, capacity: int) -> Any:
        """The state before any token, for hypotheses of up to `capacity` tokens."""

    def step(self, state: Any, tokens: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        """Takes each row's latest token. Returns log scores for the next; -inf forbids one."""


@struct.dataclass
class DecoderScorer:
    """An attention decoder's log probabilities, given the encoder's states."""

    decoder: Decoder = struct.field(pytree_node=False)
    variables: Any
    context: Any
    prompt: tuple[Int[Array, "B P"], Int[Array, " B"]] | None = None
    """For a Transformer: tokens that come before those of the search, and each row's count."""
    weight: float = struct.field(pytree_node=False, default=1.0)

    @classmethod
    def create(
        cls,
        decoder: Decoder,
        variables: Any,
        states: Any,
        lengths: Int[Array, " B"] | None,
        prompt: tuple[Int[Array, "B P"], Int[Array, " B"]] | None = None,
        weight: float = 1.0,
    ) -> "DecoderScorer":
        """`states` are what the decoder's `prepare` takes."""
        context = decoder.apply(variables, states, lengths, method="prepare")
        return cls(decoder, variables, context, prompt, weight)

    def start(self, rows: int, capacity: int) -> Any:
        if self.prompt is None:
            return self._call("start", rows, capacity)
        tokens, lengths = self.prompt
        empty = self._call("start", len(tokens), capacity + tokens.shape[1])
        # The search overwrites the prompt's padding.
        state = self._call("step", empty, tokens)[1]._replace(position=lengths)
        return jax.tree.map(lambda x: x.repeat(rows // len(tokens), axis=0), state)

    def step(self, state: Any, tokens: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        logits, state = self._call("step", state, tokens[:, None])
        return self.weight * jax.nn.log_softmax(logits), state

    def reorder(self, state: Any, rows: Int[Array, " B"]) -> Any:
        return self.decoder.reorder(state, rows)

    def _call(self, method: str, *inputs: Any) -> Any:
        return self.decoder.apply(self.variables, self.context, *inputs, method=method)


@struct.dataclass
class LengthLimit:
    """Allows only the end, which is the last symbol, once a row has its number of tokens."""

    limits: Int[Array, " B"]
    symbols: int = struct.field(pytree_node=False)

    def start(self, rows: int, capacity: int) -> Int[Array, " BK"]:
        return self.limits.repeat(rows // len(self.limits))

    def step(
        self, left: Int[Array, " BK"], tokens: Int[Array, " BK"]
    ) -> tuple[Float[Array, "BK V"], Int[Array, " BK"]]:
        allowed = (left[:, None] > 0) | (jnp.arange(self.symbols) == self.symbols - 1)
        return jnp.where(allowed, 0, -jnp.inf), left - 1
