"""A written manifest as a sequence, which holds only where each line starts."""

import json
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from zoo.data.manifests import Utterance, utterance_of
from zoo.files import json_line, read_range

Row = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Manifest(Sequence[Utterance]):
    path: Path
    seconds: float
    starts: Sequence[int]
    """In bytes, and then the file's size."""
    hashes: Sequence[int]
    """Of the ids, by which repeats among millions are found in little memory."""

    @classmethod
    def write(cls, path: Path, rows: Iterable[Row]) -> "Manifest":
        seconds, starts, hashes = 0.0, array("q", [0]), array("q")
        with path.open("wb") as file:
            for row in rows:
                line = json_line(row).encode(errors="backslashreplace")
                starts.append(starts[-1] + file.write(line))
                hashes.append(hash(row["id"]))
                seconds += row["duration"]
        return cls(path, seconds, starts, hashes)

    def rows(self) -> Iterator[Row]:
        with self.path.open("rb") as file:
            yield from map(json.loads, file)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[Utterance]:
        return (utterance_of(row, self.path.parent) for row in self.rows())

    @overload
    def __getitem__(self, index: int) -> Utterance: ...
    @overload
    def __getitem__(self, index: slice) -> list[Utterance]: ...
    def __getitem__(self, index: int | slice) -> Utterance | list[Utterance]:
        if isinstance(place := range(len(self))[index], range):
            return [self[each] for each in place]
        line = read_range(self.path, self.starts[place], self.starts[place + 1])
        return utterance_of(json.loads(line), self.path.parent)

    def __repr__(self) -> str:
        return f"{self.path}: {len(self)} utterances, {self.seconds / 3600:.2f} hours"
