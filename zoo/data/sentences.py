"""What a language model trains on: sentences as memory-mapped tokens, and their batches."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Int

from zoo.data.batch import Batch
from zoo.data.columns import mapped
from zoo.data.pipeline import Loaded
from zoo.data.plan import Batching, Plan, Shape, mixture_of
from zoo.files import atomically, read_json, write_json

FORMAT_VERSION = 1
SUMMARY = "summary.json"
COLUMNS = {"tokens": "<i4", "start": "<i8", "symbols": "<i4", "corpus": "<i2"}


class Sentences:
    def __init__(self, folder: Path) -> None:
        self._tokens, self._starts, self.symbols, self.corpora = (
            mapped(folder / name, dtype) for name, dtype in COLUMNS.items()
        )
        summary = read_json(folder / SUMMARY)
        self.sizes: list[int] = summary["sizes"]
        """How many symbols each corpus has to predict: its tokens, and each sentence's end."""
        self.left_out: dict[str, int] = summary["counts"]

    @staticmethod
    def is_in(folder: Path) -> bool:
        path = folder / SUMMARY
        return path.exists() and read_json(path).get("format_version") == FORMAT_VERSION

    @staticmethod
    def write(folder: Path, corpora: Sequence[Iterable[list[int] | str]]) -> None:
        """Each sentence is its tokens, or the reason why it is left out."""
        sizes, counts, start = [0] * len(corpora), dict[str, int](), 0
        with atomically(folder) as partial, ExitStack() as stack:
            partial.mkdir()
            files = [stack.enter_context((partial / name).open("wb")) for name in COLUMNS]
            for corpus, sentences in enumerate(corpora):
                for tokens in sentences:
                    if isinstance(tokens, str):
                        counts[tokens] = counts.get(tokens, 0) + 1
                        continue
                    values = tokens, start, len(tokens) + 1, corpus
                    for file, value, dtype in zip(files, values, COLUMNS.values(), strict=True):
                        file.write(np.array(value, dtype).tobytes())
                    start, sizes[corpus] = start + len(tokens), sizes[corpus] + len(tokens) + 1
            summary = {"format_version": FORMAT_VERSION, "sizes": sizes, "counts": counts}
            write_json(partial / SUMMARY, summary)

    def __len__(self) -> int:
        return len(self.symbols)

    def plan(self, batching: Batching, seed: int, shares: Sequence[float]) -> Plan:
        """Clips are planned by their seconds. Here each symbol stands for one."""
        mixture = mixture_of(self.corpora, self.sizes, shares)
        batching = dataclasses.replace(batching, seconds=batching.tokens, speeds=(1.0,))
        return Plan(self.symbols, self.symbols, batching, 1, seed, mixture=mixture, step_size=1)

    def batch(self, numbers: Sequence[int], shape: Shape, rows: Int[np.ndarray, " R"]) -> Batch:
        """Some rows of the batch of these sentences. Its `lengths` count symbols, not samples."""
        batch = Batch.empty(shape._replace(rows=len(rows)))
        for place, row in enumerate(rows):
            if row < len(numbers):
                start, count = self._starts[numbers[row]], self.symbols[numbers[row]] - 1
                batch.labels[place, :count] = self._tokens[start : start + count]
                batch.label_lengths[place], batch.lengths[place] = count, count + 1
                batch.real[place] = True
        return batch


@dataclass(frozen=True)
class SentencePipeline:
    sentences: Sentences
    plan: Plan
    share: Callable[[int], Int[np.ndarray, " R"]] = np.arange
    """Which rows to read, of a batch of this many."""

    def load(self, step: int) -> Loaded:
        shape, numbers, *_ = self.plan[step]
        return Loaded(self.sentences.batch(numbers.tolist(), shape, self.share(shape.rows)), [])

    def read(self, first: int, last: int) -> Iterator[Loaded]:
        """The batches that take a run from `first` completed steps to `last`."""
        yield from map(self.load, range(first, last))
