"""A run's memory-mapped index of clips: their lengths, and where each one's line lies."""

import functools
from collections.abc import Sequence
from pathlib import Path

from zoo.data.catalog import read_span
from zoo.data.columns import mapped
from zoo.data.labelling import Labeller
from zoo.data.manifests import Utterance
from zoo.errors import ZooError
from zoo.files import read_json

FORMAT_VERSION = 2
SUMMARY = "summary.json"
COLUMNS = {
    "samples": "<i4",
    "tokens": "<i4",  # An upper estimate, where the corpus is too large to tokenise first.
    "language": "<i2",
    "corpus": "<i2",
    "start": "<i8",
    "size": "<i4",
    "part": "<i4",  # Which of its line's clips.
}


class Index:
    def __init__(self, folder: Path, manifests: Sequence[Path], labeller: Labeller) -> None:
        self._folder, self._manifests, self.labeller = folder, manifests, labeller
        self._columns = {name: mapped(folder / name, dtype) for name, dtype in COLUMNS.items()}
        self.samples, self.tokens, self.language_numbers, self.corpora, *_ = self._columns.values()
        self._summary = read_json(folder / SUMMARY)
        self.codes: list[str | None] = self._summary["languages"]
        """The language that each number in `language_numbers` stands for."""
        self.seconds: list[float] = self._summary["seconds"]
        """Of each corpus."""
        self.left_out: dict[str, int] = self._summary["counts"]

    @staticmethod
    def is_in(folder: Path) -> bool:
        path = folder / SUMMARY
        return path.exists() and read_json(path).get("format_version") == FORMAT_VERSION

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, number: int) -> Utterance:
        *_, corpus, start, size, part = (int(x[number]) for x in self._columns.values())
        try:
            (utterance,) = read_span(self._manifests[corpus], start, start + size)
            return self.labeller.clips(utterance)[part]
        except (ValueError, IndexError):
            raise ZooError(f"{self._manifests[corpus]} has changed since the run began.") from None

    @functools.cached_property
    def held_out(self) -> list[Utterance]:
        """The lines that were kept from training, to serve as a dev set."""
        places = self._summary["held_out"]
        return [x for corpus, *span in places for x in read_span(self._manifests[corpus], *span)]
