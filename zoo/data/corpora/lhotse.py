"""Lhotse manifests: cuts, or recordings with their supervisions."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from zoo.data.corpora.commands import file_of
from zoo.data.corpora.fields import AudioFinder, at, gender_tag, json_rows, seconds
from zoo.data.corpora.languages import as_code
from zoo.data.corpora.source import Part, Source, named, plain
from zoo.data.manifests import KEYS, Utterance
from zoo.errors import ZooError

log = logging.getLogger(__name__)
Row = dict[str, Any]
_ROLE = re.compile(r"[-_.]?(cuts|recordings|supervisions)")


def read(source: Source) -> list[Part]:
    files = source.files(".jsonl", ".json")
    if source.path.is_dir():
        files = [path for path in files if _ROLE.search(path.name)] or files
    else:
        for one, other in (("recordings", "supervisions"), ("supervisions", "recordings")):
            files += filter(Path.exists, [source.path.with_name(files[0].name.replace(one, other))])
    groups: dict[str, dict[str, Path]] = {}
    for path in files:
        role = match[1] if (match := _ROLE.search(path.name)) else "cuts"
        groups.setdefault(_ROLE.sub("", plain(path).stem).strip("-_."), {})[role] = path
    parts = [Part(name, _utterances(x, source), [*x.values()]) for name, x in groups.items()]
    return named(parts, source)


def _utterances(files: dict[str, Path], source: Source) -> Iterator[Utterance]:
    if not (path := files.get("cuts") or files.get("recordings")):
        raise ZooError(f"{files['supervisions']} needs the file of its recordings beside it.")
    recordings = {}
    if paired := "supervisions" in files and "cuts" not in files:
        for place, row in json_rows(path, source.encoding):
            with _at(path, place):
                recordings[row["id"]] = row
    find, altered = AudioFinder(source, path), 0
    overhanging: set[str] = set()
    path = files["supervisions"] if paired else path
    for place, row in json_rows(path, source.encoding):
        with _at(path, place):
            cut = _as_cut(row, recordings if paired else None)
            if any(x["name"] != "Resample" for x in cut["recording"].get("transforms") or ()):
                altered += 1
                continue
            found = [_utterance(x, cut, find, source) for x in _supervisions(cut, overhanging)]
        yield from found
    if altered:
        log.warning("%s: left out %d copies with changed speed, volume or room.", path, altered)


@contextmanager
def _at(path: Path, place: int | str) -> Iterator[None]:
    with at(path, place):
        try:
            yield
        except KeyError as error:
            raise ZooError(f"{error} is missing") from None
        except ZooError:
            raise
        except (TypeError, ValueError, AttributeError, IndexError) as error:
            raise ZooError(f"it is not in the form that Lhotse writes ({error})") from None


def _as_cut(row: Row, recordings: dict[str, Row] | None) -> Row:
    if recordings is not None:
        if (name := str(row["recording_id"])) not in recordings:
            raise ZooError(f"there is no recording {name!r}")
        return {"recording": recordings[name], "supervisions": [row]}
    if "sources" in row:
        return {"recording": row, "id": row["id"], "duration": row["duration"]}
    if row.get("type") in ("MixedCut", "PaddingCut"):
        raise ZooError(f"a {row['type']} is not a part of one file; save its audio with Lhotse")
    return row


def _supervisions(cut: Row, overhanging: set[str]) -> Iterator[Row]:
    """The cut's own span if it has none. One that several windows list is given once."""
    if not cut.get("supervisions"):
        yield {"id": cut["id"], "start": 0, "duration": cut["duration"]}
    for row in cut.get("supervisions") or ():
        if "duration" in cut and not 0 <= float(row["start"]) <= cut["duration"] - row["duration"]:
            if row["id"] in overhanging:
                continue
            overhanging.add(row["id"])
        yield row


def _utterance(row: Row, cut: Row, find: AudioFinder, source: Source) -> Utterance:
    file, channel = _file(cut["recording"]["sources"], row.get("channel", cut.get("channel")))
    custom = (row.get("custom") or {}).items()
    tags = {key: x for key, x in custom if isinstance(x, str | int | float) and key not in KEYS}
    return Utterance(
        str(row["id"]),
        find(file),
        None if row.get("text") is None else str(row["text"]),
        max(round(float(cut.get("start", 0)) + float(row["start"]), 6), 0.0),
        seconds(str(row["duration"])),
        as_code(row["language"]) if row.get("language") else source.language,
        None if row.get("speaker") is None else str(row["speaker"]),
        tags | gender_tag(row.get("gender")),
        channel,
    )


def _file(sources: list[Row], stated: int | list[int] | None) -> tuple[str, int | None]:
    """Several channels are mixed if they are all of one file. If not, the first is taken."""
    wanted = sources[0]["channels"] if stated is None else stated
    wanted = wanted if isinstance(wanted, list) else [wanted]
    if not (source := next((x for x in sources if wanted[0] in x["channels"]), None)):
        raise ZooError(f"its recording has no channel {wanted[0]!r}")
    if source["type"] not in ("file", "url", "command"):
        raise ZooError(f"its audio is of type {source['type']!r}, and not in a file of its own")
    is_command = source["type"] == "command"
    file, channel = file_of(source["source"]) if is_command else (source["source"], None)
    if set(source["channels"]) - set(wanted):
        channel = source["channels"].index(wanted[0])
    return file, channel
