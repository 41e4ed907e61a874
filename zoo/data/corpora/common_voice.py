"""Common Voice: for each locale, a clips folder beside a .tsv for each split."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from zoo.data.corpora.fields import at
from zoo.data.corpora.languages import pick_languages
from zoo.data.corpora.source import Part, Source
from zoo.data.manifests import Utterance
from zoo.data.transcripts import find_header, read_table
from zoo.errors import ZooError
from zoo.files import read_lines

OFFICIAL = ("train", "dev", "test")
TAGS = ("accent", "accents", "age", "gender", "variant", "sentence_domain")


def read(source: Source) -> list[Part]:
    folders = [x.parent for x in source.find("Common Voice", "clips", "*/clips", "*/*/clips")]
    if len(folders) > 1 or folders[0] != source.path:  # The user may have renamed a lone one.
        locales = pick_languages((folder.name for folder in folders), source.language)
        folders = [folder for folder in folders if folder.name in locales]
    return [part for folder in folders for part in _parts(folder, source)]


def _parts(folder: Path, source: Source) -> list[Part]:
    listings = {x: folder / f"{x}.tsv" for x in (*OFFICIAL, "validated", "other", "invalidated")}
    listings = {split: path for split, path in listings.items() if path.exists()}
    if not source.splits:
        # A delta release has no splits.
        official = {split: path for split, path in listings.items() if split in OFFICIAL}
        listings = official or {"train": folder / "validated.tsv"}

    @cache
    def durations() -> dict[str, float]:
        found: dict[str, float] = {}
        if (path := folder / "clip_durations.tsv").exists():
            for number, row in _rows(path, source, "clip", "duration[ms]"):
                with at(path, number):
                    if not (stated := row["duration[ms]"].removesuffix(".0") or "0").isdecimal():
                        raise ZooError(f"{stated!r} is not a whole number of milliseconds")
                found[row["clip"]] = int(stated) / 1000
        return found

    def utterances(listing: Path) -> Iterator[Utterance]:
        for _, row in _rows(listing, source, "path", "sentence"):
            audio = folder / "clips" / row["path"]
            yield Utterance(
                audio.stem,
                audio if audio.suffix else audio.with_suffix(".mp3"),
                row["sentence"] or None,
                duration=durations().get(row["path"]) or None,
                language=row.get("locale") or source.language or folder.name,
                speaker=row.get("client_id") or None,
                tags={tag.removesuffix("s"): row[tag] for tag in TAGS if row.get(tag)},
            )

    return [Part(split, utterances(listing)) for split, listing in listings.items()]


def _rows(path: Path, source: Source, *needed: str) -> Iterator[tuple[int, dict[str, str]]]:
    lines = read_lines(path, source.encoding)
    if not (header := find_header(lines, lambda names: set(needed) <= set(names))):
        raise ZooError(f"{path} has no header with the columns {' and '.join(needed)}.")
    # Quotes around a whole sentence belong to it, unless a spreadsheet quoted the header too.
    for number, cells in read_table(path, header, source.encoding, bare=not header.quoted):
        yield number, dict(zip(header.names, cells, strict=False))
