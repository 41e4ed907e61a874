"""Reads a corpus and writes its manifests."""

import logging
import re
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from zoo.data.catalog import catalog_if_large
from zoo.data.corpora import (
    aishell,
    an4,
    common_voice,
    downloads,
    fleurs,
    folder,
    fsdd,
    kaldi,
    lhotse,
    librispeech,
    mls,
    nemo,
    tables,
)
from zoo.data.corpora.manifest import Manifest, Row
from zoo.data.corpora.measuring import measured
from zoo.data.corpora.source import Part, Source, chosen, kind_of
from zoo.data.corpora.splitting import Write, held_out, joined
from zoo.data.manifests import parse_row, row_of
from zoo.errors import AudioError, EncodingError, ZooError, unknown
from zoo.files import PathLike, as_path, atomically, copy, is_remote, read_lines
from zoo.progress import progress_bar
from zoo.text.lexicon import LEXICON_FILE

log = logging.getLogger(__name__)
CORPORA: dict[str, Callable[[Source], list[Part]]] = {
    "aishell": aishell.read,
    "an4": an4.read,
    "commonvoice": common_voice.read,
    "csv": tables.read,
    "fleurs": fleurs.read,
    "folder": folder.read,
    "fsdd": fsdd.read,
    "kaldi": kaldi.read,
    "lhotse": lhotse.read,
    "librispeech": librispeech.read,
    "mls": mls.read,
    "nemo": nemo.read,
    "tsv": tables.read,
}
ALIASES = {"aishell1": "aishell", "cv": "commonvoice", "multilinguallibrispeech": "mls"}
FROM_FILES = ("csv", "tsv", "nemo", "lhotse")
OPTIONS = {
    "--column": ("csv", "tsv"),
    "--audio-dir": (*FROM_FILES, "kaldi"),
    "--encoding": sorted(CORPORA.keys() - {"an4", "fsdd", "librispeech"}),
}


class Incomplete(AudioError):
    """Some audio could not be read. The manifests were written without it."""

    def __init__(self, message: str, splits: dict[str, Manifest]) -> None:
        super().__init__(message)
        self.splits = splits


def prepare(
    corpus: str,
    source: PathLike,
    out: PathLike,
    *,
    splits: str | Sequence[str] = (),
    language: str | None = None,
    download: bool = False,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    audio_dir: PathLike | None = None,
) -> dict[str, Manifest]:
    """Writes `out/<split>.jsonl` for each split, with train and dev if there is training data."""
    name = re.sub(r"[\W_]", "", corpus.lower())
    if (name := ALIASES.get(name, name)) not in CORPORA:
        raise unknown("corpus", corpus, CORPORA)
    for (option, takers), value in zip(
        OPTIONS.items(), (columns, audio_dir, encoding), strict=True
    ):
        if value and name not in takers:
            raise ZooError(f"{option} is for {', '.join(takers)}, and not for {name}.")
    listed = splits if isinstance(splits, str) else ",".join(splits)
    request = Source(
        Path(source).resolve(),
        listed.replace(",", " ").split(),
        language,
        {key.strip().lower(): str(column) for key, column in (columns or {}).items()},
        _checked_encoding(encoding or "utf-8-sig"),
        as_path(audio_dir).absolute() if audio_dir else None,
    )
    if download:
        downloads.download(name, request)
    if name in FROM_FILES and not request.path.exists():
        raise ZooError(f"There is no {source}.")
    if name not in FROM_FILES and not request.path.is_dir():
        advice = ", or add --download" if name in downloads.PLACES else ""
        raise ZooError(f"{source} is not a folder. Unpack the corpus, and name its folder{advice}.")
    try:
        return _write(CORPORA[name](request), request, as_path(out))
    except EncodingError as error:
        if name not in OPTIONS["--encoding"]:
            raise
        raise ZooError(f"{error} Or name its --encoding, such as cp1252 or utf-16.") from None


def _checked_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ZooError(f"Unknown --encoding {encoding!r}. Try cp1252, gb18030 or utf-16.") from None
    return encoding


def _write(found: list[Part], source: Source, out: Path) -> dict[str, Manifest]:
    """Works in a scratch folder, so that a fault in the source leaves `out` as it was."""
    parts = chosen(found, source.splits)
    names = {part.name for part in parts}
    for name in names | ({"train", "dev"} if "train" in map(kind_of, names) else set()):
        _refuse_to_overwrite(out / f"{name}.jsonl", found)
    failures: Counter[str] = Counter()
    near = None if is_remote(out) else next(filter(Path.is_dir, [out, *out.absolute().parents]))
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=near) as scratch:

        def write(rows: Iterator[Row]) -> Manifest:
            return Manifest.write(Path(scratch) / uuid.uuid4().hex, rows)

        shares: dict[str, list[Manifest]] = {}
        with progress_bar() as bar:
            for part in parts:
                rows = map(row_of, measured(part.utterances, failures))
                if share := write(iter(bar.track(rows, description=part.name))):
                    shares.setdefault(part.name, []).append(share)
        splits = _with_train_and_dev({x: joined(shares[x], write) for x in shares}, write)
        for name, manifest in splits.items():
            splits[name] = replace(manifest, path=out / f"{name}.jsonl")
            with atomically(splits[name].path) as partial:
                copy(manifest.path, partial)
    for lexicon in {part.lexicon for part in parts if part.lexicon}:
        if not (out / LEXICON_FILE).exists():  # One that is there may have the user's own words.
            with atomically(out / LEXICON_FILE) as partial:
                copy(lexicon, partial)
    if "train" in splits:
        catalog_if_large(splits["train"].path)
    if failures:
        count, first = failures.total(), next(iter(failures))
        message = f"Left out {count} of the utterances, for their audio. The first: {first}"
        raise Incomplete(message, splits)
    if not splits:
        raise ZooError(f"{source.path} lists no utterances.")
    return splits


def _with_train_and_dev(splits: dict[str, Manifest], write: Write) -> dict[str, Manifest]:
    train, dev, test = (
        [manifest for name, manifest in splits.items() if kind_of(name) == kind]
        for kind in ("train", "dev", "test")
    )
    if not train:
        return splits
    if not (whole := joined(train, write, without=dev + test)):
        raise ZooError("Every training utterance is also in a dev or test split.")
    if len(whole) < sum(map(len, train)):
        log.info("Splits overlap: train keeps each utterance once, and none of dev's or test's.")
    pair = (whole, joined(dev, write)) if dev else held_out(whole, write)
    return splits | dict(zip(("train", "dev"), pair, strict=True))


def _refuse_to_overwrite(target: Path, parts: list[Part]) -> None:
    """An earlier run's manifest may be replaced, but no other file."""
    if not target.exists():
        return
    sources = (listing for part in parts for listing in part.listings)
    if not is_remote(target) and any(map(target.samefile, sources)):
        raise ZooError(f"{target} is the source, and would be overwritten. Choose another OUT.")
    try:
        if first := next(read_lines(target), None):
            parse_row(first[1], required=("id", "audio"))
    except ZooError:
        raise ZooError(
            f"{target} is not one of our manifests, and would be overwritten. Choose another OUT."
        ) from None
