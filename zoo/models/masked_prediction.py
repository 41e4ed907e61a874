"""What the self-supervised heads share: masking spans of frames, and predicting their codes."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from zoo.components import Fraction, Size
from zoo.losses.softmax import log_softmax_at
from zoo.models.outcome import Outcome
from zoo.padding import valid_frames


class Audio(NamedTuple):
    samples: Float[Array, "B N"]
    lengths: Int[Array, " B"]
    keys: Key[Array, " B"]
    step: Int[Array, ""]


class Masked(NamedTuple):
    states: Float[Array, "B T D"]
    mask: Bool[Array, "B T"]
    inputs: Float[Array, "B T F"]
    """What lay under each frame, masked or not."""


class PretrainingHead(nn.Module):
    mask_probability: Fraction = 0.08
    """The chance that a span starts at an encoder frame. Every clip has at least one."""
    mask_frames: Size = 10

    def __call__(self, model: Any, audio: Audio) -> Outcome:
        """`model` is the bound SpeechModel. It has to use every weight."""
        raise NotImplementedError

    @nn.nowrap
    def draw_mask(self, model: Any, audio: Audio, frames: int) -> Bool[Array, "B T"]:
        """It depends on no weight, and leaves out a last frame that is not whole."""
        lengths = model.whole_frames(audio.lengths)
        draws = jax.vmap(lambda key: jax.random.uniform(key, (frames,)))(audio.keys)
        room = jnp.maximum(lengths - self.mask_frames + 1, 1)
        draws = jnp.where(valid_frames(room, frames), draws, 1)
        starts = jnp.cumsum((draws < self.mask_probability) | (draws == draws.min(1)[:, None]), 1)
        earlier = jnp.pad(starts, ((0, 0), (self.mask_frames, 0)))[:, :frames]
        return (starts > earlier) & valid_frames(lengths, frames)

    @nn.nowrap
    def encode_masked_frames(self, model: Any, audio: Audio) -> Masked:
        """Puts a learnt vector in place of subsampled frames, inside a compact method."""
        features, lengths = model.features(audio.samples, audio.lengths)
        features, stride = features.astype(model.compute_dtype), model.encoder.stride
        x, lengths = model.subsampling(features, lengths, model.encoder.width)
        mask = self.draw_mask(model, audio, -(-x.shape[1] // stride))
        vector = self.param("mask_vector", nn.initializers.uniform(1), x.shape[-1:])
        hidden = jnp.where(stretch(mask, stride, x.shape[1]), vector.astype(x.dtype), x)
        return Masked(model.encode_frames(hidden, lengths, audio.keys)[0], mask, x[:, ::stride])


def stretch(mask: Bool[Array, "B T"], factor: int, frames: int) -> Bool[Array, "B frames 1"]:
    return mask.repeat(factor, 1)[:, :frames, None]


def unit(x: Float[Array, "... D"]) -> Float[Array, "... D"]:
    x = x.astype(jnp.float32)
    return x * jax.lax.rsqrt(jnp.square(x).sum(-1, keepdims=True) + 1e-12)


def tally(codes: Int[Array, "B T"], mask: Bool[Array, "B T"], size: int) -> Float[Array, " size"]:
    return jnp.zeros(size).at[codes].add(mask.astype(jnp.float32))


def predict_codes(
    logits: Float[Array, "B T V"], codes: Int[Array, "B T"], mask: Bool[Array, "B T"]
) -> Outcome:
    """The cross-entropy of the masked frames' codes."""
    count, guesses = mask.sum(dtype=jnp.float32), logits.argmax(-1)
    total = -jnp.sum(log_softmax_at(logits, codes[..., None])[..., 0], where=mask)
    right = jnp.sum(guesses == codes, where=mask, dtype=jnp.float32)
    chosen = {"codebook": codes, "prediction": guesses}
    tallies = {name: tally(x, mask, logits.shape[-1])[None] for name, x in chosen.items()}
    return Outcome({"masked": (total, count)}, {}, {}, {}, {"accuracy": (right, count)}, tallies)
