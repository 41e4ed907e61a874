"""wav2vec 2.0 (Baevski et al., 2020): a masked frame has to pick out its own quantised input."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.components import Fraction, Positive, Size, Weight, component
from zoo.models.masked_prediction import Audio, PretrainingHead, tally, unit
from zoo.models.outcome import Outcome
from zoo.nn.kernels import MASKED
from zoo.nn.layers import Linear, layer_norm


@component
class Wav2Vec2(PretrainingHead):
    mask_probability: Fraction = 0.065
    codebooks: Size = 2
    codes: Size = 320
    width: Size = 256
    negatives: Size = 100
    """All of a clip's other masked frames stand for this many, so nothing is sampled."""
    temperature: Positive = 0.1
    diversity_weight: Weight = 0.1
    gumbel_start: Positive = 2.0
    gumbel_end: Positive = 0.5
    gumbel_decay: Fraction = 0.999995

    @nn.compact
    def __call__(self, model: Any, audio: Audio) -> Outcome:
        states, mask, inputs = self.encode_masked_frames(model, audio)
        books, width = self.codebooks, inputs.shape[-1]
        # Logits far above the Gumbel noise make the codes depend on the audio from the first step.
        chooser = self.param("chooser", nn.initializers.normal(1), (width, books * self.codes))
        logits = layer_norm(inputs, "norm").astype(jnp.float32) @ chooser
        logits = logits.reshape(*mask.shape, books, self.codes)
        choices, codes = self._choose(logits, audio)
        shape = books, self.codes, -(-self.width // books)
        entries = self.param("codebook", nn.initializers.normal(1), shape)
        quantised = jnp.einsum("btgv,gve->btge", choices, entries).reshape(*mask.shape, -1)
        targets = unit(Linear(self.width, name="target")(quantised.astype(states.dtype)))
        guesses = unit(Linear(self.width, name="projection")(states))
        scores = jnp.einsum("bte,bse->bts", guesses, targets, precision="highest")
        losses, right = self._contrast(scores / self.temperature, codes, mask)

        count = mask.sum(dtype=jnp.float32)
        chances = jnp.sum(jax.nn.softmax(logits), (0, 1), where=mask[..., None, None])
        chances /= jnp.maximum(count, 1)
        unused = 1 - jnp.exp(-jnp.sum(chances * jnp.log(chances + 1e-7), -1)).mean() / self.codes
        return Outcome(
            {
                "contrastive": (jnp.sum(losses, where=mask), count),
                "diversity": (unused * count, count),
            },
            counters={},
            state={},
            weights={"diversity": self.diversity_weight},
            rates={"accuracy": (jnp.sum(right, where=mask, dtype=jnp.float32), count)},
            codes={
                "codebook": jax.vmap(tally, (2, None, None))(logits.argmax(-1), mask, self.codes)
            },
        )

    def _choose(
        self, logits: Float[Array, "B T G V"], audio: Audio
    ) -> tuple[Float[Array, "B T G V"], Int[Array, "B T G"]]:
        """One-hot choices with a Gumbel softmax's gradient. Outside training, the likeliest."""
        if self.has_rng("dropout"):
            keys = jax.vmap(jax.random.fold_in, (0, None))(audio.keys, 1)
            logits += jax.vmap(lambda key: jax.random.gumbel(key, logits.shape[1:]))(keys)
        heat = jnp.maximum(self.gumbel_start * self.gumbel_decay**audio.step, self.gumbel_end)
        soft, codes = jax.nn.softmax(logits / heat), logits.argmax(-1)
        return jax.nn.one_hot(codes, self.codes) + soft - jax.lax.stop_gradient(soft), codes

    def _contrast(
        self, scores: Float[Array, "B T T"], codes: Int[Array, "B T G"], mask: Bool[Array, "B T"]
    ) -> tuple[Float[Array, "B T"], Bool[Array, "B T"]]:
        """A frame with the very same codes is no distractor."""
        own = jnp.diagonal(scores, axis1=1, axis2=2)
        differs = (codes[:, :, None] != codes[:, None]).any(-1) & mask[:, None]
        others = jnp.where(differs, scores, MASKED)
        weight = jnp.log(self.negatives / jnp.maximum(mask.sum(1, keepdims=True) - 1, 1))
        losses = jnp.logaddexp(own, jax.nn.logsumexp(others, -1) + weight) - own
        return losses, differs.any(-1) & (own > others.max(-1))
