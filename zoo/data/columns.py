"""Arrays with a value for each clip of a corpus, kept in files so that memory stays flat."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from zoo.files import is_remote, read_range

CHUNK = 1 << 18
DOWNLOADED_BYTES = 1 << 26


def mapped(path: Path, dtype: Any) -> np.ndarray:
    """A file of raw values. One in a bucket is copied to this host first."""
    if is_remote(path):
        starts = range(0, path.stat().st_size, DOWNLOADED_BYTES)
        parts = (read_range(path, start, start + DOWNLOADED_BYTES) for start in starts)
        return spooled(np.frombuffer(part, np.uint8) for part in parts).view(dtype)
    with path.open("rb") as file:
        return _map(file, dtype, mmap.ACCESS_READ)


def spooled(parts: Iterable[np.ndarray]) -> np.ndarray:
    """The parts joined, in a temporary file."""
    dtype: Any = np.uint8
    with tempfile.TemporaryFile() as file:
        for part in parts:
            dtype = part.dtype
            file.write(part.tobytes())
        file.flush()
        return _map(file, dtype, mmap.ACCESS_WRITE)


def chunks(column: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each part, after its start. The pages that have been read are given back on the way."""
    for start in range(0, len(column), CHUNK):
        yield start, column[start : start + CHUNK]
        if isinstance(pages := getattr(column.base, "obj", None), mmap.mmap):
            pages.madvise(mmap.MADV_DONTNEED)


def repeated(parts: Iterable[np.ndarray]) -> np.ndarray:
    """The values that occur more than once, in order."""
    values = spooled(parts)
    values.sort()
    runs = (values[start : start + CHUNK + 1] for start, _ in chunks(values))
    again = (np.unique(run[1:][run[1:] == run[:-1]]) for run in runs)
    return np.unique(np.concatenate([values[:0], *again]))


def _map(file: IO[bytes], dtype: Any, access: int) -> np.ndarray:
    is_empty = not file.seek(0, 2)
    return np.frombuffer(
        bytearray() if is_empty else mmap.mmap(file.fileno(), 0, access=access), dtype
    )
