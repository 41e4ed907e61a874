"""Reads texts by id from a manifest, `id text` lines, a table, or an sclite .trn file."""

import csv
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from zoo.data.manifests import read_rows
from zoo.errors import ZooError
from zoo.files import PathLike, read_lines

log = logging.getLogger(__name__)
Lines = list[tuple[int, str]]
Entries = Iterator[tuple[int, str, str]]
SEPARATORS = "\t,;|"
ID_COLUMNS = {"id", "utt", "utt_id", "utterance", "utterance_id", "key", "file", "filename"}
TEXT_COLUMNS = {
    "text",
    "transcript",
    "transcription",
    "sentence",
    "reference",
    "hypothesis",
    "ref",
    "hyp",
    "prediction",
}
_TRN = re.compile(r"(.*?)\s*\(([^()\s]+)\)")


def read_transcripts(path: PathLike) -> dict[str, str]:
    path = Path(path)
    lines = [(number, line) for number, line in read_lines(path) if line.strip(SEPARATORS)]
    if path.suffix.lower() in (".jsonl", ".json") or (lines and lines[0][1].startswith('{"')):
        return {row["id"]: row["text"] for row in read_rows(path, required=("id", "text"))}
    texts: dict[str, str] = {}
    try:
        for number, name, text in _entries(lines, path.suffix.lower()):
            if name in texts:
                raise ZooError(
                    f"line {number}: the id {name!r} appears twice (each line starts with its id)"
                )
            texts[name] = text
    except ZooError as error:
        raise ZooError(f"{path}, {error}.") from None
    if texts and all(map(_is_word, texts)):
        log.warning("%s: words such as %r were read as ids, not as text.", path, next(iter(texts)))
    return texts


def _entries(lines: Lines, suffix: str) -> Entries:
    for place, (_, line) in enumerate(lines[:10]):  # A title may stand above a header.
        for separator in SEPARATORS:
            names = [cell.strip(' "').lower().replace(" ", "_") for cell in line.split(separator)]
            ids = [column for column, name in enumerate(names) if name in ID_COLUMNS]
            texts = [column for column, name in enumerate(names) if name in TEXT_COLUMNS]
            if ids and len(texts) > 1:
                raise ZooError(f"line {lines[place][0]}: more than one column holds text")
            if ids and texts:
                return _table(lines[place + 1 :], separator, ids[0], texts[0], len(names))
    if suffix == ".trn" or _end_with_ids(lines):
        return _trn(lines)
    if any("\t" in line for _, line in lines) and all(" " not in _first_cell(x) for _, x in lines):
        return _table(lines, "\t", 0, 1, None)
    for separator in SEPARATORS[1:]:
        if all(separator in line.split()[0] for _, line in lines):
            return _table(lines, separator, 0, 1, 2)
    return _kaldi(lines)


def _end_with_ids(lines: Lines) -> bool:
    """Tells `hello world (u1)` from `u1 hello world (laughs)`."""
    endings = {match[2] for _, line in lines if (match := _TRN.fullmatch(line))}
    if all(map(_is_word, endings)) and not any(_is_word(line.split()[0]) for _, line in lines):
        return False
    return 2 * len(endings) > len(lines)


def _is_word(token: str) -> bool:
    return len(token) > 1 and token.rstrip(",.").isalpha()


def _kaldi(lines: Lines) -> Entries:
    for number, line in lines:
        name, *text = line.split(maxsplit=1)
        yield number, name, "".join(text)


def _first_cell(line: str) -> str:
    return line.partition("\t")[0].strip()


def _trn(lines: Lines) -> Entries:
    for number, line in lines:
        if not (match := _TRN.fullmatch(line)):
            raise ZooError(f"line {number}: a .trn line ends with its id in brackets")
        yield number, match[2], re.sub(r"</?s>", "", match[1]).strip()


def _cells(lines: Lines, separator: str) -> Iterator[tuple[int, list[str]]]:
    if separator == "\t":  # Most programs write TSV without quoting, so a lone quote is text.
        for number, line in lines:
            yield number, [_unquoted(cell) for cell in line.split("\t")]
        return
    rows = csv.reader((line + "\n" for _, line in lines), delimiter=separator, strict=True)
    first = 0
    try:
        for cells in rows:
            yield lines[first][0], cells
            first = rows.line_num
    except csv.Error as error:
        raise ZooError(f"line {lines[first][0]}: its quotes are unbalanced ({error})") from None


def _unquoted(cell: str) -> str:
    match = re.fullmatch(r'"((?:[^"]|"")*)"', cell)
    return match[1].replace('""', '"') if match else cell


def _table(lines: Lines, separator: str, id_at: int, text_at: int, width: int | None) -> Entries:
    for number, cells in _cells(lines, separator):
        cells = [cell.strip() for cell in cells] + [""] * max(id_at, text_at)
        if width is not None and any(cells[width:]):
            raise ZooError(f"line {number}: it has over {width} columns; put its text in quotes")
        # With no header, only lists of keywords can be told from the text that they follow.
        if width is None and any(cell and not cell.startswith("[") for cell in cells[2:]):
            raise ZooError(f"line {number}: it has over 2 columns; add a header with id and text")
        yield number, cells[id_at], cells[text_at]
