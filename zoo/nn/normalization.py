"""Brings each feature to zero mean and unit variance."""

from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.nn.masks import zero_padding

Normalization = Literal["global", "utterance", "none"]
VARIANCE_FLOOR = 1e-4


def moments(
    features: Float[Array, "B T F"], lengths: Int[Array, " B"]
) -> tuple[Float[Array, "B 1 F"], Float[Array, "B 1 F"]]:
    """Each row's mean and variance over time; zero for a row that is all padding."""
    count = jnp.maximum(lengths, 1)[:, None, None]
    mean = zero_padding(features, lengths).sum(1, keepdims=True) / count
    return mean, jnp.square(zero_padding(features - mean, lengths)).sum(1, keepdims=True) / count


class FeatureNormalization(nn.Module):
    """Global statistics are those of the training data, in the "statistics" collection."""

    kind: Normalization = "global"

    @nn.compact
    def __call__(
        self, features: Float[Array, "B T F"], lengths: Int[Array, " B"]
    ) -> Float[Array, "B T F"]:
        if self.kind == "none":
            return features
        if self.kind == "utterance":
            mean, variance = moments(features, lengths)
        else:
            mean = self.variable("statistics", "mean", jnp.zeros, features.shape[-1]).value
            variance = self.variable("statistics", "variance", jnp.ones, features.shape[-1]).value
        return (features - mean) * jax.lax.rsqrt(variance + VARIANCE_FLOOR)
