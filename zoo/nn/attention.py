"""The one multi-head attention: over its own input, over a cache, or over an encoder's states."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.errors import ZooError
from zoo.nn.kernels import Kernel, attend
from zoo.nn.layers import Linear
from zoo.nn.masks import Mask
from zoo.nn.positions import Positions, RelativePositions, rotate


class KeysValues(NamedTuple):
    keys: Float[Array, "B H S E"]
    values: Float[Array, "B H S E"]

    def write(self, new: "KeysValues", positions: Int[Array, "B T"]) -> "KeysValues":
        """This cache with `new` written at each row's own positions."""
        rows = jnp.arange(len(self.keys))[:, None, None]
        index = rows, jnp.arange(self.keys.shape[1])[:, None], positions[:, None]
        return jax.tree.map(lambda old, x: old.at[index].set(x, unique_indices=True), self, new)


class Attention(nn.Module):
    width: int
    heads: int
    positions: Positions = "none"
    kernel: Kernel = "auto"

    def setup(self) -> None:
        if self.width % (self.heads * (2 if self.positions == "rotary" else 1)):
            size = "an even size" if self.positions == "rotary" else "one size"
            raise ZooError(f"A width of {self.width} does not give {self.heads} heads of {size}.")
        self.query, self.key, self.value, self.output = (Linear(self.width) for _ in range(4))
        if self.positions == "relative":
            self.relative = RelativePositions()

    def __call__(
        self, x: Float[Array, "B T D"], mask: Mask, cache: KeysValues | None = None
    ) -> tuple[Float[Array, "B T D"], KeysValues]:
        """Self-attention. With a cache, `x` continues each row from `mask.start`."""
        query, seen, bias = self._split(self.query(x)), self.project(x), None
        positions = mask.query_positions(x.shape[1])
        if self.positions == "rotary":
            query, seen = rotate(query, positions), seen._replace(keys=rotate(seen.keys, positions))
        if self.positions == "relative":
            if cache is not None:
                raise ZooError("A cache works with rotary or absolute positions, not relative.")
            query, bias = self.relative(query)
        if cache is not None:
            seen = cache.write(seen, positions)
        return self._join(attend(query, *seen, mask, bias, self.kernel)), seen

    def cross(
        self, x: Float[Array, "BK T D"], memory: KeysValues, mask: Mask
    ) -> tuple[Float[Array, "BK T D"], Float[Array, "BK T D"]]:
        """Cross-attention, and its queries. Each K rows, such as a beam, share a row of memory."""
        queries = self.query(x)
        shared = self._split(queries.reshape(len(memory.keys), -1, self.width))
        attended = self._join(attend(shared, *memory, mask, kernel=self.kernel))
        return attended.reshape(x.shape), queries

    def project(self, x: Float[Array, "B S D"]) -> KeysValues:
        return KeysValues(self._split(self.key(x)), self._split(self.value(x)))

    def _split(self, x: Float[Array, "B T D"]) -> Float[Array, "B H T E"]:
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

    def _join(self, x: Float[Array, "B H T E"]) -> Float[Array, "B T D"]:
        return self.output(x.swapaxes(1, 2).reshape(len(x), -1, self.width))
