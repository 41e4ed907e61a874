"""What a model asks of an encoder."""

from collections.abc import Callable
from typing import Any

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

    @property
    def cannot_stream(self) -> str | None:
        """Why it cannot run in chunks. One that can takes `Chunks` as its third argument."""
        return f"{type(self).__name__} needs its whole input"

    @property
    def is_causal(self) -> bool:
        """Whether no frame depends on a later one, even without chunks."""
        return False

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


def attention_obstacle(encoder: Any) -> str | None:
    """What keeps an encoder with attention from running in chunks."""
    name = type(encoder).__name__
    if encoder.linear_attention:
        return f"{name}.linear_attention sees every frame"
    if encoder.positions not in ("relative", "rotary", "none"):
        return f"{name}.positions must be 'relative', 'rotary' or 'none'"
    return None
