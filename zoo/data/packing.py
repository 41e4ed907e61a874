"""A shard folder: ArrayRecord files of compressed clips, and a manifest of those for each split."""

import dataclasses
import hashlib
import io
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import soundfile

from zoo.audio.pauses import cut_at_pauses
from zoo.audio.reading import Source, Waveform, read_audio, read_blocks
from zoo.audio.records import SUFFIX
from zoo.data.catalog import catalog_if_large
from zoo.data.manifests import Utterance, row_of
from zoo.data.segments import cut_at_segments
from zoo.errors import AudioError, ZooError, unknown
from zoo.files import (
    atomically,
    read_json,
    read_versioned,
    write_json,
    write_json_lines,
)
from zoo.progress import console, progress_bar

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
CODECS = {"flac": ("FLAC", "PCM_16"), "opus": ("OGG", "OPUS")}
OPUS_RATES = (8000, 12_000, 16_000, 24_000, 48_000)
MOST_SHARDS = 200
"""Training keeps every shard open, and a shard is what an interrupted job has to do again."""
Record = tuple[dict[str, Any], bytes]


class Sharded(NamedTuple):
    manifest: Path
    shards: int
    missing: int
    """How many are still to be packed, by other parts. Until then there is no manifest."""
    clips: int
    seconds: float
    failures: list[str]
    """Why recordings were left out."""


@dataclass(frozen=True)
class Packing:
    max_seconds: float = 30.0
    sample_rate: int = 16_000
    codec: Literal["flac", "opus"] = "flac"

    def __post_init__(self) -> None:
        if self.codec not in CODECS:
            raise unknown("codec", self.codec, CODECS)
        if not (1 <= self.max_seconds <= 86_400 and 1000 <= self.sample_rate <= 192_000):
            raise ZooError(
                "--max-seconds is from 1 to 86400, and --sample-rate from 1000 to 192000."
            )
        if self.codec == "opus" and self.sample_rate not in OPUS_RATES:
            raise ZooError(f"Opus takes the rates {', '.join(map(str, OPUS_RATES))}.")

    def __call__(self, utterance: Utterance, audio: Source | None = None) -> list[Record] | str:
        """Its clips, or why it cannot be read. `audio` stands in for its file."""
        try:
            records = [self._encode(*piece) for piece in self._pieces(utterance, audio)]
        except AudioError as error:
            return str(error)
        return records or f"{utterance.id} has no samples."

    def _pieces(
        self, utterance: Utterance, audio: Source | None
    ) -> Iterator[tuple[Utterance, Waveform]]:
        rate = self.sample_rate
        if utterance.text is None and not utterance.tags.get("segments"):
            blocks = read_blocks(audio or utterance.clip, rate)
            pieces = cut_at_pauses(blocks, round(self.max_seconds * rate), rate)
            for number, samples in enumerate(filter(len, pieces), 1):
                name = f"{utterance.id}, part {number}" if number > 1 else utterance.id
                yield dataclasses.replace(utterance, id=name), samples
            return
        fits = (utterance.duration or np.inf) <= self.max_seconds
        for clip in [utterance] if fits else cut_at_segments(utterance, self.max_seconds):
            if len(samples := read_audio(audio or clip.clip, rate)):
                yield clip, samples

    def _encode(self, clip: Utterance, samples: Waveform) -> Record:
        pcm = np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2")
        container, subtype = CODECS[self.codec]
        soundfile.write(stored := io.BytesIO(), pcm, self.sample_rate, subtype, format=container)
        whole = dataclasses.replace(
            clip, offset=0, audio_channel=None, duration=len(pcm) / self.sample_rate
        )
        digest = hashlib.sha256(pcm.data).hexdigest()[:16]
        return row_of(whole) | {"audio_checksum": digest}, stored.getvalue()


@dataclass(frozen=True)
class Split:
    """The files of one split in a shard folder."""

    folder: Path
    name: str

    @property
    def header(self) -> Path:
        return self.folder / f"{self.name}.shards.json"

    @property
    def manifest(self) -> Path:
        return self.folder / f"{self.name}.jsonl"

    def path(self, number: int, suffix: str) -> Path:
        return self.folder / f"{self.name}-{number:05d}{suffix}"

    def claim(self, source: str, packing: Packing) -> None:
        """Refuses to mix shards of different sources or settings, or to replace a manifest."""
        header = {"format_version": FORMAT_VERSION, "source": source, **dataclasses.asdict(packing)}
        if not self.header.exists():
            if self.manifest.exists():
                raise ZooError(f"{self.manifest} would be replaced. Choose another folder.")
            write_json(self.header, header)
        elif read_versioned(self.header, FORMAT_VERSION) != header:
            raise ZooError(
                f"{self.folder} holds {self.name} shards of another manifest, or with other "
                "settings. Choose another folder."
            )

    def has(self, number: int) -> bool:
        return self.path(number, ".json").exists()

    def write(self, number: int, packed: Iterable[list[Record] | str]) -> None:
        from array_record.python.array_record_module import ArrayRecordWriter

        rows, failures, path = list[dict[str, Any]](), [], self.path(number, SUFFIX)
        self.manifest.unlink(missing_ok=True)  # It would name this shard's earlier clips.
        with atomically(path) as partial:
            writer = ArrayRecordWriter(str(partial), "group_size:1,uncompressed")
            for records in packed:
                if isinstance(records, str):
                    failures.append(
                        f"{records} To try it again, delete {self.path(number, '.json')}."
                    )
                    continue
                for row, stored in records:
                    writer.write(stored)
                    rows.append(row | {"audio": f"{path.name}/{len(rows)}"})
            writer.close()
        write_json_lines(self.path(number, ".rows"), rows)
        seconds = sum(row["duration"] for row in rows)
        write_json(
            self.path(number, ".json"),
            {"clips": len(rows), "seconds": seconds, "failures": failures},
        )

    def fill(
        self,
        shards: int,
        part: tuple[int, int],
        packed: Callable[[int], Iterable[list[Record] | str]],
    ) -> Sharded:
        """Writes those of this part's shards that are missing, each from `packed(number)`."""
        own = range(part[0] % part[1], shards, part[1])
        with progress_bar() as bar:
            for number in bar.track(own, description=f"Packing {self.name}"):
                if not self.has(number):
                    self.write(number, packed(number))
                    if not console.is_terminal:
                        log.info("Packed %s shard %d of %d.", self.name, number + 1, shards)
        return self.finish(shards)

    def finish(self, shards: int) -> Sharded:
        """Writes the manifest, if every shard is there."""
        done = [read_json(self.path(n, ".json")) for n in range(shards) if self.has(n)]
        if len(done) == shards:
            if not self.manifest.exists():
                with atomically(self.manifest) as partial, partial.open("wb") as file:
                    file.writelines(self.path(n, ".rows").read_bytes() for n in range(shards))
            catalog_if_large(self.manifest)
        clips, seconds = (sum(x[key] for x in done) for key in ("clips", "seconds"))
        failures = [failure for x in done for failure in x["failures"]]
        return Sharded(self.manifest, shards, shards - len(done), clips, seconds, failures)


def pack_all(
    packing: Packing, items: Iterable[tuple[Utterance, Source | None]]
) -> Iterator[list[Record] | str]:
    """In order, on every core. The codecs release the interpreter's lock."""
    import joblib

    in_parallel = joblib.Parallel(-1, "threading", return_as="generator")
    return in_parallel(joblib.delayed(packing)(*item) for item in items)
