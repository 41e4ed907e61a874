"""Times the loading of a large synthetic 4-gram, when it is new and when it is cached."""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

WORDS, SENTENCE = 200_000, 20


def build(path: Path, tokens: int) -> str:
    from zoo.lm import write_arpa
    from zoo.lm.estimation import estimate

    random, shares = np.random.default_rng(0), 1 / np.arange(1, WORDS + 1)
    letters = random.integers(ord("a"), ord("z") + 1, (WORDS, 8), np.uint8)
    words = np.array([bytes(x[: 4 + n % 5]).decode() for n, x in enumerate(letters)], object)
    text = words[random.choice(WORDS, (tokens // SENTENCE, SENTENCE), p=shares / shares.sum())]
    write_arpa(path, model := estimate(text.tolist(), 4, "kneser-ney", "words"))
    entries = sum(len(section.grams) for section in model.sections)
    return f"{entries:,} entries of {len(model.vocabulary):,} words, {path.stat().st_size:,} bytes"


def load(path: Path) -> str:
    import jax

    from zoo.lm import NgramLm, ngram_guide

    began = time.perf_counter()
    lm, read = NgramLm.read(path), time.perf_counter() - began
    jax.block_until_ready(jax.device_put(ngram_guide(lm, [b"a"], 1), may_alias=True))
    ready, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"read in {read:.1f} s, ready to search in {ready:.1f} s, peak {peak / 1e3:.0f} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.large_arpa", description=__doc__)
    parser.add_argument("--tokens", type=int, default=4_000_000, help="of the text to count")
    tokens = parser.parse_args().tokens
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        os.environ["ZOO_CACHE"], arpa = scratch, Path(scratch, "large.arpa")
        print(fresh.submit(build, arpa, tokens).result())
        for state in ("New", "Cached"):
            print(f"{state}: {fresh.submit(load, arpa).result()}")
