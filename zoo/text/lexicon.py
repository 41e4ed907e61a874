"""Lexicons: each word with its phones, or with its morphemes."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from zoo.errors import ZooError
from zoo.files import PathLike, read_lines

MOST_BYTES, LEXICON_FILE = 200_000_000, "lexicon.txt"
_COMMENT = re.compile(r"^(;;;|#(\s|#|$)).*|\s#\s.*")
_QUOTED = re.compile(r'^"(.*)"$')
_ALTERNATIVE = re.compile(r"(?<=.)\(\d+\)$")
_PROBABILITY = re.compile(r"\d*[.,]\d+(e-\d+)?")
_WORD_COLUMN = re.compile(r"(head)?words?|entry|spelling|graphemes?|orthography")
_PARTS_COLUMN = re.compile(r"pron\w*|phon\w*|morph\w*|segment\w*|transcription|arpabet|ipa")
_NAME_COLUMNS = "Name the columns in a first line: word, and phones or morphemes."


class Entry(NamedTuple):
    word: str
    """As `lexicon_key` gives it."""
    parts: list[str]
    line: int


def lexicon_key(word: str) -> str:
    return unicodedata.normalize("NFC", word.lower()).replace("’", "'")


def unstressed(phone: str) -> str:
    return phone.rstrip("0123456789") or phone


def read_lexicon(path: PathLike) -> list[Entry]:
    """Reads `word part part ...` lines, as CMUdict, Kaldi, MFA and spreadsheets write them.

    A word's alternatives, numbered as in `word(2)` or not, stay in the file's order.
    """
    lines = _lines(path := Path(path).expanduser())
    split = _splitter([line for _, line in lines])
    try:
        rows = [(n, cells) for n, line in lines if any(cells := [x.strip() for x in split(line)])]
    except csv.Error as error:
        raise ZooError(f"{path} is not a lexicon: {error}.") from None
    entries = []
    for number, word, rest in _below_header(rows):
        cells = [x for x in rest if x and not _PROBABILITY.fullmatch(x)]
        if len(cells) > 1 and any(" " in cell for cell in cells):
            raise ZooError(f"{path}, line {number}: it has a further column. {_NAME_COLUMNS}")
        parts = unicodedata.normalize("NFC", " ".join(cells)).split()
        if not (word and parts):
            raise ZooError(f"{path}, line {number}: a line needs a word, and then its parts.")
        entries.append(Entry(lexicon_key(_ALTERNATIVE.sub("", word)), parts, number))
    if not entries:
        raise ZooError(f"{path} has no words.")
    if sum(" " in entry.word for entry in entries) > len(entries) / 2:
        raise ZooError(f"{path}: the first column does not hold words. {_NAME_COLUMNS}")
    return entries


def read_pronunciations(path: PathLike) -> list[Entry]:
    """A lexicon of phones. A title would pass for a word, and shows by its strange phones."""
    entries = read_lexicon(path)
    uses = Counter(phone for entry in entries for phone in set(entry.parts))
    first = entries[0]
    is_strange = all(uses[x] == 1 for x in first.parts[:2]) and len("".join(first.parts)) > 3
    if is_strange and uses.total() > 2 * len(uses):
        raise ZooError(
            f"{path}, line {first.line}: no other word has the phone {first.parts[0]!r}. "
            "If this line is a title, remove it. If not, move it down."
        )
    return entries


def read_words(path: PathLike) -> list[str]:
    """The words of a lexicon, or of a list that has just one on each line."""
    lines = [line.strip(',;|"') for _, line in _lines(Path(path).expanduser())]
    if sum(bool(re.search(r"[\s,;|]", line)) for line in lines) < len(lines) / 2:
        return list(filter(None, lines))
    try:
        return [entry.word for entry in read_lexicon(path)]
    except ZooError as error:
        raise ZooError(f"{error} Or list the words alone, one on every line.") from None


def _lines(path: Path) -> list[tuple[int, str]]:
    if path.is_file() and path.stat().st_size > MOST_BYTES:
        raise ZooError(f"{path} is over {MOST_BYTES // 10**6} MB, the limit for a lexicon.")
    return [(n, text) for n, line in read_lines(path) if (text := _COMMENT.sub("", line).strip())]


def _splitter(lines: list[str]) -> Callable[[str], list[str]]:
    """A separator counts if most lines have it."""
    for separator in "\t,;|":
        if sum(separator in line for line in lines) > len(lines) / 2:
            if separator != "\t":
                return lambda x: next(csv.reader([x], delimiter=separator, skipinitialspace=True))
            # A lone quotation mark may be a word, or X-SAMPA's stress.
            return lambda x: [
                _QUOTED.sub(r"\1", cell) for cell in x.split("\t" if "\t" in x else None)
            ]
    return str.split


def _below_header(rows: list[tuple[int, list[str]]]) -> Iterator[tuple[int, str, list[str]]]:
    """Each row's word and other cells. A header picks the columns, and ends any title."""
    word, parts = slice(1), slice(1, None)
    for place, (_, cells) in enumerate(rows[:10]):
        found = [
            [n for n, cell in enumerate(cells) if column.fullmatch(cell.lower().strip('"'))]
            for column in (_WORD_COLUMN, _PARTS_COLUMN)
        ]
        if all(found) and found[0] != found[1]:
            (at_word, *_), (at_parts, *_) = found
            is_last = not any(cells[at_parts + 1 :])
            word, parts = (
                slice(at_word, at_word + 1),
                slice(at_parts, None if is_last else at_parts + 1),
            )
            rows = rows[place + 1 :]
            break
    return ((number, "".join(cells[word]), cells[parts]) for number, cells in rows)
