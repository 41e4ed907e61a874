"""BEST-RQ (Chiu et al., 2022): the codes come from a random projection that is never trained."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from zoo.audio.features import RawWaveform
from zoo.components import Fraction, Size, component
from zoo.errors import ZooError
from zoo.models.masked_prediction import Audio, PretrainingHead, predict_codes, stretch, unit
from zoo.models.outcome import Outcome
from zoo.nn.layers import precision_of
from zoo.nn.subsampling import stack_frames
from zoo.padding import moments

NOISE = 0.1
LOUDNESS_REMOVED = 0.5
"""From what is quantised. With none, few codes are used. With all, they are hard to predict."""
BIAS_SPEED = 20
"""The bias has to learn the codes' frequencies before the encoder turns constant to supply them."""


@component
class BestRq(PretrainingHead):
    mask_probability: Fraction = 0.04
    codebooks: Size = 1
    """Each has a softmax of its own (Zhang et al., 2023)."""
    codes: Size = 8192
    code_width: Size = 16

    @nn.compact
    def __call__(self, model: Any, audio: Audio) -> Outcome:
        if isinstance(model.front_end, RawWaveform):
            raise ZooError("BestRq quantises features, so it needs a front end such as LogMel.")
        features, lengths = model.features(audio.samples, audio.lengths)
        factor = model.frame_samples // model.front_end.hop
        heard = jnp.minimum(lengths, -(-audio.lengths // model.front_end.hop))
        mean, variance = moments(features, heard)
        inputs, _ = stack_frames((features - mean) * jax.lax.rsqrt(variance + 1e-4), heard, factor)
        inputs -= LOUDNESS_REMOVED * inputs.mean(-1, keepdims=True)

        mask = self.draw_mask(model, audio, inputs.shape[1])
        keys = jax.vmap(jax.random.fold_in, (0, None))(audio.keys, 1)
        noise = NOISE * jax.vmap(lambda key: jax.random.normal(key, features.shape[1:]))(keys)
        hidden = jnp.where(stretch(mask, factor, features.shape[1]), noise, features)
        states, _ = model.encode(hidden, lengths, keys=audio.keys)

        books, width = self.codebooks, states.shape[-1]
        projections = self._fixed("projection", books, inputs.shape[-1], self.code_width)
        entries = self._fixed("codebook", books, self.codes, self.code_width)
        kernels = self.param(
            "kernel", nn.initializers.normal(width**-0.5), (books, width, self.codes)
        )
        biases = self.param("bias", nn.initializers.zeros, (books, self.codes))

        def one_codebook(book: tuple[Array, ...]) -> Outcome:
            projection, entries, kernel, bias = book
            projected = jnp.dot(inputs, projection, precision="highest")
            codes = jnp.dot(projected, unit(entries).T, precision="highest").argmax(-1)
            logits = jnp.dot(
                states,
                kernel.astype(states.dtype),
                precision=precision_of(states),
                preferred_element_type=jnp.float32,
            )
            return predict_codes(logits + BIAS_SPEED * bias, codes, mask)

        # Only one codebook's logits are held at a time.
        run = jax.checkpoint(one_codebook, prevent_cse=False) if books > 1 else one_codebook
        each = jax.lax.map(run, (projections, entries, kernels, biases))
        summed = jax.tree.map(jnp.sum, each._replace(codes={}))
        return summed._replace(codes={name: x[:, 0] for name, x in each.codes.items()})

    def _fixed(self, name: str, *shape: int) -> Array:
        def draw() -> Array:
            return jax.random.normal(self.make_rng("params"), shape)

        return self.variable("statistics", name, draw).value
