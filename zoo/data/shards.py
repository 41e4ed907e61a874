"""`zoo shard`: packs a manifest's audio into ArrayRecord files, and writes a manifest of those."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data.catalog import Catalog
from zoo.data.columns import chunks
from zoo.data.packing import MOST_SHARDS, Packing, Record, Sharded, Split, pack_all
from zoo.data.tfds import PREFIX, pack_tfds
from zoo.errors import ZooError
from zoo.files import (
    PathLike,
    as_path,
    checksum,
)

LEAST_SECONDS = 600


def shard(
    manifest: PathLike, out: PathLike, *, part: tuple[int, int] = (0, 1), **settings: Any
) -> list[Sharded]:
    """Packs a manifest into `out`, going on from whatever is there.

    Any but a dev or test manifest becomes the train split, and brings the dev.jsonl beside it.

    Args:
        manifest: What to pack. It may also be `tfds:NAME`.
        out: The shard folder.
        part: `(i, n)` packs every nth shard, so that n machines can share the work.
        settings: `max_seconds`, `sample_rate` and `codec`.
    """
    packing = Packing(**settings)
    if not 0 <= part[0] <= part[1] > 0:
        raise ZooError(f"There is no part {part[0]} of {part[1]}.")
    if str(manifest).startswith(PREFIX):
        return pack_tfds(str(manifest).removeprefix(PREFIX), as_path(out), packing, part)
    if not (manifest := as_path(manifest)).is_file():
        raise ZooError(f"{manifest} is not a file. Name a manifest, such as train.jsonl.")
    stem = manifest.stem.lower()
    if stem.startswith(("dev", "valid", "test")):
        sources = {stem if stem.startswith("test") else "dev": manifest}
    else:
        sources = {"train": manifest, "dev": manifest.with_name("dev.jsonl")}
    splits = {Split(as_path(out), name): path for name, path in sources.items() if path.is_file()}
    return [_pack(path, split, packing, part) for split, path in splits.items()]


def _pack(manifest: Path, split: Split, packing: Packing, part: tuple[int, int]) -> Sharded:
    with tempfile.TemporaryDirectory() as scratch:
        if not len(catalog := Catalog.of(manifest, Path(scratch))):
            raise ZooError(f"{manifest} is empty.")
    split.claim(checksum(manifest), packing)
    edges = _edges(catalog)

    def packed(number: int) -> Iterator[list[Record] | str]:
        utterances = catalog.utterances(np.arange(*edges[number : number + 2]))
        return pack_all(packing, ((x, None) for x in utterances))

    return split.fill(len(edges) - 1, part, packed)


def _edges(catalog: Catalog) -> Sequence[int]:
    """The first line of each shard, and the end of the last."""
    size, before, edges = max(catalog.seconds / MOST_SHARDS, LEAST_SECONDS), 0.0, {0, len(catalog)}
    for first, rows in chunks(catalog.rows):
        ends = before + np.nancumsum(rows["seconds"])
        edges.update(first + 1 + np.flatnonzero(np.diff(ends // size, prepend=before // size)))
        before = ends[-1]
    return sorted(edges)
