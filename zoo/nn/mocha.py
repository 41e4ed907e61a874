"""Monotonic chunkwise attention (Chiu and Raffel, 2018).

The decoder moves on from where it last stopped until it chooses to stop again, and attends to the
chunk that ends there. Training takes the expectation over those choices, and a search makes them.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from zoo.components import Size, Weight, component
from zoo.nn.kernels import MASKED
from zoo.nn.layers import Linear
from zoo.nn.speller_attention import Look, SpellerAttention, dot_energies


@component
class MonotonicChunkwiseAttention(SpellerAttention):
    chunk: Size = 4
    noise: Weight = 1.0
    """Added to the energies of stopping in training, which drives the choices to 0 or 1."""
    offset: float = -2.0
    """Added to them always, so that a new model tends to move on."""

    def setup(self) -> None:
        # One half of the width decides where to stop, and the other weighs the chunk.
        self.key, self.query = Linear(2 * self.width), Linear(2 * self.width, use_bias=False)
        self.energy = Linear(1, float32_output=True)

    def __call__(
        self,
        query: Float[Array, "B K W"],
        keys: Float[Array, "B S A"],
        previous: Float[Array, "B K S"],
        allowed: Bool[Array, "B #K S"],
        noise: Float[Array, "B K S"] | None,
        searching: bool,
    ) -> Look:
        stop_query, chunk_query = jnp.split(self.query(query), 2, axis=-1)
        stop_keys, chunk_keys = jnp.split(keys, 2, axis=-1)
        energies = self.energy(jnp.tanh(stop_query[:, :, None] + stop_keys[:, None]))[..., 0]
        energies += self.offset + (0 if noise is None else self.noise * noise)
        if searching:
            alignment = first_stop(allowed & (energies >= 0), previous)
        else:
            alignment = expected_stop(jnp.where(allowed, jax.nn.sigmoid(energies), 0), previous)
        weights = chunk_weights(alignment, dot_energies(chunk_query, chunk_keys), self.chunk)
        return Look(weights, alignment)


def first_stop(stops: Bool[Array, "*B S"], previous: Float[Array, "*B S"]) -> Float[Array, "*B S"]:
    """One-hot, at or after the previous stop. It is all zero once the frames have run out."""
    frame = jnp.arange(stops.shape[-1])
    ahead = stops & previous.any(-1, keepdims=True) & (frame >= previous.argmax(-1, keepdims=True))
    return (ahead & (frame == ahead.argmax(-1, keepdims=True))).astype(jnp.float32)


def expected_stop(
    chances: Float[Array, "*B S"], previous: Float[Array, "*B S"]
) -> Float[Array, "*B S"]:
    """The probability of stopping at each frame.

    That of reaching one is `reach[s] = (1 - chances[s - 1]) * reach[s - 1] + previous[s]`. The
    paper solves this by dividing by a cumulative product, which underflows. A scan only multiplies.
    """

    def combine(early: tuple[Array, Array], late: tuple[Array, Array]) -> tuple[Array, Array]:
        return early[0] * late[0], early[1] * late[0] + late[1]

    passing = _delay(1 - chances, 1, 0.0)
    return (
        chances * jax.lax.associative_scan(combine, (passing, previous), axis=chances.ndim - 1)[1]
    )


def chunk_weights(
    stops: Float[Array, "*B S"], energies: Float[Array, "*B S"], chunk: int
) -> Float[Array, "*B S"]:
    """Shares each stop's probability over its chunk, by a softmax with the chunk's own maximum."""
    backs = range(min(chunk, stops.shape[-1]))
    shares = stops * jax.nn.softmax(jnp.stack([_delay(energies, n, MASKED) for n in backs]), 0)
    return jnp.stack([_delay(shares[n], -n, 0.0) for n in backs]).sum(0)


def _delay(x: Float[Array, "*B S"], frames: int, fill: float) -> Float[Array, "*B S"]:
    edges = [*[(0, 0, 0)] * (x.ndim - 1), (frames, -frames, 0)]
    return jax.lax.pad(x, jnp.array(fill, x.dtype), edges)
