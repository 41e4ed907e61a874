"""Reads the lines of listings, and the times and paths in them."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zoo.data.corpora.source import Source
from zoo.data.manifests import ROOTED, parse_row
from zoo.errors import ZooError
from zoo.files import as_path, open_text, read_lines

Keyed = dict[str, tuple[int, str]]
"""The line number and the rest of the line, by its first word."""


@contextmanager
def at(path: Path, place: int | str) -> Iterator[None]:
    """Puts the file, and the line or another place in it, before an error's message."""
    try:
        yield
    except ZooError as error:
        where = f"line {place}" if isinstance(place, int) else place
        raise ZooError(f"{path}, {where}: {str(error).removesuffix('.')}.") from None


def read_keyed(path: Path, encoding: str) -> Keyed:
    entries: Keyed = {}
    for number, line in read_lines(path, encoding):
        key, *rest = line.split(maxsplit=1) or [""]
        if key and (first := entries.setdefault(key, (number, "".join(rest)))[0]) != number:
            raise ZooError(f"{path}, line {number}: the id {key!r} is already on line {first}.")
    return entries


def json_rows(path: Path, encoding: str) -> Iterator[tuple[int | str, dict[str, Any]]]:
    """The objects of a JSON Lines file or of a JSON array, each with its place."""
    lines: Iterator[tuple[int | str, str]] = read_lines(path, encoding)
    if next(read_lines(path, encoding), (0, ""))[1].startswith("["):
        with open_text(path, encoding) as file:
            try:
                items = json.load(file)
            except json.JSONDecodeError as error:
                raise ZooError(f"{path} is not valid JSON: {error}.") from None
        lines = ((f"item {number}", json.dumps(item)) for number, item in enumerate(items, 1))
    for place, line in lines:
        with at(path, place):
            row = parse_row(line, required=())
        yield place, row


def seconds(text: str, decimal_comma: bool = False) -> float:
    """Reads 62.5, 62,5 and 1:02.5."""
    if not decimal_comma and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ZooError(f"the comma in {text!r} may mark decimals or thousands; write a point")
    try:
        units = [float(unit) for unit in text.replace(",", ".").split(":")]
    except ValueError:
        units = [math.nan]
    if len(units) > 3 or not all(0 <= unit < math.inf for unit in units):
        raise ZooError(f"{text!r} is not a number of seconds, 0 or more")
    return sum(unit * 60**power for power, unit in enumerate(reversed(units)))


def span(start: float, end: float) -> float:
    if end < start:
        raise ZooError(f"it ends at {end} s, before its start at {start} s")
    return round(end - start, 6)


def default_id(audio: Path, offset: float) -> str:
    """The file's name, and the offset in milliseconds. Kaldi and sclite allow no spaces."""
    return "_".join(audio.stem.split()) + (f"-{round(offset * 1000)}" if offset else "")


def gender_tag(stated: str | None) -> dict[str, str]:
    gender = (stated or "").lower()
    return {"gender": {"f": "female", "m": "male"}.get(gender, gender)} if gender else {}


class AudioFinder:
    """Makes a listing's paths absolute. The first file that is found fixes where they start."""

    def __init__(self, source: Source, listing: Path, inside: Sequence[str] = ()) -> None:
        # Kaldi, Lhotse and NeMo start from wherever they were run, usually above the listing.
        near = [listing.parent, *(listing.parent / name for name in inside)]
        self.folders = (
            [source.audio_dir] if source.audio_dir else [*near, *listing.parents[1:], Path.cwd()]
        )

    def __call__(self, stated: str) -> Path:
        stated = stated if "/" in stated else stated.replace("\\", "/")
        if stated.startswith(ROOTED):
            return as_path(stated).expanduser()
        if "://" in stated:
            raise ZooError(f"{stated} is neither a local file nor at gs://")
        if len(self.folders) > 1:
            holders = (folder for folder in self.folders if _holds(folder, stated))
            if folder := next(holders, None):
                self.folders = [folder]
        return self.folders[0] / stated


def _holds(folder: Path, name: str) -> bool:
    try:
        return (folder / name).is_file()
    except OSError:
        return False
