"""Audio packed in ArrayRecord files, where `FILE.array_record/N` is the path of the Nth clip."""

import functools
from pathlib import Path
from typing import Any

from zoo.errors import AudioError

SUFFIX = ".array_record"
MOST_OPEN = 256


def is_packed(path: Path) -> bool:
    return path.parent.suffix == SUFFIX and path.name.isdecimal()


def exists(path: Path) -> bool:
    return (path.parent if is_packed(path) else path).is_file()


def read_record(path: Path) -> bytes:
    try:
        return _reader(str(path.parent), _version(path.parent)).read([int(path.name)])[0]
    except (RuntimeError, IndexError, OSError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise AudioError(f"its shard is missing or damaged ({reason})") from None


def _version(shard: Path) -> int:
    """Tells a shard from an earlier one of its name, where that takes no request."""
    return shard.stat().st_mtime_ns if isinstance(shard, Path) else 0


@functools.lru_cache(MOST_OPEN)
def _reader(shard: str, version: int) -> Any:
    from array_record.python.array_record_module import ArrayRecordReader

    options = "readahead_buffer_size:0,max_parallelism:0"
    return ArrayRecordReader(shard, options, file_reader_buffer_size=1 << 15)
