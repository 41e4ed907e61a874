"""Reading text, and writing files so that a crash never leaves half of one, here or at gs://."""

import errno
import functools
import gzip
import hashlib
import io
import json
import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, cast

from zoo.errors import EncodingError, ZooError

PathLike = str | os.PathLike[str]
LONGEST_LINE = 100_000_000
"""In characters."""
_CANNOT_WRITE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS


def as_path(name: PathLike) -> Path:
    """A local path, or an object that does for a gs:// one what a Path does."""
    if not str(name).startswith("gs://"):
        return Path(name)
    from upath import UPath

    # Other hosts write there too, so what a folder held a moment ago says nothing.
    return cast(Path, UPath(str(name), cache_timeout=0))


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


@contextmanager
def open_text(path: Path, encoding: str = "utf-8-sig") -> Iterator[TextIO]:
    """Opens a user's file, which may be a .gz, and names it if it cannot be read or decoded."""
    try:
        with path.open("rb") as file:
            plain: Any = gzip.open(file) if path.suffix.lower() == ".gz" else file  # noqa: SIM115
            yield io.TextIOWrapper(plain, encoding)
    except UnicodeError:
        name = encoding.upper().removesuffix("-SIG")
        raise EncodingError(f"{path} is not {name} text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise ZooError(f"Cannot read {path}: {reason}.") from None


def read_lines(path: Path, encoding: str = "utf-8-sig") -> Iterator[tuple[int, str]]:
    """The lines of a file that are not blank, with their line numbers."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(iter(functools.partial(file.readline, LONGEST_LINE), ""), 1):
            if "\0" in line:
                raise UnicodeError
            if len(line) == LONGEST_LINE:
                raise ZooError(f"{path}, line {number}: it has over {LONGEST_LINE:,} characters.")
            if line.strip():  # A leading tab stays, since it marks an empty cell.
                yield number, line.rstrip().lstrip(" \ufeff")


def read_json_lines(path: Path) -> Iterator[dict[str, Any]]:
    for number, line in read_lines(path):
        try:
            yield dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            raise ZooError(f"{path}, line {number}: it is not a JSON object.") from None


def read_range(path: Path, start: int, end: int) -> bytes:
    if is_remote(path):
        return cast(Any, path).fs.cat_file(str(path), start, end)
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        return file.read(end - start)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {error.strerror or 'no such file'}.") from None
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{path} is not valid JSON: {error}.") from None


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """Reads the JSON header of one of our formats, of which `version` is the newest known."""
    header = read_json(path)
    found = header.get("format_version") if isinstance(header, dict) else None
    if not isinstance(found, int):
        raise ZooError(f"{path} was not written by speech-zoo: it has no format_version.")
    if found > version:
        raise ZooError(
            f"{path} has format version {found}, and this speech-zoo reads up to {version}. "
            "Upgrade speech-zoo."
        )
    return header


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a local place to write a file or folder, which becomes `path` once it is whole.

    A bucket takes a folder file by file, its own JSON files last, so readers go by one of those.
    """
    if is_remote(path):
        with tempfile.TemporaryDirectory() as scratch:
            yield (partial := Path(scratch) / path.name)
            copy(partial, path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno in _CANNOT_WRITE or str(error.filename).startswith(str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def copy(source: Path, target: Path) -> None:
    if source.is_dir():
        for child in sorted(source.iterdir(), key=lambda child: child.suffix == ".json"):
            copy(child, target / child.name)
        return
    if not is_remote(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as reader, target.open("wb") as writer:
        shutil.copyfileobj(reader, writer, 1 << 24)


def remove_folder(folder: Path) -> None:
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
    elif folder.exists():
        cast(Any, folder).fs.rm(str(folder), recursive=True)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Makes a folder atomically, and never in place of something that is there."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ZooError(f"{folder} already exists. Remove it, or choose another folder.")
    with atomically(folder.resolve()) as partial:
        partial.mkdir()
        yield partial


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


def json_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) + "\n"


def write_json_lines(path: Path, rows: Iterable[Any]) -> None:
    with atomically(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(map(json_line, rows))
