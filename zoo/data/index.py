"""A memory-mapped index of the training clips: their lengths, and where each one's record lies."""

import array
import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.audio.reading import Clip, duration_of
from zoo.data.manifests import Utterance
from zoo.data.segments import segments_of, translation_of
from zoo.errors import AudioError, ZooError, some
from zoo.files import atomically, json_line, read_json, write_json
from zoo.text import Tokenizer, language_code

log = logging.getLogger(__name__)


class Labels(NamedTuple):
    tokens: list[int]
    language: str | None
    translation: list[int] | None = None
    segments: Sequence[tuple[float, float, list[int]]] = ()
    """The start, end and tokens of each."""


class Index:
    def __init__(self, folder: Path) -> None:
        self._records = np.memmap(folder / "records.jsonl", mode="r")
        table = np.load(folder / "table.npy", mmap_mode="r")
        self.samples, self.tokens, self._starts, self._ends, self.language_numbers = table.T
        self.codes: list[str | None] = read_json(folder / "summary.json")["languages"]
        """The language that each number in `language_numbers` stands for."""

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, number: int) -> tuple[Clip, Labels]:
        record = self._records[self._starts[number] : self._ends[number]].tobytes()
        path, offset, duration, tokens, *tasks = json.loads(record)
        language = self.codes[self.language_numbers[number]]
        return Clip(Path(path), offset, duration), Labels(tokens, language, *tasks)


def build_index(
    folder: Path,
    utterances: Iterable[Utterance],
    label: Callable[[str], str],
    tokenizer: Tokenizer,
    sample_rate: int,
    max_seconds: float,
    max_tokens: float = math.inf,
    multitask: bool = False,
) -> None:
    """Indexes the clips that can be trained on, and reports the others with the reason."""
    table, languages = array.array("q"), dict[str | None, int]()
    left_out: dict[str, list[str]] = defaultdict(list)
    too_long = f"are longer than {max_seconds:g} s (Batching.max_seconds, or the model's window)"
    too_wordy = f"have more than {max_tokens} tokens (the model's window, or its max_positions)"
    with atomically(folder) as partial:
        partial.mkdir()
        with (partial / "records.jsonl").open("wb") as records:
            for utterance in utterances:
                tokens = tokenizer.encode(text := label(utterance.text or ""))
                tasks, count = _tasks(utterance, label, tokenizer) if multitask else ([], 0)
                count = max(count, len(tokens))
                translation = label(translation_of(utterance) or "") if multitask else ""
                try:
                    seconds = duration_of(utterance.clip)
                    if seconds > max_seconds:  # A stated duration may run past the file's end.
                        seconds = min(seconds, duration_of(Clip(utterance.audio, utterance.offset)))
                except AudioError as error:
                    log.warning("%s", error)
                    left_out["cannot be read"].append(utterance.id)
                    continue
                faults = {
                    "have no text": utterance.text is None,
                    "have no audio file": not utterance.audio.is_file(),
                    "have empty audio": seconds == 0,
                    too_long: seconds > max_seconds,
                    "have text that the tokenizer cannot write": tokenizer.uncovered(text)
                    | tokenizer.uncovered(translation),
                    too_wordy: count > max_tokens,
                }
                if fault := next(filter(faults.get, faults), None):
                    left_out[fault].append(f"{utterance.id} ({utterance.audio})")
                    continue
                start = records.tell()
                record = [
                    str(utterance.audio),
                    utterance.offset,
                    utterance.duration,
                    tokens,
                    *tasks,
                ]
                records.write(json_line(record).encode())
                table.extend([math.ceil(seconds * sample_rate), count, start, records.tell()])
                code = language_code(utterance.language) if utterance.language else None
                table.append(languages.setdefault(code, len(languages)))
        for fault, names in left_out.items():
            log.warning("Left out %d clips that %s: %s.", len(names), fault, some(names, 3))
        if not table:
            raise ZooError("There is no clip to train on.")
        np.save(partial / "table.npy", np.frombuffer(table, np.int64).reshape(-1, 5))
        summary = {"languages": list(languages), "left_out": left_out}
        write_json(partial / "summary.json", summary)


def _tasks(
    utterance: Utterance, label: Callable[[str], str], tokenizer: Tokenizer
) -> tuple[list[object], int]:
    """The rest of a clip's `Labels`, and the most tokens that either of them takes in a row."""
    translation = tokenizer.encode(label(translation_of(utterance) or ""))
    segments = [(*x[:2], tokenizer.encode(label(x.text))) for x in segments_of(utterance)]
    timed = sum(len(tokens) + 3 for _, _, tokens in segments) - 3  # Two times and a space each.
    return [translation or None, segments], max(len(translation), timed)
