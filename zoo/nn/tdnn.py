"""The time-delay neural network (Peddinti et al., 2015), as dilated convolutions."""

import flax.linen as nn
import jax
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Fraction, Size, Sizes, component
from zoo.nn.convolution import Convolution
from zoo.nn.encoder import Encoded, Encoder
from zoo.nn.layers import Dropout, layer_norm
from zoo.padding import zero_padding


@component
class TdnnEncoder(Encoder):
    """Each layer is added to its input, and the sum is normalised."""

    dilations: Sizes = (1, 1, 2, 2, 3, 3)
    """One for each layer."""
    size: Size = 3
    dropout: Fraction = 0.1

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"], lengths: Int[Array, " B"] | None) -> Encoded:
        for number, dilation in enumerate(self.dilations):
            name = f"layer_{number}"
            convolve = Convolution(self.width, size=self.size, dilation=dilation, name=name)
            branch = Dropout(self.dropout)(jax.nn.relu(convolve(zero_padding(x, lengths))))
            x = layer_norm(x + branch, f"norm_{number}")
            self.expose(x, lengths)
        return x, lengths
