"""Reads tables, and texts by id from a manifest, `id text` lines, a table or an sclite .trn."""

import csv
import itertools
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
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
_OPEN_QUOTE = re.compile(r'"(?:[^"]|"")*')
_TRN = re.compile(r"(.*?)\s*\(([^()\s]+)\)")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    quoted: bool = False


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())


def find_header(
    lines: Iterable[tuple[int, str]], accept: Callable[[list[str]], bool]
) -> Header | None:
    """The first line whose column names are accepted. A title may stand above it."""
    for number, line in itertools.islice(lines, 10):
        separators = [separator for separator in SEPARATORS if separator in line]
        for separator in separators or "\t":
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True))
            if accept(names := [column_name(cell) for cell in cells]):
                return Header(number, separator, names, quoted=line.startswith('"'))
    return None


def read_table(
    path: Path, header: Header, encoding: str, bare: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Streams the rows under a header. In a `bare` TSV, a cell's outer quotes are its own."""
    lines = ((number, line) for number, line in read_lines(path, encoding) if number > header.line)
    whole = _rejoined(lines, len(header.names)) if header.separator == "\t" and not bare else lines
    try:
        yield from _rows(whole, header.separator, len(header.names), bare)
    except ZooError as error:
        raise ZooError(f"{path}, {error}.") if str(error).startswith("line") else error from None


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
    if header := find_header(lines, lambda x: bool(ID_COLUMNS & {*x} and TEXT_COLUMNS & {*x})):
        ids, texts = (
            [column for column, name in enumerate(header.names) if name in known]
            for known in (ID_COLUMNS, TEXT_COLUMNS)
        )
        if len(texts) > 1:
            raise ZooError(f"line {header.line}: more than one column holds text")
        below = [(number, line) for number, line in lines if number > header.line]
        return _table(below, header.separator, ids[0], texts[0], len(header.names))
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
    endings = {match[2] for _, x in lines if x[-1] == ")" and (match := _TRN.fullmatch(x))}
    if not endings:
        return False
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


def _cells(
    lines: Iterable[tuple[int, str]], separator: str, bare: bool = False
) -> Iterator[tuple[int, list[str]]]:
    if separator == "\t":  # Most programs write TSV without quoting, so a lone quote is text.
        for number, line in lines:
            yield number, [x if bare and '""' not in x else _unquoted(x) for x in line.split("\t")]
        return
    numbers: list[int] = []

    def texts() -> Iterator[str]:
        for number, line in lines:
            numbers.append(number)
            yield line + "\n"

    try:
        for cells in csv.reader(texts(), delimiter=separator, strict=True, skipinitialspace=True):
            yield numbers[0], cells
            numbers.clear()
    except csv.Error as error:
        raise ZooError(f"line {numbers[0]}: its quotes are unbalanced ({error})") from None


def _rejoined(lines: Iterable[tuple[int, str]], width: int) -> Iterator[tuple[int, str]]:
    """Mends TSV rows that break inside quotes. Two whole rows have too many cells to be one."""
    first, row = 0, ""
    for number, line in lines:
        if _OPEN_QUOTE.fullmatch(row.rpartition("\t")[2]) and (row + line).count("\t") < width:
            row += "\n" + line
            continue
        if row:
            yield first, row
        first, row = number, line
    if row:
        yield first, row


def _unquoted(cell: str) -> str:
    match = cell.startswith('"') and re.fullmatch(r'"((?:[^"]|"")*)"', cell)
    return match[1].replace('""', '"') if match else cell


def _rows(
    lines: Iterable[tuple[int, str]], separator: str, width: int, bare: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each with `width` cells."""
    for number, cells in _cells(lines, separator, bare):
        cells = [cell.strip() for cell in cells] + [""] * (width - len(cells))
        if any(cells[width:]):
            raise ZooError(f"line {number}: it has over {width} columns; put its text in quotes")
        if any(cells):
            yield number, cells[:width]


def _table(lines: Lines, separator: str, id_at: int, text_at: int, width: int | None) -> Entries:
    widest = width or max((line.count(separator) + 1 for _, line in lines), default=0)
    for number, cells in _rows(lines, separator, max(widest, 2)):
        # With no header, only lists of keywords can be told from the text that they follow.
        if width is None and any(cell and not cell.startswith("[") for cell in cells[2:]):
            raise ZooError(f"line {number}: it has over 2 columns; add a header with id and text")
        yield number, cells[id_at], cells[text_at]
