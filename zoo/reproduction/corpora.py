"""Finds, downloads and prepares the corpora of a reproduction."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zoo.data.corpora import downloads, prepare
from zoo.data.corpora.source import Source
from zoo.errors import ZooError
from zoo.files import read_json, write_json

MARK = "source.json"


@dataclass(frozen=True)
class Corpus:
    name: str
    splits: Sequence[str]
    workdir: Path
    given: Path | None

    @property
    def folder(self) -> Path:
        """Of its manifests."""
        return self.workdir / "data" / "+".join([self.name, *self.splits])

    @property
    def source(self) -> Path:
        """The given folder, or the one in it that has the corpus's name."""
        if self.given is None:
            return self.workdir / "downloads" / self.name
        if not self.given.is_dir():
            raise ZooError(f"--source {self.given} is not a folder.")
        named = (x for x in self.given.iterdir() if x.name.lower() == self.name and x.is_dir())
        return next(named, self.given).resolve()

    def downloads(self) -> list[downloads.Archive]:
        if (self.given and self.source.is_dir()) or self._is_prepared:
            return []
        if self.name not in downloads.PLACES:
            raise ZooError(f"{self.name} cannot be downloaded. Name its folder with --source.")
        return downloads.lacking(self.name, Source(self.source, self.splits))

    def prepared(self) -> Path:
        if not self._is_prepared:
            prepare(
                self.name, self.source, self.folder, splits=self.splits, download=not self.given
            )
            write_json(self.folder / MARK, str(self.source))
        return self.folder

    @property
    def _is_prepared(self) -> bool:
        """A resumed run need not repeat its --source."""
        mark = self.folder / MARK
        return mark.exists() and (self.given is None or read_json(mark) == str(self.source))
