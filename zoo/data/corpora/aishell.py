"""AISHELL-1: one transcript file, and wav/SPLIT/SPEAKER/*.wav."""

import logging
from collections.abc import Iterator
from pathlib import Path

from zoo.audio.reading import audio_files
from zoo.data.corpora.fields import Keyed, read_keyed
from zoo.data.corpora.source import Part, Source
from zoo.data.manifests import Utterance
from zoo.errors import ZooError

log = logging.getLogger(__name__)
TRANSCRIPT = "transcript/aishell_transcript_v0.8.txt"


def read(source: Source) -> list[Part]:
    listing = source.find("AISHELL-1", TRANSCRIPT, f"*/{TRANSCRIPT}", f"*/*/{TRANSCRIPT}")[0]
    wav = listing.parents[1] / "wav"
    splits = [split for split in ("train", "dev", "test") if (wav / split).is_dir()]
    if not splits:
        raise ZooError(f"{wav} has no train, dev or test folder. Unpack each .tar.gz in it, there.")
    texts = read_keyed(listing, source.encoding)
    return [Part(split, _utterances(wav / split, texts)) for split in splits]


def _utterances(folder: Path, texts: Keyed) -> Iterator[Utterance]:
    files = audio_files(folder)
    labelled = [audio for audio in files if audio.stem in texts]
    if extra := len(files) - len(labelled):
        log.info("%s: left out %d recordings that the corpus does not transcribe.", folder, extra)
    for audio in labelled:
        text = texts[audio.stem][1]
        yield Utterance(audio.stem, audio, text, language="zh", speaker=audio.parent.name)
