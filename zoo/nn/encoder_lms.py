"""Language models made of a TransformerEncoder, as GPT-2 and BERT are. They score whole texts."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.nn.language_models import LanguageModel
from zoo.nn.layers import ACTIVATIONS, Linear, precision_of
from zoo.nn.positions import AbsolutePositions
from zoo.nn.transformer import TransformerEncoder
from zoo.padding import each_row


class EncoderLm(LanguageModel):
    """Its output layer shares the embedding. It is causal if the encoder's window is."""

    encoder: TransformerEncoder = TransformerEncoder()
    first: int = 0
    last: int = 0

    @property
    def most_tokens(self) -> int:
        return self.encoder.max_positions

    @property
    def marks(self) -> tuple[int, int]:
        return self.first, self.last

    def setup(self) -> None:
        shape = self.vocabulary, self.encoder.width
        self.embedding = self.param("embedding", nn.initializers.normal(0.02), shape)

    def read(
        self, tokens: Int[Array, "B U"]
    ) -> tuple[Float[Array, "B U V"], Float[Array, "B U W"]]:
        hidden = self.encoder(self.look_up(self.embedding, tokens), None)[0]
        return self.logits(hidden), hidden

    def logits(self, x: Float[Array, "... W"]) -> Float[Array, "... V"]:
        table, precision = self.embedding.astype(x.dtype), precision_of(x)
        return jnp.einsum(
            "...w,vw->...v", x, table, precision=precision, preferred_element_type=jnp.float32
        )


class MaskedLm(EncoderLm):
    """Predicts the symbol at each place, from those on both sides (Devlin et al., 2019)."""

    mask: int = 0
    unknown: int = 0
    segments: int = 0
    """How many kinds of sentence have a vector of their own. Every text is of the first."""

    def setup(self) -> None:
        super().setup()
        width, zeros = self.encoder.width, nn.initializers.zeros
        self.positions = AbsolutePositions("learned", self.encoder.max_positions)
        self.input_norm, self.output_norm = (nn.LayerNorm(self.encoder.epsilon) for _ in range(2))
        self.transform, self.bias = Linear(width), self.param("bias", zeros, (self.vocabulary,))
        if self.segments:
            self.segment = self.param("segment", zeros, (self.segments, width))

    def read(
        self, tokens: Int[Array, "B U"]
    ) -> tuple[Float[Array, "B U V"], Float[Array, "B U W"]]:
        hidden = self._encode(tokens, None)
        return self.logits(hidden), hidden

    def logits(self, x: Float[Array, "... W"]) -> Float[Array, "... V"]:
        x = ACTIVATIONS[self.encoder.activation](self.transform(x))
        return super().logits(self.output_norm(x).astype(x.dtype)) + self.bias

    def score(
        self, tokens: Int[Array, "B U"], lengths: Int[Array, " B"], given: Int[Array, " B"]
    ) -> Float[Array, " B"]:
        """The log probability of just the symbol after each row's first `given`, once masked."""
        masked = jnp.where(jnp.arange(tokens.shape[1]) == given[:, None], self.mask, tokens)
        logits = self.logits(each_row(self._encode(masked, lengths), given))
        return each_row(jax.nn.log_softmax(logits), each_row(tokens, given))

    def _encode(
        self, tokens: Int[Array, "B U"], lengths: Int[Array, " B"] | None
    ) -> Float[Array, "B U W"]:
        x = self.positions(self.look_up(self.embedding, tokens), jnp.arange(tokens.shape[1])[None])
        if self.segments:
            x += self.segment[0].astype(x.dtype)
        return self.encoder(self.input_norm(x).astype(x.dtype), lengths)[0]
