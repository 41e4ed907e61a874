"""Reading text, and writing files so that a crash never leaves half of one."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from zoo.errors import ZooError

PathLike = str | os.PathLike[str]


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Opens a user's UTF-8 file, and names it if it cannot be read or decoded."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeError:
        raise ZooError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {error.strerror}.") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a UTF-8 file that are not blank, with their line numbers."""
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if "\0" in line:
                raise UnicodeError
            if line.strip():  # A leading tab stays, since it marks an empty cell.
                yield number, line.rstrip().lstrip(" \ufeff")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ZooError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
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
    """Yields a place to write a file or folder, which becomes `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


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
