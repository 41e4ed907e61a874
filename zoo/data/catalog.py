"""A memory-mapped row for each line of a manifest, so that a large one is parsed only once."""

import functools
import hashlib
import io
import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, UInt64

from zoo.audio.reading import duration_of
from zoo.data.columns import chunks, mapped, repeated
from zoo.data.manifests import Utterance, parse_row, read_manifest, utterance_of
from zoo.data.segments import texts_of
from zoo.errors import AudioError, ZooError
from zoo.files import atomically, checksum, read_json, read_range, write_json
from zoo.text.languages import language_code

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
LARGE = 100_000
"""From this many lines on, a corpus is sampled and not read whole."""
BLOCK_BYTES, SAMPLED_RUN = 1 << 23, 100
ROW = np.dtype(
    [
        ("start", "<i8"),
        ("size", "<i4"),
        ("seconds", "<f8"),  # NaN if the audio cannot be read.
        ("characters", "<i4"),  # Of the text, and -1 without one.
        ("bytes", "<i4"),  # Of the longest of the text, its translation and its segments.
        ("language", "<i2"),
        ("one_case", "?"),
        ("timed", "?"),
        ("id", "<u8"),
        ("audio", "<u8"),
    ]
)


class Catalog:
    def __init__(self, manifest: Path, folder: Path) -> None:
        self.manifest, self.rows = manifest, mapped(folder / "rows", ROW)
        header = read_json(folder / "catalog.json")
        self.languages: list[str | None] = header["languages"]
        self._firsts: list[int] = header["firsts"]

    @classmethod
    def of(cls, manifest: Path, scratch: Path) -> "Catalog":
        """The one beside the manifest, if it is up to date, or else a new one in `scratch`.

        That of a large manifest is kept in the cache instead.
        """
        from zoo.runtime import cache_folder

        if _is_current(manifest, folder := _beside(manifest)):
            return cls(manifest, folder)
        cache = cache_folder() if _is_large(manifest) else None

        def built(folder: Path) -> "Catalog":
            if not _is_current(manifest, folder):
                _build(manifest, folder)
            return cls(manifest, folder)

        if cache:
            with suppress(OSError):  # A full cache costs only time.
                return built(cache / "catalogs" / f"{_hash(str(manifest.absolute())):x}")
        return built(scratch)

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def seconds(self) -> float:
        return float(sum(np.nansum(rows["seconds"]) for _, rows in chunks(self.rows)))

    def sample(self, count: int) -> Int[np.ndarray, " N"]:
        """The numbers of evenly spread runs of lines, and of the first with each character."""
        if count >= len(self):
            return np.arange(len(self))
        starts = np.linspace(0, len(self) - 1, -(-count // SAMPLED_RUN), endpoint=False).astype(int)
        numbers = np.union1d(starts[:, None] + np.arange(SAMPLED_RUN), self._firsts).astype(int)
        return numbers[numbers < len(self)]

    def utterances(self, numbers: Int[np.ndarray, " N"]) -> Iterator[Utterance]:
        """Those on these lines. Neighbours are read together."""

        def read(run: Int[np.ndarray, " R"]) -> list[Utterance]:
            first, last = self.rows[run[0]], self.rows[run[-1]]
            return read_span(self.manifest, first["start"], last["start"] + last["size"])

        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1) if len(numbers) else []
        with ThreadPoolExecutor(16) as pool:
            yield from itertools.chain.from_iterable(pool.map(read, runs))


def read_span(manifest: Path, start: int, end: int) -> list[Utterance]:
    """The utterances between two byte offsets."""
    return [utterance for _, _, utterance in _lines(manifest, int(start), int(end))]


def catalog_if_large(manifest: Path) -> None:
    """Stores a large manifest's catalog beside it, where training finds it."""
    if _is_large(manifest) and not _is_current(manifest, _beside(manifest)):
        _build(manifest, _beside(manifest))


def describe(utterance: Utterance) -> tuple[Any, ...]:
    """A `ROW`'s fields from its seconds on, with the language as a code."""
    try:
        seconds = duration_of(utterance.clip) if utterance.duration is None else utterance.duration
    except AudioError as error:
        log.warning("%s", error)
        seconds = math.nan
    text = utterance.text
    audio = utterance.tags.get("audio_checksum") or utterance.audio
    place = f"{audio} {utterance.offset:.3f} {seconds:.3f} {utterance.audio_channel}"
    return (
        seconds,
        -1 if text is None else len(text),
        max(len(each.encode(errors="replace")) for each in texts_of(utterance)),
        language_code(utterance.language) if utterance.language else None,
        _is_in_one_case(text or ""),
        bool(utterance.tags.get("segments")),
        _hash(utterance.id),
        _hash(place),
    )


def _is_in_one_case(text: str) -> bool:
    """A Latin word in a script without case does not count."""
    if not (text.isupper() or text.islower()):
        return False
    return text.isascii() or 2 * sum(map(str.islower, text.lower())) > sum(map(str.isalpha, text))


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _beside(manifest: Path) -> Path:
    return manifest.with_suffix(".catalog")


def _is_large(manifest: Path) -> bool:
    with manifest.open("rb") as file:
        return next(itertools.islice(file, LARGE, None), None) is not None


def _is_current(manifest: Path, folder: Path) -> bool:
    if not (path := folder / "catalog.json").exists():
        return False
    header = read_json(path)
    return header["format_version"] == FORMAT_VERSION and header["checksum"] == checksum(manifest)


def _lines(manifest: Path, start: int, end: int) -> Iterator[tuple[int, int, Utterance]]:
    folder = manifest.absolute().parent
    for line in read_range(manifest, start, end).splitlines(keepends=True):
        if text := line.decode().lstrip("\ufeff").strip():
            yield start, len(line), utterance_of(parse_row(text, ("id", "audio")), folder)
        start += len(line)


def _blocks(manifest: Path) -> Iterator[tuple[int, int]]:
    with manifest.open("rb") as file:
        start, size = 0, file.seek(0, io.SEEK_END)
        while start < size:
            file.seek(min(start + BLOCK_BYTES, size))
            file.readline()
            yield start, (start := file.tell())


def _scan(manifest: Path, start: int, end: int) -> tuple[np.ndarray, list[Any], dict[str, int]]:
    """A block's rows, their languages, and the first row with each character or kind of line."""
    rows: list[tuple[Any, ...]] = []
    languages, firsts, seen = dict[str | None, int](), dict[str, int](), set[str]()
    for offset, size, utterance in _lines(manifest, start, end):
        seconds, characters, longest, code, *rest = describe(utterance)
        text, translation, timed = texts_of(utterance)
        kind, written = f"{code} {bool(text)} {bool(translation)}", text + translation + timed
        if kind not in seen or not seen.issuperset(written):
            firsts |= dict.fromkeys({kind, *written} - seen, len(rows))
            seen.update(written, [kind])
        language = languages.setdefault(code, len(languages))
        rows.append((offset, size, seconds, characters, longest, language, *rest))
    return np.array(rows, ROW), list(languages), firsts


def _build(manifest: Path, folder: Path) -> None:
    import joblib

    blocks = list(_blocks(manifest))
    if is_long := len(blocks) > 8:
        log.info("Cataloguing %s, of %.0f MB, on every core.", manifest, blocks[-1][1] / 1e6)
    in_parallel = joblib.Parallel(-1 if is_long else 1, return_as="generator")
    languages, firsts, count = dict[str | None, int](), dict[str, int](), 0
    (folder / "catalog.json").unlink(missing_ok=True)  # It must not describe the new rows.
    with atomically(folder / "rows") as partial:
        try:
            with partial.open("wb") as file:
                for rows, codes, found in in_parallel(
                    joblib.delayed(_scan)(manifest, *block) for block in blocks
                ):
                    numbers = [languages.setdefault(code, len(languages)) for code in codes]
                    rows["language"] = np.array(numbers)[rows["language"]]
                    firsts = {key: count + number for key, number in found.items()} | firsts
                    file.write(rows.tobytes())
                    count += len(rows)
        except (ZooError, UnicodeError):
            _name_the_fault(manifest)
            raise
        ids: Iterable[UInt64[np.ndarray, " N"]] = (x["id"] for _, x in chunks(mapped(partial, ROW)))
        if len(repeated(ids)):
            _name_the_fault(manifest)
    header = {"format_version": FORMAT_VERSION, "checksum": checksum(manifest)}
    found = {"languages": list(languages), "firsts": sorted({*firsts.values()})}
    write_json(folder / "catalog.json", header | found)


def _name_the_fault(manifest: Path) -> None:
    """Blocks know no line numbers, so the plain reader raises the error."""
    for _ in read_manifest(manifest):
        pass
