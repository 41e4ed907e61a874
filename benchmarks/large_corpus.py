"""Times `zoo train` to its first step, new and resumed, on manifests of very many lines.

The lines are synthetic: they have their own texts and lengths, and share the example audio.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.cases import EXAMPLE_MANIFEST
from zoo.data import read_manifest
from zoo.data.catalog import catalog_if_large
from zoo.data.manifests import row_of
from zoo.files import write_json_lines

WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def lines(count: int) -> Iterator[dict[str, Any]]:
    draw = random.Random(0)
    rows = [row_of(utterance) for utterance in read_manifest(EXAMPLE_MANIFEST)]
    for number in range(count):
        row, text = draw.choice(rows), " ".join(draw.choices(WORDS, k=draw.randint(1, 3)))
        seconds = round(row["duration"] * draw.uniform(0.8, 1), 3)
        yield row | {"id": str(number), "text": text, "duration": seconds}


def train(folder: Path, step: int) -> str:
    """The seconds until the plan is made and until the end, and the peak memory until the plan."""
    command = [sys.executable, "-m", "zoo", "train", "quickstart", "--steps", str(step)]
    command += ["--data", str(folder), "--workdir", str(folder / "run")]
    began, peak, own, planned = time.perf_counter(), 0, 0, 0.0
    with (
        (log := folder / "log").open("w") as file,
        subprocess.Popen(command, stderr=file) as process,
    ):
        while process.poll() is None and "Clips:" not in log.read_text():
            with suppress(psutil.Error):
                memory = psutil.Process(process.pid).memory_info()
                peak, own = max(peak, memory.rss), max(own, memory.rss - memory.shared)
            time.sleep(0.02)
        planned = time.perf_counter() - began
    if process.returncode:
        sys.exit(log.read_text())
    return f"{planned:.1f} | {time.perf_counter() - began:.1f} | {own / 1e6:.0f} | {peak / 1e6:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="+", type=int)
    print("| Lines | Catalog, s | Run | To the plan, s | Whole, s | Own MB | With mapped files |")
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as scratch:
            write_json_lines((folder := Path(scratch)) / "train.jsonl", lines(count))
            write_json_lines(folder / "dev.jsonl", lines(4))
            began = time.perf_counter()
            catalog_if_large(folder / "train.jsonl")
            seconds = time.perf_counter() - began
            for step, name in enumerate(("new", "resumed"), 1):
                print(f"| {count:,} | {seconds:.1f} | {name} | {train(folder, step)} |", flush=True)


if __name__ == "__main__":
    main()
