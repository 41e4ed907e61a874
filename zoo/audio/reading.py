"""Any file or array as mono float32 samples at a chosen rate."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from zoo.audio.conversion import MOST_CHANNELS, Converter, check_scale, to_floats
from zoo.audio.decoding import BLOCK_FRAMES, Block, decode, stated_duration
from zoo.errors import AudioError, ZooError
from zoo.files import PathLike, as_path

Waveform = Float[np.ndarray, " N"]
SUFFIXES = frozenset(
    {"aac", "aif", "aiff", "amr", "au", "caf", "flac", "m4a", "mka", "mp3", "mp4"}
    | {"oga", "ogg", "opus", "sph", "wav", "webm", "wma", "avi", "m4v", "mkv", "mov"}
)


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
        converter = Converter(sample_rate)
        for block, rate in native_blocks(source):
            yield converter.convert(block, rate)
        yield converter.flush()
    except AudioError as error:
        raise AudioError(f"Cannot read {source}: {error}.") from None


def read_pieces(source: Source, sample_rate: int, size: int) -> Iterator[Waveform]:
    """At most `size` samples at a time, as a stream would bring them."""
    for block in read_blocks(source, sample_rate):
        yield from (block[start : start + size] for start in range(0, len(block), size))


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


def native_blocks(source: Source) -> Iterator[Block]:
    """With the recording's own rate and channels."""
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
    check_scale(array)
    for start in range(0, len(array), BLOCK_FRAMES):
        yield to_floats(array[start : start + BLOCK_FRAMES]), samples.sample_rate
