"""LibriSpeech: one split, the LibriSpeech folder, or the folder that it was unpacked into."""

from collections.abc import Iterator
from pathlib import Path

from zoo.data.corpora.source import Part, Source
from zoo.data.manifests import Utterance
from zoo.data.transcripts import read_transcripts
from zoo.errors import ZooError


def read(source: Source) -> list[Part]:
    splits: dict[str, list[Path]] = {}
    for depth in ("", "*/", "LibriSpeech/*/"):
        for listing in sorted(source.path.glob(f"{depth}*/*/*.trans.txt")):
            splits.setdefault(listing.parents[2].name, []).append(listing)
    if not splits:
        raise ZooError(
            f"{source.path} is not LibriSpeech: it has no SPLIT/SPEAKER/CHAPTER/*.trans.txt."
        )
    return [Part(name, _utterances(listings)) for name, listings in splits.items()]


def _utterances(listings: list[Path]) -> Iterator[Utterance]:
    for listing in listings:
        for name, text in read_transcripts(listing).items():
            audio = listing.with_name(f"{name}.flac")
            yield Utterance(name, audio, text, language="en", speaker=listing.parents[1].name)
