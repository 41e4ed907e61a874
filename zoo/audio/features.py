"""Front ends: batches of waveforms to frames of features, on the device, in float32."""

from dataclasses import dataclass, field
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.audio.filters import cosine_basis, hann_window, mel_filters
from zoo.audio.room_tone import with_room_tone
from zoo.components import Count, Fraction, Positive, Size, component
from zoo.errors import ZooError
from zoo.padding import each_row, moments, zero_padding
from zoo.runtime import ROWS, per_device


@dataclass(frozen=True)
class FrontEnd:
    """Frame `t` is centred on sample `t * hop`. Sizes are in samples."""

    sample_rate: Size = 16_000
    window: Size = 400
    hop: Size = 160
    fft_size: Size = 512
    floor: Positive = 1e-8
    """The least power, which bounds the logarithm in digital silence."""
    room_tone: bool = field(default=False, kw_only=True)
    """Fills digital silence with the clip's own background. Gaussians and templates need that."""
    periodic_window: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.window > self.fft_size:
            raise ZooError(f"{type(self).__name__}.window must not exceed its fft_size.")

    @property
    def size(self) -> int:
        """The number of features in a frame."""
        raise NotImplementedError

    @property
    def context(self) -> tuple[int, int]:
        """How many samples before and after its centre a frame depends on."""
        return self.window // 2, self.window - self.window // 2 - 1

    @property
    def cannot_stream(self) -> str | None:
        """Why a frame depends on more than its context, if it does."""
        return "a front end's room_tone needs the whole input" if self.room_tone else None

    def __call__(
        self, samples: Float[Array, "B N"], lengths: Int[Array, " B"]
    ) -> tuple[Float[Array, "B T F"], Int[Array, " B"]]:
        frames = -(-lengths // self.hop)
        if self.room_tone:
            samples = with_room_tone(zero_padding(samples, lengths), lengths, self.hop)
        return self._from_power(self._power(zero_padding(samples, lengths)), frames), frames

    def _power(self, samples: Float[Array, "B N"], edge: str = "constant") -> Float[Array, "B T K"]:
        count, hops = -(-samples.shape[1] // self.hop), -(-self.fft_size // self.hop)
        before = self.fft_size // 2
        after = (count + hops) * self.hop - before - samples.shape[1]
        padded = jnp.pad(samples, ((0, 0), (before, after)), edge)
        # Framing by shifted slices, because a gather is several times slower.
        steps = padded.reshape(len(samples), -1, self.hop)
        frames = jnp.concatenate([steps[:, shift : shift + count] for shift in range(hops)], -1)
        window = hann_window(self.window, self.fft_size, self.periodic_window)
        spectrum = per_device(jnp.fft.rfft, ROWS)(frames[..., : self.fft_size] * window)
        return jnp.square(spectrum.real) + jnp.square(spectrum.imag)

    def _from_power(
        self, power: Float[Array, "B T K"], frames: Int[Array, " B"]
    ) -> Float[Array, "B T F"]:
        raise NotImplementedError


@component
@dataclass(frozen=True)
class Spectrogram(FrontEnd):
    """The natural logarithm of the power in each frequency bin."""

    @property
    def size(self) -> int:
        return self.fft_size // 2 + 1

    def _from_power(
        self, power: Float[Array, "B T K"], frames: Int[Array, " B"]
    ) -> Float[Array, "B T F"]:
        return jnp.log(jnp.maximum(power, self.floor))


@component
@dataclass(frozen=True)
class LogMel(FrontEnd):
    """The natural logarithm of the power in each mel band."""

    mels: Size = 80

    @property
    def size(self) -> int:
        return self.mels

    def _from_power(
        self, power: Float[Array, "B T K"], frames: Int[Array, " B"]
    ) -> Float[Array, "B T F"]:
        return jnp.log(jnp.maximum(self._mel_power(power), self.floor))

    def _mel_power(self, power: Float[Array, "B T K"]) -> Float[Array, "B T F"]:
        filters = mel_filters(self.sample_rate, self.fft_size, self.mels)
        return jnp.dot(power, filters, precision="highest")


@component
@dataclass(frozen=True)
class Mfcc(LogMel):
    """Cepstral coefficients of the mel power in decibels, then `deltas` orders of differences."""

    mels: Size = 40
    coefficients: Size = 13
    deltas: Count = 2
    delta_reach: Size = 2
    """Each difference is a regression over this many frames to either side."""

    @property
    def size(self) -> int:
        return self.coefficients * (1 + self.deltas)

    @property
    def context(self) -> tuple[int, int]:
        before, after = super().context
        reach = self.deltas * self.delta_reach * self.hop
        return before + reach, after + reach

    def _from_power(
        self, power: Float[Array, "B T K"], frames: Int[Array, " B"]
    ) -> Float[Array, "B T F"]:
        decibels = super()._from_power(power, frames) * (10 / np.log(10))
        basis = cosine_basis(self.mels, self.coefficients)
        orders = [jnp.dot(decibels, basis, precision="highest")]
        for _ in range(self.deltas):
            orders.append(self._delta(orders[-1], frames))
        return jnp.concatenate(orders, -1)

    def _delta(
        self, features: Float[Array, "B T C"], frames: Int[Array, " B"]
    ) -> Float[Array, "B T C"]:
        shifts = np.arange(-self.delta_reach, self.delta_reach + 1)
        times = jnp.arange(features.shape[1])[:, None] + shifts
        # Each row repeats its own last frame, so that padding has no effect.
        times = jnp.clip(times, 0, jnp.maximum(frames - 1, 0)[:, None, None])
        neighbours = each_row(features, times)
        return jnp.sum(neighbours * (shifts / np.sum(shifts**2))[:, None], axis=2)


@component
@dataclass(frozen=True)
class WhisperLogMel(LogMel):
    """Whisper's features: always a whole window, filled out with silence, with an 80 dB range."""

    fft_size: Size = 400
    floor: Positive = 1e-10
    frames: Size = 3000

    @property
    def cannot_stream(self) -> str | None:
        return "WhisperLogMel scales a whole window by its loudest frame"

    def __call__(
        self, samples: Float[Array, "B N"], lengths: Int[Array, " B"]
    ) -> tuple[Float[Array, "B T F"], Int[Array, " B"]]:
        missing = self.frames * self.hop - samples.shape[1]
        if missing < 0:
            raise ZooError(f"Whisper takes at most {self.frames * self.hop} samples at a time.")
        features, _ = super().__call__(jnp.pad(samples, ((0, 0), (0, missing))), lengths)
        return features, jnp.full_like(lengths, self.frames)

    def _power(self, samples: Float[Array, "B N"], edge: str = "reflect") -> Float[Array, "B T K"]:
        return super()._power(samples, edge)

    def _from_power(
        self, power: Float[Array, "B T K"], frames: Int[Array, " B"]
    ) -> Float[Array, "B T F"]:
        bels = super()._from_power(power, frames) / np.log(10)
        return (jnp.maximum(bels, bels.max(axis=(1, 2), keepdims=True) - 8) + 4) / 4


@component
@dataclass(frozen=True)
class NemoLogMel(LogMel):
    """Parakeet's features: pre-emphasised, and standardised over each utterance."""

    floor: Positive = 2**-24
    preemphasis: Fraction = 0.97
    periodic_window: ClassVar[bool] = False

    @property
    def cannot_stream(self) -> str | None:
        return "NemoLogMel standardises over the whole input"

    def __call__(
        self, samples: Float[Array, "B N"], lengths: Int[Array, " B"]
    ) -> tuple[Float[Array, "B T F"], Int[Array, " B"]]:
        samples -= self.preemphasis * jnp.pad(samples[:, :-1], ((0, 0), (1, 0)))
        power, frames = self._power(zero_padding(samples, lengths)), lengths // self.hop
        features = jnp.log(self._mel_power(power) + self.floor)
        mean, variance = moments(features, frames)
        unbiased = variance * (frames / jnp.maximum(frames - 1, 1))[:, None, None]
        return (features - mean) / (jnp.sqrt(unbiased) + 1e-5), frames


@component
@dataclass(frozen=True)
class RawWaveform(FrontEnd):
    """The samples themselves, for a `WaveformSubsampling` to learn features from."""

    window: Size = 1
    hop: Size = 1
    fft_size: Size = 1
    floor: Positive = 1e-7
    standardize: bool = True

    @property
    def size(self) -> int:
        return 1

    @property
    def cannot_stream(self) -> str | None:
        return "RawWaveform.standardize needs the whole input" if self.standardize else None

    def __call__(
        self, samples: Float[Array, "B N"], lengths: Int[Array, " B"]
    ) -> tuple[Float[Array, "B N 1"], Int[Array, " B"]]:
        features = samples[..., None]
        if self.standardize:
            mean, variance = moments(features, lengths)
            features = (features - mean) / jnp.sqrt(variance + self.floor)
        return zero_padding(features, lengths), lengths
