"""A model is a front end, an encoder and heads."""

from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Key

from zoo.audio.features import FrontEnd, WhisperLogMel
from zoo.components import component
from zoo.nn import CtcHead, Encoder, FeatureNormalization, Subsampling, TransformerDecoder
from zoo.nn.normalization import Normalization

Variables = dict[str, Any]
Dtype = Literal["auto", "float32", "bfloat16"]


@component
class SpeechModel(nn.Module):
    front_end: FrontEnd
    subsampling: Subsampling
    encoder: Encoder
    ctc: CtcHead | None = None
    decoder: TransformerDecoder | None = None
    normalization: Normalization = "global"
    dtype: Dtype = "auto"
    """Of matrix products. "auto" is float32 on a CPU and bfloat16 on accelerators."""

    def setup(self) -> None:
        self.normalize = FeatureNormalization(self.normalization)

    def __call__(
        self,
        samples: Float[Array, "B N"],
        lengths: Int[Array, " B"],
        tokens: Int[Array, "B U"] | None = None,
    ) -> dict[str, Array]:
        """The encoder's `states` and `lengths`, `ctc` logits, and `decoder` logits for `tokens`."""
        states, lengths = self.encode(*self.features(samples, lengths))
        outputs = {"states": states, "lengths": lengths}
        if self.ctc is not None:
            outputs["ctc"] = self.ctc(states)
        if self.decoder is not None and tokens is not None:
            outputs["decoder"] = self.decoder(tokens, states, self.padding(lengths))
        return outputs

    def features(
        self, samples: Float[Array, "B N"], lengths: Int[Array, " B"]
    ) -> tuple[Float[Array, "B T F"], Int[Array, " B"]]:
        features, lengths = self.front_end(samples, lengths)
        return self.normalize(features, lengths), lengths

    def encode(
        self, features: Float[Array, "B T F"], lengths: Int[Array, " B"]
    ) -> tuple[Float[Array, "B T2 D"], Int[Array, " B"]]:
        features = features.astype(self.compute_dtype)
        x, lengths = self.subsampling(features, lengths, self.encoder.width)
        states, kept = self.encoder(x, self.padding(lengths))
        return states, jnp.full_like(lengths, states.shape[1]) if kept is None else kept

    @nn.nowrap
    def padding(self, lengths: Int[Array, " B"]) -> Int[Array, " B"] | None:
        """The lengths that attention has to mask: none if the front end fills a fixed window."""
        return None if isinstance(self.front_end, WhisperLogMel) else lengths

    @property
    def compute_dtype(self) -> jnp.dtype:
        if self.dtype == "auto":
            return jnp.dtype("float32" if jax.default_backend() == "cpu" else "bfloat16")
        return jnp.dtype(self.dtype)

    @nn.nowrap
    def initialize(self, key: Key[Array, ""]) -> Variables:
        """Random weights for every head."""
        samples = jnp.zeros((1, self.front_end.fft_size * self.subsampling.stride))
        lengths, tokens = jnp.full(1, samples.shape[1]), jnp.zeros((1, 1), int)
        return dict(self.init({"params": key}, samples, lengths, tokens))

    @nn.nowrap
    def shapes(self) -> Variables:
        """The shape and dtype of every weight, without making any."""
        return jax.eval_shape(lambda: self.initialize(jax.random.key(0)))
