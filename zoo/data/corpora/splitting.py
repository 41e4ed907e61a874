"""Joins written splits, and holds out a dev set, a line at a time."""

import hashlib
import logging
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

import numpy as np

from zoo.data.corpora.manifest import Manifest, Row

log = logging.getLogger(__name__)
Write = Callable[[Iterator[Row]], Manifest]
DEV_SHARE = 0.08
"""Of the training speakers, when a corpus has no dev split."""
DEV_LIMIT = 30_000
"""Utterances. No further speakers are held out once dev has this many."""


def joined(parts: Sequence[Manifest], write: Write, without: Sequence[Manifest] = ()) -> Manifest:
    """Each utterance once, under an id of its own, unless it is in `without`.

    Kaldi's splits overlap: Switchboard's train holds train_dev, and train_100k too.
    """
    hashes = np.sort(np.concatenate([np.asarray(x.hashes, np.int64) for x in (*without, *parts)]))
    repeated = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist())
    if len(parts) == 1 and not repeated:
        return parts[0]
    seen = {_identity(row) for x in without for row in x.rows() if hash(row["id"]) in repeated}
    counts: dict[str, int] = {}

    def is_taken(name: str) -> bool:
        place = hashes.searchsorted(hash(name))
        return bool(hash(name) in hashes[place : place + 1])

    def rows() -> Iterator[Row]:
        for part in parts:
            earlier = frozenset(seen)
            for row in part.rows():
                if hash(name := row["id"]) in repeated:
                    if _identity(row) in earlier:
                        continue
                    seen.add(_identity(row))
                    counts[name] = counts.get(name, 0) + 1
                    while counts[name] > 1 and is_taken(f"{name}-{counts[name]}"):
                        counts[name] += 1
                    if counts[name] > 1:
                        row["id"] = f"{name}-{counts[name]}"
                yield row

    return write(rows())


def _identity(row: Row) -> tuple[object, ...]:
    return tuple(map(row.get, ("id", "audio", "offset", "audio_channel")))


def held_out(whole: Manifest, write: Write) -> tuple[Manifest, Manifest]:
    """Train and dev: by speaker, failing that by recording, and failing that by utterance."""
    for group in (_speaker, _recording, _utterance):
        ranks, labelled = array("Q"), array("b")
        for row in whole.rows():
            digest = hashlib.sha256(group(row).encode(errors="replace")).digest()
            ranks.append(int.from_bytes(digest[:8]))
            labelled.append("text" in row)
        if len(np.unique(ranks)) > 1:
            break
    else:
        log.warning("There is only one utterance, so train and dev both hold it.")
        return whole, whole
    # A dev set is of little use without text.
    groups, sizes = np.unique(np.asarray(ranks)[np.asarray(labelled, bool)], return_counts=True)
    if len(groups) < 2:
        groups, sizes = np.unique(ranks, return_counts=True)
    count = min(max(1, round(DEV_SHARE * len(groups))), sizes.cumsum().searchsorted(DEV_LIMIT) + 1)
    held = np.isin(ranks, groups[:count])
    train, dev = (
        write(row for row, taken in zip(whole.rows(), side, strict=True) if taken)
        for side in (~held, held)
    )
    return train, dev


def _speaker(row: Row) -> str:
    return row.get("speaker") or _recording(row)


def _recording(row: Row) -> str:
    return PurePath(row["audio"]).name  # The choice must not change when the corpus moves.


def _utterance(row: Row) -> str:
    return row["id"]
