"""Keeps an unfinished evaluation's transcripts, so that it can go on after a stop."""

import time
import uuid
from pathlib import Path
from typing import Any

from zoo.files import read_json, write_json

FOLDER = ".unfinished"
SAVED_EVERY_SECONDS = 5


class Journal:
    """A key stands for all that decides a transcript. Each host adds files of its own."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = None if folder is None else folder / FOLDER
        self.known: dict[str, dict[str, Any]] = {}
        if self._folder is not None and self._folder.exists():
            for path in sorted(self._folder.glob("[0-9a-f]*.json")):
                self.known |= read_json(path)
        self._unsaved: dict[str, dict[str, Any]] = {}
        self._saved_at = time.monotonic()

    def add(self, key: str, heard: dict[str, Any]) -> None:
        self.known[key] = heard
        if "error" not in heard:  # The file may be there next time.
            self._unsaved[key] = heard
        if time.monotonic() > self._saved_at + SAVED_EVERY_SECONDS:
            self.save()

    def save(self) -> None:
        if self._folder is not None and self._unsaved:
            write_json(self._folder / f"{uuid.uuid4().hex}.json", self._unsaved)
        self._unsaved, self._saved_at = {}, time.monotonic()
