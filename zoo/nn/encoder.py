"""What a model asks of an encoder."""

import flax.linen as nn
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Size


class Encoder(nn.Module):
    width: Size = 256

    def __call__(
        self, x: Float[Array, "B T D"], lengths: Int[Array, " B"] | None
    ) -> tuple[Float[Array, "B T2 D"], Int[Array, " B"] | None]:
        """Returns states and their lengths. No lengths means that no row is padded."""
        raise NotImplementedError
