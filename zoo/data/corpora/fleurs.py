"""FLEURS: for each locale, SPLIT.tsv and audio/SPLIT/*.wav."""

import re
from collections.abc import Iterator
from pathlib import Path

from zoo.data.corpora.fields import at, gender_tag
from zoo.data.corpora.languages import base_code, pick_languages
from zoo.data.corpora.source import Part, Source
from zoo.data.manifests import Utterance
from zoo.data.transcripts import Header, read_table
from zoo.errors import ZooError

COLUMNS = ["sentence_id", "file", "text", "normalized", "letters", "samples", "gender"]
SAMPLE_RATE = 16_000


def read(source: Source) -> list[Part]:
    found = source.find("FLEURS", "*.tsv", "*/*.tsv", "*/*/*.tsv")
    if not (listings := [path for path in found if path.stem in ("train", "dev", "test")]):
        raise ZooError(f"{source.path} is not FLEURS: it has no train.tsv, dev.tsv or test.tsv.")
    locales = {path: _locale(path.parent, source) for path in listings}
    picked = pick_languages(locales.values(), source.language)
    return [
        Part(x.stem, _utterances(x, locales[x], source)) for x in listings if locales[x] in picked
    ]


def _locale(folder: Path, source: Source) -> str:
    is_locale = re.fullmatch(r"[a-z]{2,3}(_[a-z\d]+)+", folder.name)
    if not (locale := folder.name if is_locale else source.language):
        raise ZooError(f"{folder} is not named for a locale, such as en_us, so give --language.")
    return locale


def _utterances(listing: Path, locale: str, source: Source) -> Iterator[Utterance]:
    if not (folder := listing.parent / "audio" / listing.stem).is_dir():
        raise ZooError(f"There is no {folder}. Unpack it, or choose other splits with --split.")
    for number, cells in read_table(listing, Header(0, "\t", COLUMNS), source.encoding):
        sentence, file, text, _, _, samples, gender = cells
        with at(listing, number):
            if not samples.isdecimal():
                raise ZooError("FLEURS has 7 columns between tabs, and the sixth counts samples")
        tags = {"locale": locale, "sentence_id": sentence} | gender_tag(gender)
        duration = int(samples) / SAMPLE_RATE
        audio = folder / file
        yield Utterance(audio.stem, audio, text, 0.0, duration, base_code(locale), tags=tags)
