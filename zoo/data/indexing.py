"""Builds an index from catalogs, and reports the clips that it leaves out with the reason."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from zoo.audio.reading import Clip, duration_of
from zoo.audio.records import exists
from zoo.data.catalog import LARGE, ROW, Catalog, describe, read_span
from zoo.data.columns import chunks, repeated
from zoo.data.filters import Filters
from zoo.data.index import COLUMNS, FORMAT_VERSION, SUMMARY
from zoo.data.labelling import Labeller
from zoo.data.manifests import Utterance
from zoo.errors import AudioError, ZooError, some
from zoo.files import atomically, is_remote, remove_folder, write_json

log = logging.getLogger(__name__)
CLIP = np.dtype([*ROW.descr, ("tokens", "<i4"), ("part", "<i4"), ("missing", "?")])
UNWRITABLE, HELD_OUT = -1, "serve as the dev set"
MOST_NAMED, MOST_HELD_OUT, FEWEST_FITTED = 1000, 200, 100


class Sample(NamedTuple):
    """The lines of a corpus that are read before training: all of a small one."""

    catalog: Catalog
    numbers: Int[np.ndarray, " N"]
    utterances: list[Utterance]

    @property
    def is_whole(self) -> bool:
        return len(self.numbers) == len(self.catalog)


def draw_samples(catalogs: Sequence[Catalog], shares: Sequence[float]) -> list[Sample]:
    is_large = sum(map(len, catalogs)) > LARGE
    counts = [max(round(share * LARGE), LARGE // 100) if is_large else LARGE for share in shares]
    drawn = [(x, x.sample(count)) for x, count in zip(catalogs, counts, strict=True)]
    return [Sample(x, numbers, list(x.utterances(numbers))) for x, numbers in drawn]


def build_index(
    folder: Path,
    samples: Sequence[Sample],
    labeller: Labeller,
    sample_rate: int,
    filters: Filters,
    hold_out: bool = False,
) -> None:
    """With `hold_out`, a few lines of each corpus are kept for a dev set."""
    languages, seconds, held = dict[str | None, int](), [], list[list[int]]()
    duplicates = _Duplicates([x.catalog for x in samples] if filters.duplicates else [])
    left_out = _LeftOut()
    remove_folder(folder)
    with atomically(folder) as partial, ExitStack() as stack:
        partial.mkdir()
        files = {name: stack.enter_context((partial / name).open("wb")) for name in COLUMNS}
        for corpus, sample in enumerate(samples):
            manifest, total = sample.catalog.manifest, 0.0
            numbers = [languages.setdefault(x, len(languages)) for x in sample.catalog.languages]
            spared = _spread(sample.catalog.rows, hold_out)
            held += [[corpus, int(x["start"]), int(x["start"] + x["size"])] for x in spared]
            for clips in _clips(sample, labeller):
                faults = _faults(clips, labeller) | filters(clips, manifest.parent.name)
                faults[HELD_OUT] = np.isin(clips["start"], spared["start"])
                clips = left_out.remove(clips, faults, manifest)
                clips = left_out.remove(clips, {"are duplicates": duplicates(clips)}, manifest)
                found: dict[str, Any] = {
                    "samples": np.ceil(clips["seconds"] * sample_rate),
                    "language": np.array(numbers)[clips["language"]],
                    "corpus": np.full(len(clips), corpus),
                }
                for name, dtype in COLUMNS.items():
                    (found[name] if name in found else clips[name]).astype(dtype).tofile(
                        files[name]
                    )
                total += clips["seconds"].sum()
            seconds.append(total)
        left_out.report()
        if empty := [
            str(x.catalog.manifest) for x, s in zip(samples, seconds, strict=True) if not s
        ]:
            raise ZooError(
                f"There is no clip to train on in {some(empty)}. "
                "Leave it out of --data, or loosen what removed its clips."
            )
        summary = {"languages": list(languages), "seconds": seconds, "held_out": held}
        lists = {"counts": left_out.counts, "left_out": left_out.names}
        write_json(partial / SUMMARY, {"format_version": FORMAT_VERSION} | summary | lists)


def _spread(rows: np.ndarray, wanted: bool) -> np.ndarray:
    count = min(len(rows) // 20 + 1, MOST_HELD_OUT, len(rows) - 1) if wanted and len(rows) else 0
    return rows[np.linspace(0, len(rows), count, endpoint=False).astype(int)]


def _faults(clips: np.ndarray, labeller: Labeller) -> dict[str, Bool[np.ndarray, " N"]]:
    seconds, tokens, longest = clips["seconds"], clips["tokens"], labeller.max_seconds
    too_long = f"are longer than {longest:g} s (Batching.max_seconds, or the model's window)"
    if labeller.tokenizer is None:
        too_long = f"are longer than {longest:g} s (Batching.max_seconds; `zoo shard` cuts them)"
    limit = f"{labeller.max_tokens} tokens (the model's window, or its max_positions)"
    return {
        "cannot be read": np.isnan(seconds),
        "have no text": (clips["characters"] < 0) & (labeller.tokenizer is not None),
        "have no audio file": clips["missing"],
        "have empty audio": seconds == 0,
        too_long: seconds > longest,
        "have text that the tokenizer cannot write": tokens == UNWRITABLE,
        f"have more than {limit}": tokens > labeller.max_tokens,
    }


def _clips(sample: Sample, labeller: Labeller) -> Iterator[np.ndarray]:
    """Sampled lines, and those that have to be cut, are tokenised. The rest are estimated."""
    catalog = sample.catalog
    exact = _measure(catalog.rows[sample.numbers], sample.utterances, labeller, sample.is_whole)
    yield exact
    if sample.is_whole:
        return
    ratios, spreads = _fit(exact, len(catalog.languages), labeller)
    for first, rows in chunks(catalog.rows):
        unread = ~np.isin(np.arange(first, first + len(rows)), sample.numbers)
        to_cut = unread & rows["timed"] & labeller.multitask
        to_cut &= (rows["seconds"] > labeller.max_seconds) | (rows["characters"] < 0)
        lines = list(catalog.utterances(first + np.flatnonzero(to_cut)))
        yield _measure(rows[to_cut], lines, labeller, False)
        clips = np.zeros(np.count_nonzero(unread & ~to_cut), CLIP)
        clips[list(ROW.names or ())] = rows[unread & ~to_cut]
        language, size = clips["language"], clips["bytes"]
        estimate = np.ceil(ratios[language] * size + spreads[language] * np.sqrt(size))
        clips["tokens"] = np.minimum(estimate, labeller.max_tokens)
        yield clips


def _measure(
    rows: np.ndarray, utterances: list[Utterance], labeller: Labeller, check_files: bool
) -> np.ndarray:
    clips = []
    for row, utterance in zip(rows.tolist(), utterances, strict=True):
        checked = check_files and not is_remote(utterance.audio)
        missing = checked and not exists(utterance.audio)
        for part, clip in enumerate(labeller.clips(utterance)):
            seconds, characters, size, _, *rest = row[2:] if clip is utterance else describe(clip)
            if checked and seconds > labeller.max_seconds:
                seconds = min(seconds, _seconds_left(clip))
            count = UNWRITABLE if (labels := labeller(clip)) is None else labels.count
            clips.append((*row[:2], seconds, characters, size, row[5], *rest, count, part, missing))
    return np.array(clips, CLIP)


def _seconds_left(clip: Utterance) -> float:
    """A stated duration may run past the file's end."""
    try:
        return duration_of(Clip(clip.audio, clip.offset))
    except AudioError:
        return np.inf


def _fit(clips: np.ndarray, languages: int, labeller: Labeller) -> tuple[np.ndarray, np.ndarray]:
    """For each language, `a` and `b` such that `a n + b sqrt(n)` tokens hold a text of n bytes."""
    ratios, spreads = np.full((2, languages), float(labeller.tokenizer is not None))
    for language in range(languages):
        own = clips[(clips["language"] == language) & (clips["tokens"] > 0)]
        if len(own) >= FEWEST_FITTED:
            ratios[language] = own["tokens"].sum() / own["bytes"].sum()
            excess = (own["tokens"] - ratios[language] * own["bytes"]) / np.sqrt(own["bytes"])
            spreads[language] = 1.5 * excess.max() + 0.1
    return ratios, spreads


class _Duplicates:
    def __init__(self, catalogs: list[Catalog]) -> None:
        self._keys = repeated(rows["audio"] for x in catalogs for _, rows in chunks(x.rows))
        self._seen = np.zeros(len(self._keys), bool)

    def __call__(self, clips: np.ndarray) -> Bool[np.ndarray, " N"]:
        """Which of them have audio that has been passed in before."""
        again = np.zeros(len(clips), bool)
        if len(self._keys):
            places = np.searchsorted(self._keys, clips["audio"]) % len(self._keys)
            again = self._keys[places] == clips["audio"]
            keys, firsts = np.unique(places[again], return_index=True)
            again[np.flatnonzero(again)[firsts]] = self._seen[keys]
            self._seen[keys] = True
        return again


class _LeftOut:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.names: dict[str, list[str]] = defaultdict(list)

    def remove(
        self, clips: np.ndarray, faults: dict[str, Bool[np.ndarray, " N"]], manifest: Path
    ) -> np.ndarray:
        """A clip counts under its first fault."""
        kept, most = np.ones(len(clips), bool), 3 if is_remote(manifest) else MOST_NAMED
        for fault, found in faults.items():
            if len(removed := clips[found & kept]):
                kept &= ~found
                self.counts[fault] += len(removed)
                for clip in removed[: max(most - len(self.names[fault]), 0)]:
                    (line,) = read_span(manifest, clip["start"], clip["start"] + clip["size"])
                    self.names[fault].append(f"{line.id} ({line.audio})")
        return clips if kept.all() else clips[kept]

    def report(self) -> None:
        for fault, count in self.counts.items():
            names = ", ".join(self.names[fault][:3]) + ", ..." * (count > 3)
            level = logging.INFO if fault == HELD_OUT else logging.WARNING
            log.log(level, "Left out %d clips that %s: %s.", count, fault, names.removesuffix("."))
