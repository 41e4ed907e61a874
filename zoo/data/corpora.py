"""Turns public corpora, in their own layouts, into manifests."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

from zoo.audio.reading import Clip, duration_of
from zoo.data.manifests import Utterance, write_manifest
from zoo.data.transcripts import read_transcripts
from zoo.errors import ZooError, unknown
from zoo.files import PathLike, read_lines

Splits = dict[str, list[Utterance]]
DEV_SHARE = 0.08
"""Of the training speakers, when a corpus has no dev split."""


def prepare(corpus: str, source: PathLike, out: PathLike) -> dict[str, list[Utterance]]:
    """Writes `out/<split>.jsonl` for each split, with train and dev if there is training data."""
    if corpus.lower() not in CORPORA:
        raise unknown("corpus", corpus, CORPORA)
    if not Path(source).is_dir():
        raise ZooError(f"{source} is not a folder. Unpack the corpus, and name its folder.")
    splits = CORPORA[corpus.lower()](Path(source).resolve())
    train, dev = (
        [utterance for name in splits if name.startswith(kind) for utterance in splits[name]]
        for kind in ("train", "dev")
    )
    if train:
        splits["train"], splits["dev"] = (train, dev) if dev else _hold_out_speakers(train)
    for name, utterances in splits.items():
        write_manifest(Path(out) / f"{name}.jsonl", utterances)
    return splits


def _hold_out_speakers(utterances: list[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
    speakers = sorted(
        {str(utterance.speaker) for utterance in utterances},
        key=lambda speaker: hashlib.sha256(speaker.encode()).digest(),
    )
    if len(speakers) < 2:
        raise ZooError("A dev set needs a speaker of its own, but the corpus has only one.")
    held = set(speakers[: max(1, round(DEV_SHARE * len(speakers)))])
    train = [utterance for utterance in utterances if utterance.speaker not in held]
    return train, [utterance for utterance in utterances if utterance.speaker in held]


def _english(name: str, audio: Path, text: str, speaker: str) -> Utterance:
    duration = duration_of(Clip(audio))
    return Utterance(name, audio, text, duration=duration, language="en", speaker=speaker)


def _an4(source: Path) -> Splits:
    root = source / "an4" if (source / "an4").is_dir() else source
    if not (root / "etc" / "an4_train.fileids").exists():
        raise ZooError(f"{source} is not AN4: it has no etc/an4_train.fileids.")

    def read(split: str) -> Iterator[Utterance]:
        listing = root / "etc" / f"an4_{split}.transcription"
        texts = read_transcripts(listing)
        for _, line in read_lines(listing.with_suffix(".fileids")):
            stem = root / "wav" / line
            forms = (stem.with_suffix(suffix) for suffix in (".sph", ".flac", ".wav"))
            if not (audio := next(filter(Path.exists, forms), None)):
                raise ZooError(f"There is no {stem}.sph, .flac or .wav. Use AN4's SPHERE edition.")
            if stem.name not in texts:
                raise ZooError(f"{listing} has no text for {stem.name}.")
            yield _english(stem.name, audio, texts[stem.name], stem.parent.name)

    return {split: list(read(split)) for split in ("train", "test")}


def _librispeech(source: Path) -> Splits:
    """`source` is one split, the LibriSpeech folder, or the folder that it was unpacked into."""
    splits: Splits = {}
    for depth in ("", "*/", "LibriSpeech/*/"):
        for listing in sorted(source.glob(f"{depth}*/*/*.trans.txt")):
            speaker = listing.parents[1]
            splits.setdefault(speaker.parent.name, []).extend(
                _english(name, listing.with_name(f"{name}.flac"), text, speaker.name)
                for name, text in read_transcripts(listing).items()
            )
    if not splits:
        raise ZooError(f"{source} is not LibriSpeech: it has no SPLIT/SPEAKER/CHAPTER/*.trans.txt.")
    return splits


CORPORA: dict[str, Callable[[Path], Splits]] = {"an4": _an4, "librispeech": _librispeech}
