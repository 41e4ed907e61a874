"""Transcripts as files."""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from zoo.errors import AudioError, ZooError
from zoo.files import json_line
from zoo.inference.transcript import Transcript


def _txt(audio: str, result: Transcript | AudioError) -> str:
    """An unread recording still takes a line, so that lines and inputs stay in step."""
    return "\n" if isinstance(result, AudioError) else result.text + "\n"


def _jsonl(audio: str, result: Transcript | AudioError) -> str:
    fields = (
        {"error": str(result)} if isinstance(result, AudioError) else dataclasses.asdict(result)
    )
    return json_line({"audio": audio, **fields})


FORMATS: dict[str, Callable[[str, Transcript | AudioError], str]] = {"txt": _txt, "jsonl": _jsonl}


def output_paths(audio: Sequence[str], folder: Path, suffix: str) -> list[Path]:
    """A separate path for each input: its name, with its folders or suffix where names collide."""
    inputs = [Path(os.path.abspath(name)) for name in audio]  # noqa: PTH100 (keeps a link's name)
    root = os.path.commonpath([path.parent for path in inputs])
    names = {path: path.stem for path in inputs}
    for longer in (lambda path: path.with_name(path.stem), lambda path: path):
        uses = Counter(name.casefold() for name in names.values())
        for path in [path for path in names if uses[names[path].casefold()] > 1]:
            names[path] = str(longer(path).relative_to(root))
    if len(set(names.values())) < len(names):
        raise ZooError("Two inputs would share an output file. Transcribe them separately.")
    return [folder / f"{names[path]}.{suffix}" for path in inputs]
