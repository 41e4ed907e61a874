"""The LSTM decoder of Listen, Attend and Spell (Chan et al., 2016)."""

from typing import Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.components import Fraction, Size, component
from zoo.nn.decoder import Decoder, Join, unjoined
from zoo.nn.layers import Dropout, Linear, precision_of, recur
from zoo.nn.lstm import Lstm, LstmState
from zoo.nn.masks import Mask
from zoo.nn.speller_attention import LocationAwareAttention, SpellerAttention


class Memory(NamedTuple):
    states: Float[Array, "B S D"]
    keys: Float[Array, "B S A"]
    allowed: Bool[Array, "B #K S"]


class SpellerState(NamedTuple):
    """K rows for each row of the memory."""

    layers: list[LstmState]
    context: Float[Array, "BK D"]
    alignment: Float[Array, "BK S"]


@component
class LstmDecoder(Decoder):
    width: Size = 320
    layers: Size = 1
    attention: SpellerAttention = LocationAwareAttention()
    context: Literal["current", "next", "both"] = "both"
    """Whether what it attends to goes into this step's output, the next step's LSTM, or both."""
    dropout: Fraction = 0.1

    def setup(self) -> None:
        shape = (self.vocabulary, self.width)
        self.embedding = self.param("embedding", nn.initializers.normal(1), shape)
        self.layer = [Lstm(self.width) for _ in range(self.layers)]
        self.hidden, self.output = Linear(self.width), Linear(self.vocabulary, float32_output=True)
        self.drop = Dropout(self.dropout)

    def read(
        self,
        tokens: Int[Array, "B U"],
        states: Float[Array, "B S D"],
        lengths: Int[Array, " B"] | None,
        join: Join = unjoined,
    ) -> tuple[Float[Array, "B U V"], Float[Array, "B U S"]]:
        memory, noise = self.prepare(states, lengths), None
        if self.has_rng("dropout"):
            noise = jax.random.normal(self.make_rng("dropout"), (*tokens.shape, states.shape[1]))

        def advance(state: SpellerState, inputs: tuple) -> tuple[SpellerState, tuple[Array, Array]]:
            state, summary = self.advance(memory, state, *inputs)
            return state, (summary, state.alignment)

        first, inputs = self._start(memory, len(tokens), False), self.embed(tokens, states.dtype)
        summaries, alignments = recur(self, advance, first, (inputs, noise))[1]
        return self.logits(summaries, join), alignments

    def prepare(self, states: Float[Array, "B S D"], lengths: Int[Array, " B"] | None) -> Memory:
        return Memory(states, self.attention.keys(states), Mask(lengths).dense(1, states.shape[1]))

    def start(self, context: Memory, rows: int, capacity: int) -> SpellerState:
        return self._start(context, rows, True)

    def step(
        self, context: Memory, state: SpellerState, tokens: Int[Array, "B U"], join: Join = unjoined
    ) -> tuple[Float[Array, "B V"], SpellerState]:
        for x in jnp.unstack(self.embed(tokens, context.states.dtype), axis=1):
            state, summary = self.advance(context, state, x, searching=True)
        return self.logits(summary, join), state

    def embed(self, tokens: Int[Array, "..."], dtype: jnp.dtype) -> Float[Array, "... W"]:
        return self.drop(jnp.take(self.embedding, tokens, axis=0, mode="clip").astype(dtype))

    def advance(
        self,
        memory: Memory,
        state: SpellerState,
        x: Float[Array, "BK W"],
        noise: Float[Array, "BK S"] | None = None,
        searching: bool = False,
    ) -> tuple[SpellerState, Float[Array, "BK C"]]:
        """Reads one embedding a row. Returns the new state, and what `logits` takes."""
        if self.context != "current":
            x = jnp.concatenate([x, state.context], -1)
        layers = list(state.layers)
        for number, layer in enumerate(self.layer):
            layers[number], x = layer.step(layers[number], x)
        state = self._look(memory, state._replace(layers=layers), x, noise, searching)
        return state, x if self.context == "next" else jnp.concatenate([x, state.context], -1)

    def logits(
        self, summary: Float[Array, "... C"], join: Join = unjoined
    ) -> Float[Array, "... V"]:
        return self.output(join(jnp.tanh(self.hidden(self.drop(summary)))))

    def _start(self, memory: Memory, rows: int, searching: bool) -> SpellerState:
        (_, frames, size), dtype = memory.states.shape, memory.states.dtype
        state = SpellerState(
            [LstmState.empty(rows, self.width)] * self.layers,
            jnp.zeros((rows, size), dtype),
            jnp.zeros((rows, frames)).at[:, 0].set(1),
        )
        if self.context != "next":
            return state
        # Without a look before the first token, that one would be chosen deaf.
        return self._look(memory, state, jnp.zeros((rows, self.width), dtype), None, searching)

    def _look(
        self,
        memory: Memory,
        state: SpellerState,
        query: Float[Array, "BK W"],
        noise: Float[Array, "BK S"] | None,
        searching: bool,
    ) -> SpellerState:
        states = memory.states
        query, previous, noise = jax.tree.map(
            lambda x: x.reshape(len(states), -1, x.shape[-1]), (query, state.alignment, noise)
        )
        look = self.attention(query, memory.keys, previous, memory.allowed, noise, searching)
        context = jnp.matmul(
            look.weights.astype(states.dtype), states, precision=precision_of(states)
        )
        alignment = look.alignment.reshape(state.alignment.shape)
        return SpellerState(state.layers, context.reshape(state.context.shape), alignment)
