"""The output layer of connectionist temporal classification."""

import flax.linen as nn
from jax import Array
from jaxtyping import Float

from zoo.components import Count, component
from zoo.nn.layers import Linear


@component
class CtcHead(nn.Module):
    vocabulary: Count = 0
    """The number of tokens. Training sets it from the tokenizer."""
    blank_token: int | None = None
    """The token that serves as the blank. By default, the blank is an extra, last symbol."""

    @property
    def blank(self) -> int:
        return self.vocabulary if self.blank_token is None else self.blank_token

    @nn.compact
    def __call__(self, states: Float[Array, "B T D"]) -> Float[Array, "B T V"]:
        symbols = self.vocabulary + (self.blank_token is None)
        return Linear(symbols, float32_output=True, name="projection")(states)
