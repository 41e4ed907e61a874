"""What stands between the features and a head that reads them as they are."""

from jax import Array
from jaxtyping import Float, Int

from zoo.components import component
from zoo.nn import Encoder, Subsampling
from zoo.nn.encoder import Encoded
from zoo.nn.subsampling import Frames


@component
class NoSubsampling(Subsampling):
    @property
    def stride(self) -> int:
        return 1

    @property
    def context(self) -> tuple[int, int]:
        return 0, 0

    def __call__(self, x: Float[Array, "B T F"], lengths: Int[Array, " B"], width: int) -> Frames:
        return x, lengths


@component
class NoEncoder(Encoder):
    def __call__(self, x: Float[Array, "B T D"], lengths: Int[Array, " B"] | None) -> Encoded:
        return x, lengths
