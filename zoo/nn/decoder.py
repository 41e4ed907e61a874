"""What a model asks of an attention decoder."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Count

Join = Callable[[Array], Array]
"""Changes a decoder's last hidden state on its way to the output layer, as fusion does."""


def unjoined(hidden: Float[Array, "... W"]) -> Float[Array, "... W"]:
    return hidden


class Decoder(nn.Module):
    vocabulary: Count = 0
    """The number of symbols, special ones included. Training sets it."""

    @property
    def most_tokens(self) -> int | None:
        """The longest sequence that it can read, if there is a limit."""
        return None

    def __call__(
        self,
        tokens: Int[Array, "B U"],
        states: Float[Array, "B S D"],
        lengths: Int[Array, " B"] | None,
    ) -> Float[Array, "B U V"]:
        """The logits of the token after each of `tokens`, given the encoder's states."""
        return self.read(tokens, states, lengths)[0]

    def read(
        self,
        tokens: Int[Array, "B U"],
        states: Float[Array, "B S D"],
        lengths: Int[Array, " B"] | None,
        join: Join = unjoined,
    ) -> tuple[Float[Array, "B U V"], Float[Array, "B U S"]]:
        """Those logits, and where it looked to find each."""
        raise NotImplementedError

    def prepare(self, states: Float[Array, "B S D"], lengths: Int[Array, " B"] | None) -> Any:
        """What stays fixed during a search. It has a row per utterance, however wide the beam."""
        raise NotImplementedError

    def start(self, context: Any, rows: int, capacity: int) -> Any:
        """The state of hypotheses with room for `capacity` tokens, with a row for each."""
        raise NotImplementedError

    def step(
        self, context: Any, state: Any, tokens: Int[Array, "B U"], join: Join = unjoined
    ) -> tuple[Float[Array, "B V"], Any]:
        """Appends `tokens` to each row, and returns the logits of the next one."""
        raise NotImplementedError

    @nn.nowrap
    def reorder(self, state: Any, rows: Int[Array, " B"]) -> Any:
        """Gives each row the state of the one that it names."""
        return jax.tree.map(lambda x: x[rows], state)
