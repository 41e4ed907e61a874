"""What a model asks of an encoder."""

from collections.abc import Callable

import flax.linen as nn
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Size
from zoo.nn.layers import scan_layers

Encoded = tuple[Float[Array, "B T2 D"], Int[Array, " B"] | None]


class Encoder(nn.Module):
    width: Size = 256

    @property
    def stride(self) -> int:
        """How many input frames lie between its output frames."""
        return 1

    def __call__(self, x: Float[Array, "B T D"], lengths: Int[Array, " B"] | None) -> Encoded:
        """Returns states and their lengths. No lengths means that no row is padded."""
        raise NotImplementedError

    @nn.nowrap
    def expose(self, states: Float[Array, "B T D"], lengths: Int[Array, " B"] | None) -> None:
        """Offers the next layer's output to objectives, in the "intermediates" collection."""
        self.sow("intermediates", "layer_outputs", (states, lengths))

    @nn.nowrap
    def run_layers(
        self,
        layer: nn.Module,
        count: int,
        x: Float[Array, "B T D"],
        lengths: Int[Array, " B"] | None,
        run: Callable[[nn.Module, Array], Array],
        finish: Callable[[Array], Array] = lambda x: x,
    ) -> Encoded:
        """Scans copies of a layer. `finish` is applied to the result, and to what is exposed."""
        wanted = self.is_mutable_collection("intermediates")

        def one(layer: nn.Module, x: Array) -> tuple[Array, Array | None]:
            x = run(layer, x)
            return x, x if wanted else None

        x, outputs = scan_layers(layer, count, x, one)
        for output in outputs if wanted else ():
            self.expose(finish(output), lengths)
        return finish(x), lengths
