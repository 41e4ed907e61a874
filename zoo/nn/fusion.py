"""An attention decoder joined to a frozen language model, through a trained gate."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Size, component
from zoo.nn.decoder import Decoder, Join, unjoined
from zoo.nn.language_models import LanguageModel
from zoo.nn.layers import Linear


class Gate(nn.Module):
    def __call__(
        self,
        hidden: Float[Array, "... W"],
        lm_logits: Float[Array, "... V"],
        lm_hidden: Float[Array, "... L"],
    ) -> Float[Array, "... W"]:
        """What the decoder's output layer reads in place of its own hidden state."""
        raise NotImplementedError


@component
class DeepFusion(Gate):
    """One number, from the LM's state, sets how much of it joins in (Gulcehre et al., 2015).

    The joined states add a correction that starts at zero, so a run starts as its recogniser.
    """

    @nn.compact
    def __call__(
        self,
        hidden: Float[Array, "... W"],
        lm_logits: Float[Array, "... V"],
        lm_hidden: Float[Array, "... L"],
    ) -> Float[Array, "... W"]:
        lm_hidden = lm_hidden.astype(hidden.dtype)
        gated = jax.nn.sigmoid(Linear(1, name="gate")(lm_hidden)) * lm_hidden
        correction = Linear(hidden.shape[-1], starts_at_zero=True, name="join")
        return hidden + correction(jnp.concatenate([hidden, gated], -1))


@component
class ColdFusion(Gate):
    """Both states gate each feature of the LM's prediction (Sriram et al., 2018)."""

    width: Size = 256
    """Of those features."""

    @nn.compact
    def __call__(
        self,
        hidden: Float[Array, "... W"],
        lm_logits: Float[Array, "... V"],
        lm_hidden: Float[Array, "... L"],
    ) -> Float[Array, "... W"]:
        # Logits have no fixed offset or scale, and the LM's own would swamp a new decoder's state.
        prediction = jax.nn.standardize(lm_logits, epsilon=1e-5).astype(hidden.dtype)
        features = jax.nn.relu(Linear(self.width, name="features")(prediction))
        both = jnp.concatenate([hidden, features], -1)
        gated = jax.nn.sigmoid(Linear(self.width, name="gate")(both)) * features
        joined = jnp.concatenate([hidden, gated], -1)
        return jax.nn.relu(Linear(hidden.shape[-1], name="join")(joined))


class FusedState(NamedTuple):
    decoder: Any
    lm: Any


@component
class FusedDecoder(Decoder):
    """`Recipe.fusion` makes one."""

    decoder: Decoder = Decoder()
    lm: LanguageModel = LanguageModel()
    gate: Gate = Gate()

    @property
    def most_tokens(self) -> int | None:
        return self.decoder.most_tokens

    def read(
        self,
        tokens: Int[Array, "B U"],
        states: Float[Array, "B S D"],
        lengths: Int[Array, " B"] | None,
        join: Join = unjoined,
    ) -> tuple[Float[Array, "B U V"], Float[Array, "B U S"]]:
        predicted = self.lm.read(tokens)
        return self.decoder.read(tokens, states, lengths, lambda x: join(self.gate(x, *predicted)))

    def prepare(self, states: Float[Array, "B S D"], lengths: Int[Array, " B"] | None) -> Any:
        return self.decoder.prepare(states, lengths)

    def start(self, context: Any, rows: int, capacity: int) -> FusedState:
        return FusedState(
            self.decoder.start(context, rows, capacity), self.lm.start(rows, capacity)
        )

    def step(
        self, context: Any, state: FusedState, tokens: Int[Array, "B U"], join: Join = unjoined
    ) -> tuple[Float[Array, "B V"], FusedState]:
        lm_state = state.lm
        for column in jnp.unstack(tokens, axis=1):
            lm_logits, lm_hidden, lm_state = self.lm.step(lm_state, column)
        logits, own = self.decoder.step(
            context, state.decoder, tokens, lambda x: join(self.gate(x, lm_logits, lm_hidden))
        )
        return logits, FusedState(own, lm_state)

    @nn.nowrap
    def reorder(self, state: FusedState, rows: Int[Array, " B"]) -> FusedState:
        lm_state = jax.tree.map(lambda x: x[rows], state.lm)
        return FusedState(self.decoder.reorder(state.decoder, rows), lm_state)
