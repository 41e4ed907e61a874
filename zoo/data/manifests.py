"""Manifests: JSON Lines, one utterance a line."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.errors import ZooError
from zoo.files import PathLike, as_path, read_lines, write_json_lines

if TYPE_CHECKING:
    from zoo.audio.reading import Clip

FORMAT_VERSION = 1
"""A line may state a `format_version`; one that does not is version 1."""
TEXT_KEYS = ("id", "audio", "text", "language", "speaker")
TIME_KEYS = ("offset", "duration")
KEYS = (*TEXT_KEYS, *TIME_KEYS, "audio_channel")
ROOTED = ("/", "~/", "gs://")


@dataclass(frozen=True)
class Utterance:
    id: str
    audio: Path
    text: str | None = None
    """Raw. Empty means no speech, and None means unlabelled."""
    offset: float = 0.0
    duration: float | None = None
    language: str | None = None
    speaker: str | None = None
    tags: dict[str, Any] = field(default_factory=dict)
    """Every other key."""
    audio_channel: int | None = None

    @property
    def clip(self) -> "Clip":
        from zoo.audio.reading import Clip  # Scoring need not wait for the audio libraries.

        return Clip(self.audio, self.offset, self.duration, self.audio_channel)


def read_manifest(path: PathLike) -> Iterator[Utterance]:
    path = as_path(path)
    folder = path.absolute().parent
    return (utterance_of(row, folder) for row in read_rows(path, required=("id", "audio")))


def utterance_of(row: dict[str, Any], folder: Path) -> Utterance:
    """Takes its keys out of a checked row of a manifest in `folder`."""
    known = {key: row.pop(key) for key in KEYS if key in row}
    audio = known["audio"] if "/" in known["audio"] else known["audio"].replace("\\", "/")
    known["audio"] = as_path(audio).expanduser() if audio.startswith(ROOTED) else folder / audio
    return Utterance(**known, tags=row)


def row_of(utterance: Utterance) -> dict[str, Any]:
    known = {key: getattr(utterance, key) for key in KEYS}
    known |= {"audio": str(utterance.audio.absolute()), "offset": utterance.offset or None}
    return {key: value for key, value in known.items() if value is not None} | utterance.tags


def write_manifest(path: PathLike, utterances: Iterable[Utterance]) -> None:
    write_json_lines(as_path(path), map(row_of, utterances))


def read_rows(path: Path, required: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """The lines as dictionaries, with checked types and no id twice."""
    first_seen: dict[str, int] = {}
    for number, line in read_lines(path):
        try:
            row = parse_row(line, required)
            if (first := first_seen.setdefault(row["id"], number)) != number:
                raise ZooError(f"the id {row['id']!r} is already on line {first}")
        except ZooError as error:
            raise ZooError(f"{path}, line {number}: {error}.") from None
        yield row


def parse_row(line: str, required: tuple[str, ...]) -> dict[str, Any]:
    try:
        stated = json.loads(line)
    except (ValueError, RecursionError) as error:
        stated = getattr(error, "msg", "it is too large")
    if not isinstance(stated, dict):
        cause = stated if line.startswith("{") else f"this one starts {line[:30]!r}"
        raise ZooError(f"a manifest has one JSON object on each line ({cause})")
    row: dict[str, Any] = {}
    for key, value in stated.items():
        name = plain if (plain := key.strip().lower()) in KEYS else key
        if name in row:
            raise ZooError(f"{name!r} is given twice")
        if value is not None and value == value:  # pandas writes an empty cell as NaN.
            row[name] = _checked(name, value)
    if row.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise ZooError(f"this speech-zoo reads manifests of format_version {FORMAT_VERSION}")
    for key in required:
        if key not in row or (key != "text" and not row[key]):
            raise ZooError(f"{key!r} is missing (the line has {', '.join(stated) or 'no keys'})")
    return row


def _checked(key: str, value: Any) -> Any:
    if key in TEXT_KEYS:
        if type(value) not in (str, int):
            raise ZooError(f"{key!r} must be text, not {value!r}")
        return str(value).strip()
    if key == "audio_channel":
        if not (number := re.fullmatch(r"(\d{1,3})(\.0)?", str(value).strip())):
            raise ZooError(f"{key!r} must be a whole number, from 0, not {value!r}")
        return int(number[1])
    if key in TIME_KEYS and isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?", value.strip()):
        return float(value)
    if key in TIME_KEYS and not (type(value) in (int, float) and 0 <= value < math.inf):
        raise ZooError(f"{key!r} must be a number of seconds, 0 or more, not {value!r}")
    return value
