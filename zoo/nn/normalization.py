"""Brings each feature or channel to zero mean and unit variance."""

from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.padding import moments

Normalization = Literal["global", "utterance", "none"]
VARIANCE_FLOOR = 1e-4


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


class ChannelNorm(nn.Module):
    """Standardises each channel, by fixed statistics or by those of each row's own frames.

    The first is an imported BatchNorm, frozen. The second is GroupNorm with a group per channel.
    """

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T D"], lengths: Int[Array, " B"] | None = None
    ) -> Float[Array, "B T D"]:
        wide, width = x.astype(jnp.float32), x.shape[-1]
        if lengths is None:
            mean = self.variable("statistics", "mean", jnp.zeros, width).value
            variance = self.variable("statistics", "variance", jnp.ones, width).value
        else:
            mean, variance = moments(wide, lengths)
        scale = self.param("scale", nn.initializers.ones, (width,)) * jax.lax.rsqrt(variance + 1e-5)
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return ((wide - mean) * scale + bias).astype(x.dtype)
