"""Blocks of any scale, channels and rate, to mono float32 samples at one rate."""

import numbers
from typing import Any

import numpy as np
import soxr
from jaxtyping import Float, Shaped

from zoo.errors import AudioError, ZooError

LOWEST_RATE, HIGHEST_RATE = 1_000, 768_000
MOST_CHANNELS, USUAL_CHANNELS = 64, 8
LOUDEST_FLOAT = 64
"""Mixing may pass full scale a little. Beyond this, the floats are unscaled integers."""
MIXED_TOGETHER = 256
NOTHING = np.zeros(0, np.float32)


def check_scale(array: Shaped[np.ndarray, "N C"]) -> None:
    kind, is_signed = array.dtype.kind, array.size and array.dtype.kind in "fi"
    peak = max(float(array.max()), -float(array.min())) if is_signed else 0
    if kind == "f" and LOUDEST_FLOAT < peak < np.inf:
        raise AudioError(f"it peaks at {peak:.0f}, but floats run from -1 to 1: divide by 32768")
    if array.dtype == np.int32 and 0 < peak <= 1 << 15:
        raise AudioError("it is int32, but holds 16-bit values: convert it to int16")
    if kind != "f" and array.dtype.name not in ("uint8", "int8", "int16", "int32"):
        raise AudioError(
            f"{array.dtype} has no known full scale: use int16, or floats from -1 to 1"
        )


def to_floats(array: Shaped[np.ndarray, "N C"]) -> Float[np.ndarray, "N C"]:
    scale = 1 if array.dtype.kind == "f" else 1 << (8 * array.dtype.itemsize - 1)
    return (array.astype(np.float32) - (scale if array.dtype.kind == "u" else 0)) / scale


def check_finite(block: Float[np.ndarray, "N C"]) -> None:
    if not np.isfinite(block).all():
        raise AudioError("it holds NaN or infinite samples")


def check_rate(rate: float) -> None:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise AudioError(f"its rate, {rate} Hz, is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")


class Converter:
    """Mixes and resamples one block after another. Their rate and channels may change part-way."""

    def __init__(self, rate: int) -> None:
        self._rate, self._form = rate, (0.0, 0)
        self._products: Float[np.ndarray, "C C"] = np.zeros((1, 1))
        self._resampler: soxr.ResampleStream | None = None

    def convert(self, block: Float[np.ndarray, "N C"], rate: float) -> Float[np.ndarray, " M"]:
        check_finite(block)
        if self._form != (form := (rate, block.shape[1])):
            check_rate(rate)
            earlier, self._form, self._products = self.flush(), form, np.zeros((1, 1))
            self._resampler = (
                None if rate == self._rate else soxr.ResampleStream(rate, self._rate, 1)
            )
            return np.concatenate([earlier, self.convert(block, rate)])
        mixed = np.ascontiguousarray(self._mix(block))
        return mixed if self._resampler is None else self._resampler.resample_chunk(mixed)

    def flush(self) -> Float[np.ndarray, " M"]:
        return NOTHING if self._resampler is None else self._resampler.resample_chunk(NOTHING, True)

    def _mix(self, block: Float[np.ndarray, "N C"]) -> Float[np.ndarray, " N"]:
        """Averages the channels, first inverting any that would cancel the loudest one."""
        if block.shape[1] == 1:
            return block[:, 0]
        products = self._products = self._products + block.T @ block
        energy = np.diag(products)
        # Near-ties go to the first channel, so that the mix does not flip between blocks.
        loudest = np.argmax(energy >= 0.5 * energy.max())
        opposed = products[loudest] < -0.5 * np.sqrt(energy * energy[loudest])
        return block @ (np.where(opposed, -1, 1) / len(energy)).astype(np.float32)


class Inlet:
    """Takes a stream's pieces, and gives the same samples however they were cut."""

    def __init__(self, rate: int) -> None:
        self._converter, self._given_rate = Converter(rate), 0.0
        self._unmixed = np.zeros((0, 1), np.float32)
        self._channels_first = self._is_scaled = False

    def take(self, piece: Any, rate: Any) -> Float[np.ndarray, " N"]:
        """The rate of None is the last piece's. A piece that is refused changes nothing."""
        rate = (self._given_rate or None) if rate is None else rate
        if not isinstance(rate, numbers.Real):
            raise ZooError("A stream's first samples need their sample_rate, in Hz.")
        try:
            check_rate(float(rate))
            block = self._block_of(piece)
        except AudioError as error:
            raise AudioError(f"Cannot take this piece of audio: {error}.") from None
        return self._converted(block, float(rate))

    def _converted(self, block: Float[np.ndarray, "N C"], rate: float) -> Float[np.ndarray, " M"]:
        if not len(block):
            self._given_rate = self._given_rate or rate
            return NOTHING
        parts = [NOTHING]
        if (rate, block.shape[1]) != (self._given_rate, self._unmixed.shape[1]):
            parts.append(self._mix_rest())
            self._given_rate, self._unmixed = rate, block[:0]
        whole = [block]
        if block.shape[1] > 1:  # The mix depends on its blocks, so those have one size.
            held = np.concatenate([self._unmixed, block])
            *whole, self._unmixed = np.split(
                held, range(MIXED_TOGETHER, len(held) + 1, MIXED_TOGETHER)
            )
        return np.concatenate(parts + [self._converter.convert(x, rate) for x in whole])

    def flush(self) -> Float[np.ndarray, " N"]:
        return np.concatenate([self._mix_rest(), self._converter.flush()])

    def _mix_rest(self) -> Float[np.ndarray, " N"]:
        rest, self._unmixed = self._unmixed, self._unmixed[:0]
        return self._converter.convert(rest, self._given_rate) if len(rest) else NOTHING

    def _block_of(self, piece: Any) -> Float[np.ndarray, "N C"]:
        if isinstance(piece, bytes | bytearray | memoryview):
            raise AudioError("it is bytes: for 16-bit PCM, give numpy.frombuffer(piece, 'int16')")
        if (array := np.asarray(piece)).ndim not in (1, 2):
            raise AudioError(
                f"it must be an array of samples, not {type(piece).__name__} {array.shape}"
            )
        channels = self._unmixed.shape[1]
        if (
            array.ndim == 2
            and array.shape[1] > max(len(array), USUAL_CHANNELS, channels)
            and len(array)
        ):
            self._channels_first = True
        array = array[:, None] if array.ndim == 1 else array.T if self._channels_first else array
        if not 1 <= array.shape[1] <= MOST_CHANNELS:
            raise AudioError(f"shape {array.shape} is not [samples] or [samples, channels]")
        if array.dtype.kind == "f":
            check_finite(array)
        if not (self._is_scaled and array.dtype == np.int32):  # A quiet piece would look 16-bit.
            check_scale(array)
            self._is_scaled = array.dtype == np.int32 and bool(array.any())
        return to_floats(array)
