"""The output layer of connectionist temporal classification."""

import flax.linen as nn
from jax import Array
from jaxtyping import Float

from zoo.components import Count, component
from zoo.nn.layers import Linear


@component
class CtcHead(nn.Module):
    vocabulary: Count = 0
    """The number of tokens, without the blank. Training sets it from the tokenizer."""

    @property
    def blank(self) -> int:
        return self.vocabulary

    @nn.compact
    def __call__(self, states: Float[Array, "B T D"]) -> Float[Array, "B T V"]:
        return Linear(self.vocabulary + 1, float32_output=True, name="projection")(states)
