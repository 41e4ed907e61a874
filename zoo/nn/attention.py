"""The one multi-head attention: over its own input, over a cache, or over an encoder's states."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.errors import ZooError
from zoo.nn.kernels import MASKED, Kernel, attend
from zoo.nn.layers import Linear, precision_of
from zoo.nn.long_attention import attend_in_windows, attend_linearly, block_size
from zoo.nn.masks import Mask
from zoo.nn.past import with_past
from zoo.nn.positions import Positions, RelativePositions, rotate


class KeysValues(NamedTuple):
    keys: Float[Array, "B H S E"]
    values: Float[Array, "B H S E"]

    def write(self, new: "KeysValues", positions: Int[Array, "B T"]) -> "KeysValues":
        """This cache with `new` written at each row's own positions. It wraps around."""
        rows, size = jnp.arange(len(self.keys))[:, None, None], self.keys.shape[2]
        index = rows, jnp.arange(self.keys.shape[1])[:, None], positions[:, None] % size
        return jax.tree.map(lambda old, x: old.at[index].set(x, unique_indices=True), self, new)


class Attention(nn.Module):
    width: int
    heads: int
    positions: Positions = "none"
    kernel: Kernel = "auto"
    linear: bool = False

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

        def turn(x: Array) -> Array:
            return rotate(x, positions) if self.positions == "rotary" else x

        relative = self.relative if self.positions == "relative" else None
        if self.linear:
            if mask.causal or not mask.is_plain:
                raise ZooError("Linear attention sees every frame, and so takes no window.")
            if relative is not None:
                raise ZooError("Linear attention takes no relative positions. Try 'rotary' ones.")
            return self._join(attend_linearly(query, *seen, mask.lengths, turn)), seen
        if mask.heard is not None:
            return self._join(self._attend_to_stream(query, seen, mask)), seen
        query, seen = turn(query), seen._replace(keys=turn(seen.keys))
        if cache is not None:
            if relative is not None:
                raise ZooError("A cache works with rotary or absolute positions, not relative.")
            seen = cache.write(seen, positions)
        elif mask.window and mask.chunk is None:
            window = mask.window[0], 0 if mask.causal else mask.window[1]
            if x.shape[1] > block_size(window) + sum(window):
                attended = attend_in_windows(query, *seen, mask.lengths, window, relative)
                return self._join(attended), seen
        if relative is not None:
            query, bias = relative(query)
        return self._join(attend(query, *seen, mask, bias, self.kernel)), seen

    def _attend_to_stream(
        self, query: Float[Array, "B H T E"], new: KeysValues, mask: Mask
    ) -> Float[Array, "B H T E"]:
        """Positions count from the oldest key, so that they stay small however long it runs."""
        assert mask.heard is not None and mask.lengths is not None
        assert isinstance(mask.history, int)
        frames, bias = query.shape[2], None
        before, after = mask.window or (mask.history, frames)
        before = min(before, mask.history)
        keys, values = (with_past(self, name, mask, x, before) for name, x in new._asdict().items())
        if self.positions == "rotary":
            places = jnp.arange(before + frames)[None]
            query, keys = rotate(query, places[:, before:]), rotate(keys, places)
        elif self.positions == "relative":
            query, bias = self.relative(query, before)
        seen = Mask(before + mask.lengths, window=(0, before + after), earliest=before - mask.heard)
        return attend(query, keys, values, seen, bias, "xla")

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


def mean_attention(
    queries: Float[Array, "B U A E"],
    keys: Float[Array, "B A S E"],
    lengths: Int[Array, " B"] | None,
) -> Float[Array, "B U S"]:
    """The weights of some heads, averaged. One head's are held at a time."""
    (rows, count, heads, size), frames = queries.shape, keys.shape[2]
    allowed = Mask(lengths).dense(count, frames)

    def add_head(total: Array, head: Array) -> tuple[Array, None]:
        scores = jnp.einsum(
            "bue,bse->bus",
            queries[:, :, head],
            keys[:, head],
            precision=precision_of(keys),
            preferred_element_type=jnp.float32,
        )
        return total + jax.nn.softmax(jnp.where(allowed, scores * size**-0.5, MASKED)), None

    return jax.lax.scan(add_head, jnp.zeros((rows, count, frames)), jnp.arange(heads))[0] / heads
