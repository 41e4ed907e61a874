"""Speed perturbation (Ko et al., 2015) and SpecAugment (Park et al., 2019)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import soxr
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from zoo.audio.reading import Waveform
from zoo.components import Count, Fraction, component


def change_speed(samples: Waveform, speed: float, sample_rate: int) -> Waveform:
    """Plays the samples `speed` times as fast, which shifts the pitch too."""
    return samples if speed == 1 else soxr.resample(samples, sample_rate * speed, sample_rate)


@component
@dataclass(frozen=True)
class SpecAugment:
    """Zeroes bands of normalised features and spans of frames."""

    frequency_masks: Count = 2
    frequency_width: Count = 27
    time_masks: Count = 10
    time_fraction: Fraction = 0.05
    """The widest time mask, as a share of the utterance."""

    def __call__(
        self, features: Float[Array, "B T F"], lengths: Int[Array, " B"], keys: Key[Array, " B"]
    ) -> Float[Array, "B T F"]:
        _, frames, bands = features.shape
        count = self.time_masks + self.frequency_masks
        draws = jax.vmap(lambda key: jax.random.uniform(key, (count, 2)))(keys)
        time_draws, band_draws = jnp.split(draws, [self.time_masks], axis=1)
        widest = jnp.floor(self.time_fraction * lengths)
        times = _spans(time_draws, widest[:, None], lengths[:, None], frames)
        frequencies = _spans(band_draws, min(self.frequency_width, bands), bands, bands)
        return jnp.where(times[:, :, None] | frequencies[:, None, :], 0.0, features)


def _spans(
    draws: Float[Array, "B M 2"], widest: Array | int, extent: Array | int, size: int
) -> Bool[Array, "B size"]:
    widths = jnp.floor(draws[..., 0] * (widest + 1))
    starts = jnp.floor(draws[..., 1] * (extent - widths + 1))
    offsets = jnp.arange(size) - starts[..., None]
    return jnp.any((offsets >= 0) & (offsets < widths[..., None]), axis=1)
