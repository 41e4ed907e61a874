"""Contenders that score a file of hypotheses against a file of references."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.worker import Run, Task


def _read(task: Task) -> list[list[str]]:
    sides = (Path(task[x]).read_text(encoding="utf-8").splitlines() for x in ("ref", "hyp"))
    return [[line.partition("\t")[2] for line in lines] for lines in sides]


def zoo_python(task: Task) -> Run:
    from zoo.evaluation import score

    return lambda: score(*_read(task)).wer  # type: ignore[arg-type]


def zoo_command(task: Task) -> Run:
    command = [sys.executable, "-m", "zoo", "score", task["ref"], task["hyp"], "--json"]
    return lambda: json.loads(subprocess.check_output(command))["wer"]


def jiwer(task: Task) -> Run:
    """It is spared the normalising, the pairing by id and the interval."""
    import jiwer

    def run() -> float:
        said, heard = _read(task)
        if task["characters"]:
            jiwer.process_characters(said, heard)
        return 100 * jiwer.process_words(said, heard).wer

    return run
