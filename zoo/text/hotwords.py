"""Lists of hotwords: phrases, each with a weight."""

import csv
import logging
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.files import PathLike, read_lines

log = logging.getLogger(__name__)
MOST_PHRASES, LONGEST_PHRASE, MOST_WEIGHT = 100_000, 200, 10
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_WEIGHTED = re.compile(rf"(.*?)\s*(?:\t|\||\s:|:\s|(?<=\D):)\s*({_NUMBER})")
_COLUMNS = (
    re.compile(r"(hot ?|key ?)?words?|phrases?|terms?|text"),
    re.compile("weights?|boost|score"),
)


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
    return is_list and bool(given) and all(isinstance(x, Iterable | None) for x in given)


def _is_hotword(item: Any) -> bool:
    is_pair = isinstance(item, tuple | list) and len(item) == 2
    return isinstance(item, str) or (
        is_pair and isinstance(item[0], str) and isinstance(item[1], Real)
    )


def read_hotwords(path: PathLike) -> dict[str, float]:
    """A phrase on each line, and any weight after a tab, comma, semicolon, bar or colon."""
    path, phrases, columns = Path(path).expanduser(), dict[str, float](), list[int]()
    for place, (number, line) in enumerate(read_lines(path)):
        try:
            cells = [] if re.match(r"#(\s|$)", line) else _cells(line, len(columns) > 1)
            if place < 10 and not columns and (columns := _columns(cells)):
                phrases.clear()  # What came before was a title.
                continue
            if len(columns) > 1:
                cells = [cells[n] for n in columns if n < len(cells)]
            phrase, *rest = list(filter(None, cells)) or [""]
            if rest[1:] or not all(re.fullmatch(_NUMBER, x) for x in rest):
                raise ZooError(
                    "A line has one phrase, and then only a number for its weight. Quote any "
                    "commas, or name the columns in a first line: phrase, and weight."
                )
            _add(phrases, phrase, float(rest[0].replace(",", ".")) if rest else 1)
        except (ZooError, csv.Error) as error:
            raise ZooError(f"{path}, line {number}: {error}") from None
    if not phrases:
        log.warning("%s has no hotwords.", path)
    return phrases


def _cells(line: str, is_table: bool) -> list[str]:
    if not is_table and (found := _WEIGHTED.fullmatch(line)):
        return [found[1].strip('"\t '), found[2]]
    separator = next((x for x in "\t;|" if x in line), ",")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _columns(cells: list[str]) -> list[int]:
    """Those of the phrase and the weight, if this is a header."""
    names = [cell.lower() for cell in cells]
    if names in (["hotword"], ["hotwords"], ["phrase"], ["phrases"]):
        return [0]  # Any other name for a lone column could be meant as a hotword.
    found = [[n for n, x in enumerate(names) if kind.fullmatch(x)] for kind in _COLUMNS]
    return [places[0] for places in found] if all(found) else []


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
