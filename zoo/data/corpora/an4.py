"""CMU's AN4."""

from collections.abc import Iterator
from pathlib import Path

from zoo.data.corpora.source import Part, Source
from zoo.data.manifests import Utterance
from zoo.data.transcripts import read_transcripts
from zoo.errors import ZooError
from zoo.files import read_lines


def read(source: Source) -> list[Part]:
    etc = source.find("AN4", "etc/an4_train.fileids", "an4/etc/an4_train.fileids")[0].parent
    lexicon = etc / "an4.dic" if (etc / "an4.dic").exists() else None
    return [
        Part(x, _utterances(etc / f"an4_{x}.transcription"), lexicon=lexicon)
        for x in ("train", "test")
    ]


def _utterances(listing: Path) -> Iterator[Utterance]:
    texts = read_transcripts(listing)
    for _, line in read_lines(listing.with_suffix(".fileids")):
        stem = listing.parents[1] / "wav" / line
        forms = [stem.with_suffix(suffix) for suffix in (".sph", ".flac", ".wav", ".raw")]
        if (audio := next(filter(Path.exists, forms), forms[0])).suffix == ".raw":
            raise ZooError(f"There is no {stem}.sph, .flac or .wav. Use AN4's SPHERE edition.")
        if stem.name not in texts:
            raise ZooError(f"{listing} has no text for {stem.name}.")
        yield Utterance(stem.name, audio, texts[stem.name], language="en", speaker=stem.parent.name)
