"""CSV and TSV files with a row for each utterance."""

import itertools
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from zoo.audio.reading import SUFFIXES
from zoo.data.corpora.fields import AudioFinder, at, default_id, seconds, span
from zoo.data.corpora.source import Part, Source, named, plain
from zoo.data.manifests import KEYS, Utterance
from zoo.data.transcripts import Header, column_name, find_header, read_table
from zoo.errors import ZooError, unknown
from zoo.files import read_lines

log = logging.getLogger(__name__)
NAMES = {
    "audio": "audio audio_path audio_file audio_filepath audio_filename path file filename "
    "file_name filepath file_path wav wav_path wav_file wav_filename clip recording",
    "text": "text transcript transcription sentence raw_transcription reference wrd words",
    "id": "id utt utt_id utterance_id key",
    "speaker": "speaker speaker_id spk spk_id client_id",
    "language": "language lang locale",
    "offset": "offset start start_time begin",
    "end": "end end_time stop",
    "duration": "duration",
    "channel": "channel",
    "split": "split set subset partition",
}


@dataclass(frozen=True)
class Table:
    path: Path
    header: Header
    places: dict[str, int]
    """The column of each key."""


def read(source: Source) -> list[Part]:
    if stray := sorted(source.columns.keys() - NAMES.keys()):
        raise unknown("--column key", stray[0], NAMES)
    parts = []
    for path in source.files(".csv", ".tsv"):
        table = _table(path, source)
        if (place := table.places.get("split")) is None:
            parts.append(Part(plain(path).stem, _utterances(table, source, None), [path]))
            continue
        rows = read_table(path, table.header, source.encoding)
        for split in sorted({cells[place].lower() for _, cells in rows}):
            parts.append(Part(split, _utterances(table, source, split), [path]))
    return named(parts, source)


def _table(path: Path, source: Source) -> Table:
    given = {key: column_name(name) for key, name in source.columns.items()}
    audio = [given["audio"]] if "audio" in given else NAMES["audio"].split()
    top = list(itertools.islice(read_lines(path, source.encoding), 10))
    if not (header := find_header(top, lambda names: any(name in audio for name in names))):
        header, guessed = _by_content(path, top)
        given = {key: x for key, x in guessed.items() if x not in given.values()} | given
    with at(path, header.line or "which has no header"):
        places = _places(header.names, given)
        if "audio" not in places:
            raise ZooError("name its column of audio files with --column audio=NAME")
    if "text" not in places:
        advice = f"If one of {', '.join(header.names)} is text, give --column text=NAME"
        log.warning("%s is read as unlabelled. %s.", path, advice)
    return Table(path, header, places)


def _by_content(path: Path, top: list[tuple[int, str]]) -> tuple[Header, dict[str, str]]:
    """Goes by the first row that names an audio file. With no header, columns have numbers."""
    if not (first := find_header(top, lambda cells: any(map(_is_audio, cells)))):
        raise ZooError(f"{path} has no column of audio files. Name it with --column audio=NAME.")
    place, width = [*map(_is_audio, first.names)].index(True), len(first.names)
    above = [(number, line) for number, line in reversed(top) if number < first.line]
    if header := find_header(above, lambda names: len(names) == width and all(names[place:][:2])):
        return header, {"audio": header.names[place]}
    numbers = [str(number + 1) for number in range(width)]
    guessed = {"audio": numbers[place]} | ({"text": "2"} if (place, width) == (0, 2) else {})
    return Header(first.line - 1, first.separator, numbers), guessed


def _is_audio(cell: str) -> bool:
    return "." in cell and cell.rpartition(".")[2] in SUFFIXES


def _places(names: list[str], given: dict[str, str]) -> dict[str, int]:
    for key, name in given.items():
        if name.isdecimal() and 0 < int(name) <= len(names):
            given = given | {key: names[int(name) - 1]}
        elif name not in names:
            raise ZooError(f"it has no column {name!r}, only {', '.join(names)}")
    places = {}
    free = [name for name in names if name not in given.values()]
    for key, known in NAMES.items():
        wanted = [given[key]] if key in given else [key] if key in free else known.split()
        found = [name for name in (names if key in given else free) if name in wanted]
        if len(found) > 1:
            raise ZooError(
                f"{' and '.join(found)} may be the {key}; choose with --column {key}=NAME"
            )
        if found:
            places[key] = names.index(found[0])
    return places


def _utterances(table: Table, source: Source, split: str | None) -> Iterator[Utterance]:
    find = AudioFinder(source, table.path, inside=("audio", "clips", "wavs", "wav"))
    tags = {
        f"source_{name}" if name in KEYS else name: place
        for place, name in enumerate(table.header.names)
        if name and place not in table.places.values()
    }
    lines: dict[str, int] = {}
    blank = 0
    for number, cells in read_table(table.path, table.header, source.encoding):
        row = {key: cells[place] for key, place in table.places.items() if cells[place]}
        if split is not None and row.get("split", "").lower() != split:
            continue
        with at(table.path, number):
            if "id" in row and (first := lines.setdefault(row["id"], number)) != number:
                raise ZooError(f"the id {row['id']!r} is already on line {first}")
            utterance = _utterance(row, find, source, table.header.separator == ";")
        utterance.tags.update((name, cells[place]) for name, place in tags.items() if cells[place])
        blank += "text" in table.places and "text" not in row
        yield utterance
    if blank:
        log.warning("%s: %d rows have no text, and are unlabelled.", table.path, blank)


def _utterance(row: dict[str, str], find: AudioFinder, source: Source, comma: bool) -> Utterance:
    if "audio" not in row:
        raise ZooError("it names no audio file")
    times = {key: seconds(row[key], comma) for key in ("offset", "end", "duration") if key in row}
    audio, offset = find(row["audio"]), times.get("offset", 0.0)
    channel = row.get("channel", "")
    numbered = re.fullmatch(r"(\d+)(\.0)?", channel)
    return Utterance(
        row.get("id") or default_id(audio, offset),
        audio,
        row.get("text"),
        offset,
        span(offset, times["end"]) if "end" in times else times.get("duration"),
        row.get("language", source.language),
        row.get("speaker"),
        {"channel": channel} if channel and not numbered else {},
        int(numbered[1]) if numbered else None,
    )
