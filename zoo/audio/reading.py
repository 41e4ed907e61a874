"""Any file or array as mono float32 samples at a chosen rate."""

import itertools
import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from jaxtyping import Float

from zoo.audio.decoding import BLOCK_FRAMES, Block, decode, stated_duration
from zoo.errors import AudioError, ZooError
from zoo.files import PathLike, as_path

Waveform = Float[np.ndarray, " N"]
LOWEST_RATE, HIGHEST_RATE = 1_000, 768_000
MOST_CHANNELS = 64
SUFFIXES = frozenset(
    {"aac", "aif", "aiff", "amr", "au", "caf", "flac", "m4a", "mka", "mp3", "mp4"}
    | {"oga", "ogg", "opus", "sph", "wav", "webm", "wma"}
)
LOUDEST_FLOAT = 64
"""Mixing may pass full scale a little. Beyond this, the floats are unscaled integers."""


@dataclass(frozen=True)
class Clip:
    """A file, or `duration` seconds of it from `offset`."""

    path: PathLike
    offset: float = 0.0
    duration: float | None = None
    channel: int | None = None
    """Counted from 0. By default, all are mixed."""

    def __post_init__(self) -> None:
        if not (self.offset >= 0 and (self.duration or 0) >= 0):
            raise ZooError(f"A clip of {self.path} needs an offset and a duration of 0 or more.")

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Samples:
    """Audio in memory: [N], [N, channels] or [channels, N], as floats or integer PCM."""

    array: Any
    sample_rate: int

    def __post_init__(self) -> None:
        if not isinstance(self.sample_rate, numbers.Real):
            raise ZooError("An array of samples needs its sample_rate, in Hz.")

    def __str__(self) -> str:
        return "the array"


Source = PathLike | Clip | Samples


def read_audio(source: Source, sample_rate: int = 16_000) -> Waveform:
    return np.concatenate([np.zeros(0, np.float32), *read_blocks(source, sample_rate)])


def read_blocks(source: Source, sample_rate: int = 16_000) -> Iterator[Waveform]:
    """Reads a few seconds at a time, so that memory does not grow with the recording."""
    try:
        # Joined broadcast streams change their rate or channel count part-way.
        runs = itertools.groupby(_blocks(source), lambda block: (block[1], block[0].shape[1]))
        for (rate, _), run in runs:
            yield from _resample(_mix_down(block for block, _ in run), rate, sample_rate)
    except AudioError as error:
        raise AudioError(f"Cannot read {source}: {error}.") from None


def duration_of(clip: Clip) -> float:
    """A clip's length in seconds: as given, else from the header, else by decoding it."""
    if clip.duration is not None:
        return clip.duration
    if (stated := stated_duration(as_path(clip.path))) is not None:
        return max(stated - clip.offset, 0.0)
    return sum(map(len, read_blocks(clip, 16_000))) / 16_000


def audio_files(folder: Path) -> list[Path]:
    """Those in a folder and below it, but for hidden ones."""
    found = (path for path in folder.rglob("*") if path.suffix[1:].lower() in SUFFIXES)
    return sorted(x for x in found if not any(p[0] == "." for p in x.relative_to(folder).parts))


def _blocks(source: Source) -> Iterator[Block]:
    if isinstance(source, Samples):
        yield from _array_blocks(source)
        return
    clip = source if isinstance(source, Clip) else Clip(source)
    empty = True
    for block, rate in decode(as_path(clip.path), clip.offset, clip.duration):
        empty = False
        if clip.channel is not None and not 0 <= clip.channel < block.shape[1]:
            raise AudioError(f"it has no channel {clip.channel}, counting from 0")
        yield block if clip.channel is None else block[:, [clip.channel]], rate
    if empty and clip.offset and clip.duration != 0:
        raise AudioError(f"the offset {clip.offset} s lies past its end")


def _array_blocks(samples: Samples) -> Iterator[Block]:
    array = np.asarray(samples.array)
    if array.ndim == 1:
        array = array[:, None]
    elif (array.ndim == 2 and 0 < array.shape[0] < array.shape[1]) or array.shape[1:] == (0,):
        array = array.T
    if array.ndim != 2 or array.shape[1] > MOST_CHANNELS:
        raise AudioError(f"shape {array.shape} is not [samples] or [samples, channels]")
    peak = (
        max(float(array.max()), -float(array.min()))
        if array.size and array.dtype.kind in "fi"
        else 0
    )
    if array.dtype.kind == "f" and LOUDEST_FLOAT < peak < np.inf:
        raise AudioError(f"it peaks at {peak:.0f}, but floats run from -1 to 1: divide by 32768")
    if array.dtype == np.int32 and 0 < peak <= 1 << 15:
        raise AudioError("it is int32, but holds 16-bit values: convert it to int16")
    if array.dtype.kind == "f":
        centre, scale = 0, 1
    elif array.dtype.name in ("uint8", "int8", "int16", "int32"):
        scale = 1 << (8 * array.dtype.itemsize - 1)
        centre = scale if array.dtype.kind == "u" else 0
    else:
        raise AudioError(
            f"{array.dtype} has no known full scale: use int16, or floats from -1 to 1"
        )
    for start in range(0, len(array), BLOCK_FRAMES):
        block = array[start : start + BLOCK_FRAMES].astype(np.float32)
        yield (block - centre) / scale, samples.sample_rate


def _mix_down(blocks: Iterable[Float[np.ndarray, "N C"]]) -> Iterator[Waveform]:
    """Averages the channels, first inverting any that would cancel the loudest one."""
    products: Float[np.ndarray, "C C"] = np.zeros((1, 1))
    for block in blocks:
        if not np.isfinite(block).all():
            raise AudioError("it holds NaN or infinite samples")
        if block.shape[1] == 1:
            yield block[:, 0]
            continue
        products = products + block.T @ block
        energy = np.diag(products)
        # Near-ties go to the first channel, so that the mix does not flip between blocks.
        loudest = np.argmax(energy >= 0.5 * energy.max())
        opposed = products[loudest] < -0.5 * np.sqrt(energy * energy[loudest])
        yield block @ (np.where(opposed, -1, 1) / len(energy)).astype(np.float32)


def _resample(blocks: Iterator[Waveform], rate: int, target: int) -> Iterator[Waveform]:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise AudioError(f"its rate, {rate} Hz, is outside {LOWEST_RATE} to {HIGHEST_RATE} Hz")
    if rate == target:
        yield from blocks
        return
    stream = soxr.ResampleStream(rate, target, 1)
    for block in blocks:
        yield stream.resample_chunk(np.ascontiguousarray(block))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)
