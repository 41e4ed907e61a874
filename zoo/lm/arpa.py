"""The ARPA format of back-off n-gram models."""

import gzip
import itertools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, TextIO, get_args

import numpy as np
from jaxtyping import Float, Int

from zoo.errors import ZooError
from zoo.files import PathLike, as_path, atomically, open_text

Units = Literal["words", "characters", "subwords"]
BEGIN, END, UNKNOWN, SPACE = "<s>", "</s>", "<unk>", "▁"
SPACES = (SPACE, "|", "<space>")
"""What character models call the space."""
MOST_ORDER, MOST_ENTRIES, LINES_AT_ONCE = 20, 500_000_000, 100_000
_COUNT = re.compile(r"ngram\s+(\d+)\s*=\s*(\d+)", re.IGNORECASE)
_UNITS = re.compile(rf"# units: ({'|'.join(get_args(Units))})")


class Section(NamedTuple):
    """The entries of one order, with logarithms to base 10."""

    grams: Int[np.ndarray, "E N"]
    probabilities: Float[np.ndarray, " E"]
    backoffs: Float[np.ndarray, " E"]


class Arpa(NamedTuple):
    vocabulary: list[str]
    """In the order of the first section."""
    sections: list[Section]
    units: Units


def read_arpa(path: PathLike) -> Arpa:
    with open_text(path := as_path(path).expanduser()) as file:
        lines = _Lines(file)
        try:
            stated, counts = _header(lines)
            numbers: dict[bytes, int] = {}
            sections = [_section(lines, n, count, numbers) for n, count in enumerate(counts, 1)]
            if lines.next_text().lower() != "\\end\\":
                raise ZooError(f"\\end\\ should follow its {counts[-1]} {len(counts)}-grams")
        except ZooError as error:
            raise ZooError(f"{path}, line {lines.number}: {error}.") from None
    words = [word.decode() for word in numbers]
    words = [
        x.lower() if x.lower() in (BEGIN, END, UNKNOWN) and x.lower().encode() not in numbers else x
        for x in words
    ]
    return Arpa(words, sections, stated or _units_of(words))


def write_arpa(path: PathLike, model: Arpa) -> None:
    """Compresses it if the name ends in .gz."""
    path, words = as_path(path).expanduser(), np.array(model.vocabulary, object)
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    with atomically(path) as partial, opened(partial, "wt", encoding="utf-8", newline="\n") as file:
        file.write(f"# units: {model.units}\n\n\\data\\\n")
        file.writelines(f"ngram {n}={len(x.grams)}\n" for n, x in enumerate(model.sections, 1))
        for order, section in enumerate(model.sections, 1):
            file.write(f"\n\\{order}-grams:\n")
            for first in range(0, len(section.grams), LINES_AT_ONCE):
                grams, own, backoffs = (x[first : first + LINES_AT_ONCE] for x in section)
                rows = zip(own.tolist(), words[grams].tolist(), backoffs.tolist(), strict=True)
                file.write("".join(_line(*row) for row in rows))
        file.write("\n\\end\\\n")


def _line(probability: float, gram: list[str], backoff: float) -> str:
    return f"{probability:.7g}\t{' '.join(gram)}" + (f"\t{backoff:.7g}\n" if backoff else "\n")


class _Lines:
    def __init__(self, file: TextIO) -> None:
        self._file, self.number = file, 0

    def take(self, count: int) -> list[str]:
        lines = list(itertools.islice(self._file, count))
        self.number += len(lines)
        return lines

    def next_text(self) -> str:
        """The next line that is not blank, or nothing at the end."""
        while (lines := self.take(1)) and not lines[0].strip():
            pass
        return "".join(lines).strip()


def _header(lines: _Lines) -> tuple[Units | None, list[int]]:
    """Reads up to and including the line that opens the 1-grams."""
    units, counts = None, list[int]()
    while (line := lines.next_text()).lower() != "\\data\\":
        if not line or lines.number > 1000:
            raise ZooError("there is no \\data\\ line up to here, so this is not an ARPA model")
        units = found[1] if (found := _UNITS.fullmatch(line)) else units
    while (found := _COUNT.fullmatch(line := lines.next_text())) and int(found[1]) == len(
        counts
    ) + 1:
        counts.append(int(found[2]))
    if not (counts and counts[0]) or line.lower() != "\\1-grams:":
        raise ZooError("the count of each order, and then \\1-grams:, should follow \\data\\")
    if len(counts) > MOST_ORDER or sum(counts) > MOST_ENTRIES:
        raise ZooError(f"the limits are order {MOST_ORDER} and {MOST_ENTRIES:,} entries")
    return units, counts  # type: ignore[return-value]


def _section(lines: _Lines, order: int, count: int, numbers: dict[bytes, int]) -> Section:
    if order > 1 and lines.next_text().lower() != f"\\{order}-grams:":
        raise ZooError(f"by the counts in the header, \\{order}-grams: should be here")

    def chunks(missing: int) -> Iterator[Section]:
        yield _entries([], order, numbers)
        while missing:
            if not (chunk := lines.take(min(missing, LINES_AT_ONCE))):
                raise ZooError(f"the file ends with {missing} of its {order}-grams still to come")
            try:
                yield (entries := _entries(chunk, order, numbers))
            except (ValueError, KeyError):
                lines.number -= len(chunk)
                _find_fault(lines, chunk, order, numbers)
            missing -= len(entries.grams)

    return Section(*map(np.concatenate, zip(*chunks(count), strict=True)))


def _entries(lines: list[str], order: int, numbers: dict[bytes, int]) -> Section:
    """Splits all the lines at once, and counts the fields of each to tell them apart."""
    text = "".join(["\n", *lines, "\n"]).encode()
    codes = np.frombuffer(text, np.uint8)
    is_space = (codes == ord(" ")) | (codes - np.uint8(9) < 5)
    opens = np.flatnonzero(is_space[:-1] & ~is_space[1:])
    edges = np.unique(np.searchsorted(opens, np.flatnonzero(codes == ord("\n"))))
    firsts, further = edges[:-1], np.diff(edges) - order - 1
    if np.any((further < 0) | (further > 1)):
        raise ValueError
    fields = np.fromiter(text.split(), object, len(opens))
    probabilities, backoffs = fields[firsts].astype(np.float32), np.zeros(len(firsts), np.float32)
    backoffs[further == 1] = fields[firsts[further == 1] + order + 1].astype(np.float32)
    if not (np.all(probabilities <= 1e-4) and np.all(backoffs < np.inf)):
        raise ValueError
    words = fields[firsts[:, None] + 1 + np.arange(order)].ravel().tolist()
    if order == 1:
        if len({*words} - numbers.keys()) < len(words):
            raise ValueError
        numbers.update(zip(words, itertools.count(len(numbers))))
    grams = np.fromiter(map(numbers.__getitem__, words), np.int32, len(words)).reshape(-1, order)
    return Section(grams, probabilities.clip(-99), backoffs.clip(-99))


def _find_fault(lines: _Lines, chunk: list[str], order: int, numbers: dict[bytes, int]) -> None:
    for line in chunk:
        lines.number += 1
        try:
            _entries([line], order, numbers)
        except KeyError as error:
            raise ZooError(f"{error.args[0].decode()!r} is not among the 1-grams") from None
        except ValueError:
            if line.startswith("\\"):
                raise ZooError(f"there are fewer {order}-grams than the header says") from None
            raise ZooError(
                f"{line.strip()[:60]!r} should be a log probability of at most 0, a new "
                f"{order}-gram, and perhaps a back-off"
            ) from None


def _units_of(vocabulary: list[str]) -> Units:
    """Of a model that another toolkit made."""
    units = {*vocabulary} - {BEGIN, END, UNKNOWN}
    if not units.isdisjoint(SPACES) and all(len(x) == 1 for x in units.difference(SPACES)):
        return "characters"
    return "subwords" if sum(x.startswith(SPACE) for x in units) > len(units) / 20 else "words"
