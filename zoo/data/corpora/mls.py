"""Multilingual LibriSpeech: mls_LANGUAGE/SPLIT/transcripts.txt, as FLAC or as Opus."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from zoo.data.corpora.fields import at, gender_tag, seconds, span
from zoo.data.corpora.languages import base_code, pick_languages
from zoo.data.corpora.source import Part, Source
from zoo.data.manifests import Utterance
from zoo.data.transcripts import Header, read_table
from zoo.errors import ZooError
from zoo.files import read_lines


def read(source: Source) -> list[Part]:
    listings = source.find("MLS", "*/transcripts.txt", "*/*/transcripts.txt", "transcripts.txt")
    # Of a language's two editions, FLAC sorts first.
    editions = {(_language(x, source), x.parent.name): x for x in reversed(listings)}
    languages = pick_languages((language for language, _ in editions), source.language)
    return [
        Part(split, _utterances(listing, base_code(language), source.encoding))
        for (language, split), listing in sorted(editions.items())
        if language in languages
    ]


def _language(listing: Path, source: Source) -> str:
    match = re.match(r"mls_([a-z]+)", listing.parents[1].name)
    if not (language := match[1] if match else source.language):
        raise ZooError(f"{listing.parents[1]} is not named mls_LANGUAGE, so give --language.")
    return language


def _utterances(listing: Path, language: str, encoding: str) -> Iterator[Utterance]:
    folder = listing.with_name("audio")
    suffix = next((path.suffix for path in folder.glob("*/*/[!.]*_*_*.*")), ".flac")
    genders = _genders(listing.parents[1] / "metainfo.txt", encoding)
    # The two files run in step, so ten million durations need not be held.
    times = itertools.chain(_durations(listing.with_name("segments.txt")), itertools.repeat(None))
    rows = read_table(listing, Header(0, "\t", ["id", "text"]), encoding)
    for (number, (name, text)), timed in zip(rows, times, strict=False):
        if not re.fullmatch(r"\d+_\d+_\d+", name):
            raise ZooError(f"{listing}, line {number}: expected SPEAKER_BOOK_NUMBER, then a tab.")
        speaker, book, _ = name.split("_")
        yield Utterance(
            name,
            folder / f"{speaker}/{book}/{name}{suffix}",
            text,
            duration=timed[1] if timed and timed[0] == name else None,
            language=language,
            speaker=speaker,
            tags=gender_tag(genders.get(speaker)),
        )


def _durations(path: Path) -> Iterator[tuple[str, float]]:
    for number, line in read_lines(path) if path.exists() else ():
        with at(path, number):
            if len(words := line.split()) < 4:
                raise ZooError("a line has an id, an address, a start and an end")
            duration = span(seconds(words[-2]), seconds(words[-1]))
        yield words[0], duration


def _genders(path: Path, encoding: str) -> dict[str, str]:
    lines = read_lines(path, encoding) if path.exists() else ()
    rows = (line.split("|") for _, line in lines if "|" in line)
    return {cells[0].strip(): cells[1].strip() for cells in rows}
