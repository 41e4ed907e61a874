"""How an LSTM decoder chooses its frames: by dot product, additively, or aware of location.

K is the number of hypotheses that share an utterance's keys.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from zoo.components import Size, component
from zoo.nn.convolution import Convolution
from zoo.nn.kernels import MASKED
from zoo.nn.layers import Linear, precision_of


class Look(NamedTuple):
    weights: Float[Array, "B K S"]
    """Of the frames that make the context."""
    alignment: Float[Array, "B K S"]
    """Where the decoder now stands, which the next step is told."""


class SpellerAttention(nn.Module):
    width: Size = 256

    def setup(self) -> None:
        self.key, self.query = Linear(self.width), Linear(self.width, use_bias=False)

    def keys(self, states: Float[Array, "B S D"]) -> Float[Array, "B S A"]:
        return self.key(states)

    def __call__(
        self,
        query: Float[Array, "B K W"],
        keys: Float[Array, "B S A"],
        previous: Float[Array, "B K S"],
        allowed: Bool[Array, "B #K S"],
        noise: Float[Array, "B K S"] | None,
        searching: bool,
    ) -> Look:
        """`noise` is standard normal in training, and None otherwise."""
        energies = self.energies(self.query(query), keys, previous)
        weights = jax.nn.softmax(jnp.where(allowed, energies, MASKED))
        return Look(weights, weights)

    def energies(
        self,
        query: Float[Array, "B K A"],
        keys: Float[Array, "B S A"],
        previous: Float[Array, "B K S"],
    ) -> Float[Array, "B K S"]:
        raise NotImplementedError


def dot_energies(
    query: Float[Array, "B K A"], keys: Float[Array, "B S A"]
) -> Float[Array, "B K S"]:
    return jnp.einsum(
        "bka,bsa->bks",
        query * keys.shape[-1] ** -0.5,
        keys,
        precision=precision_of(keys),
        preferred_element_type=jnp.float32,
    )


@component
class DotProductAttention(SpellerAttention):
    """That of Listen, Attend and Spell (Chan et al., 2016), scaled."""

    def energies(
        self,
        query: Float[Array, "B K A"],
        keys: Float[Array, "B S A"],
        previous: Float[Array, "B K S"],
    ) -> Float[Array, "B K S"]:
        return dot_energies(query, keys)


@component
class AdditiveAttention(SpellerAttention):
    """Bahdanau et al. (2015)."""

    def setup(self) -> None:
        super().setup()
        self.energy = Linear(1, use_bias=False, float32_output=True)

    def energies(
        self,
        query: Float[Array, "B K A"],
        keys: Float[Array, "B S A"],
        previous: Float[Array, "B K S"],
    ) -> Float[Array, "B K S"]:
        return self.energy(jnp.tanh(query[:, :, None] + keys[:, None]))[..., 0]


@component
class LocationAwareAttention(SpellerAttention):
    """Additive, with a convolution of the previous step's weights (Chorowski et al., 2015)."""

    filters: Size = 10
    size: Size = 31

    def setup(self) -> None:
        super().setup()
        self.convolution = Convolution(self.filters, use_bias=False, size=self.size)
        self.location = Linear(self.width, use_bias=False)
        self.energy = Linear(1, use_bias=False, float32_output=True)

    def energies(
        self,
        query: Float[Array, "B K A"],
        keys: Float[Array, "B S A"],
        previous: Float[Array, "B K S"],
    ) -> Float[Array, "B K S"]:
        rows = previous.reshape(-1, previous.shape[-1], 1).astype(keys.dtype)
        location = self.location(self.convolution(rows)).reshape(*previous.shape, -1)
        return self.energy(jnp.tanh(query[:, :, None] + keys[:, None] + location))[..., 0]
