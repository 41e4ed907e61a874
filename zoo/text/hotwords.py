"""Lists of hotwords: phrases, each with a weight."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.files import PathLike, read_lines

MOST_PHRASES, LONGEST_PHRASE, MOST_WEIGHT = 100_000, 200, 10
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)"
_WEIGHTED = re.compile(rf"(.*?)\s*(?:\t|\||\s:|:\s|(?<=\D):)\s*({_NUMBER})")
_PHRASE_COLUMN = re.compile(r"(hot ?|key ?)words?|phrases?|words?|terms?|text")
_WEIGHT_COLUMN = re.compile(r"weights?|boost|score")


def as_hotwords(given: Any) -> dict[str, float]:
    """From a file's path, a mapping to weights, or a list of phrases and (phrase, weight) pairs."""
    if isinstance(given, str | os.PathLike):
        if not os.path.exists(os.path.expanduser(given)):  # noqa: PTH110, PTH111 (any text)
            raise ZooError(
                f"There is no hotword file {given}. From Python, give phrases as a list."
            )
        return read_hotwords(given)
    if not isinstance(given, Iterable):
        raise ZooError(f"Hotwords are a list of phrases or a file, not {given!r}.")
    phrases: dict[str, float] = {}
    for item in given.items() if isinstance(given, Mapping) else given:
        if not _is_hotword(item):
            raise ZooError(f"A hotword is a phrase, or a phrase and a weight, not {item!r}.")
        _add(phrases, *((item, 1) if isinstance(item, str) else item))
    return phrases


def is_list_of_lists(given: Any) -> bool:
    """Whether these are the hotwords of several recordings."""
    is_list = isinstance(given, list | tuple) and not any(map(_is_hotword, given))
    return is_list and bool(given) and all(isinstance(x, Iterable) for x in given)


def _is_hotword(item: Any) -> bool:
    is_pair = isinstance(item, tuple | list) and len(item) == 2
    return isinstance(item, str) or (
        is_pair and isinstance(item[0], str) and isinstance(item[1], Real)
    )


def read_hotwords(path: PathLike) -> dict[str, float]:
    """A phrase on each line, and any weight after a tab, comma, semicolon, bar or colon."""
    path, phrases = Path(path).expanduser(), dict[str, float]()
    for place, (number, line) in enumerate(read_lines(path)):
        try:
            cells = [] if re.match(r"#(\s|$)", line) else _cells(line)
            if place < 10 and _is_header(cells):
                phrases.clear()  # What came before was a title.
            elif len(cells) == 2 and re.fullmatch(_NUMBER, cells[1]):
                _add(phrases, cells[0], float(cells[1].replace(",", ".")))
            elif len(cells) > 1:
                raise ZooError("A line has one phrase, and then only its weight. Quote any commas.")
            elif cells:
                _add(phrases, cells[0], 1)
        except (ZooError, csv.Error) as error:
            raise ZooError(f"{path}, line {number}: {error}") from None
    return phrases


def _cells(line: str) -> list[str]:
    line = line.strip("\t ")
    if found := _WEIGHTED.fullmatch(line):
        return [found[1].strip('"'), found[2]]
    separator = next((x for x in "\t;|" if x in line), ",")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [text for cell in cells if (text := cell.strip())]


def _is_header(cells: list[str]) -> bool:
    names = [cell.lower() for cell in cells]
    if len(names) == 1:  # Any other name for a lone column could be meant as a hotword.
        return names[0] in ("hotword", "hotwords", "phrase", "phrases")
    return len(names) == 2 and all(map(re.fullmatch, (_PHRASE_COLUMN, _WEIGHT_COLUMN), names))


def _add(phrases: dict[str, float], phrase: str, weight: float) -> None:
    if not abs(weight) <= MOST_WEIGHT:
        raise ZooError(
            f"The weight of {phrase!r} multiplies the usual bonus, so it must be from "
            f"-{MOST_WEIGHT} to {MOST_WEIGHT}, not {weight:g}."
        )
    if len(phrase) > LONGEST_PHRASE:
        raise ZooError(f"A hotword has at most {LONGEST_PHRASE} characters: {phrase[:30]!r}...")
    if phrase.strip():
        phrases[" ".join(phrase.split())] = float(weight)
    if len(phrases) > MOST_PHRASES:
        raise ZooError(f"A list has at most {MOST_PHRASES} hotwords.")
