"""Decodes files, in blocks: libsndfile for what it reads exactly, FFmpeg (PyAV) for the rest."""

import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
from jaxtyping import Float

from zoo.audio.records import is_packed, read_record
from zoo.errors import AudioError
from zoo.files import is_remote

BLOCK_FRAMES = 1 << 18
Block = tuple[Float[np.ndarray, "N C"], int]
"""Samples, and their rate."""


def decode(path: Path, offset: float, duration: float | None) -> Iterator[Block]:
    with _open(path) as stored:
        if file := _open_exactly(stored, path):
            yield from _decode_with_libsndfile(file, offset, duration)
        else:
            yield from _trim(_decode_with_ffmpeg(stored), offset, duration)


def stated_duration(path: Path) -> float | None:
    """The length in the file's header, where that can be trusted."""
    with suppress(AudioError), _open(path) as stored:
        if file := _open_exactly(stored, path):
            with file:
                return file.frames / file.samplerate
    return None


def _open(path: Path) -> BinaryIO:
    if is_packed(path):
        return io.BytesIO(read_record(path))
    if not path.is_file():
        raise AudioError("it is a folder" if path.is_dir() else "no such file")
    try:
        return path.open("rb") if is_remote(path) else path.open("rb", buffering=0)
    except PermissionError:
        raise AudioError("permission denied") from None


def _open_exactly(stored: BinaryIO, path: Path) -> soundfile.SoundFile | None:
    """Opens the file with libsndfile, unless that would have to guess its length."""
    if path.suffix.lower() == ".mp3":
        return None
    try:  # By name, it reads with no calls back into Python.
        file = soundfile.SoundFile(path if isinstance(stored, io.FileIO) else stored)
    except (soundfile.SoundFileError, TypeError):  # TypeError: a .raw file has no header.
        return None
    if file.format != "MP3" and 0 < file.frames < 1 << 48:
        return file
    file.close()
    return None


def _decode_with_libsndfile(
    file: soundfile.SoundFile, offset: float, duration: float | None
) -> Iterator[Block]:
    rate = file.samplerate
    start = min(round(offset * rate), file.frames)
    left = file.frames - start if duration is None else round(duration * rate)
    with file:
        try:
            if start:
                file.seek(start)
            while len(block := file.read(min(left, BLOCK_FRAMES), "float32", always_2d=True)):
                left -= len(block)
                yield block, rate
        except soundfile.SoundFileError as error:
            raise AudioError(f"the file is damaged ({error})") from None


def _decode_with_ffmpeg(stored: BinaryIO) -> Iterator[Block]:
    import av

    # A playlist may name other files or URLs. With no protocol allowed, only this file is read.
    options = {"protocol_whitelist": "none"}
    try:
        stored.seek(0)
        with av.open(stored, "r", options=options) as container:
            if not container.streams.audio:
                raise AudioError("it has no sound track")
            if not container.streams.audio[0].rate:  # FFmpeg went by the file's name alone.
                raise AudioError("it is damaged, or not audio")
            form, convert = None, av.AudioResampler("fltp")
            for frame in container.decode(audio=0):
                if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
                    convert = av.AudioResampler("flt")
                for floats in convert.resample(frame):
                    channels = floats.layout.nb_channels
                    yield floats.to_ndarray().reshape(-1, channels), floats.sample_rate
    except (av.FFmpegError, OSError) as error:
        raise AudioError(f"it is damaged, or not audio ({error.strerror})") from None


def _trim(blocks: Iterator[Block], offset: float, duration: float | None) -> Iterator[Block]:
    time = 0.0
    for block, rate in blocks:
        first = max(round((offset - time) * rate), 0)
        last = len(block) if duration is None else round((offset + duration - time) * rate)
        if last <= 0:
            return
        if first < len(block):
            yield block[first:last], rate
        time += len(block) / rate
