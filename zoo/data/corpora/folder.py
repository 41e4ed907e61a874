"""A folder of recordings, each with or without a text file of the same name."""

import logging
from collections.abc import Iterator
from pathlib import Path

from zoo.audio.reading import audio_files
from zoo.data.corpora.fields import default_id
from zoo.data.corpora.source import Part, Source, is_split, kind_of, named
from zoo.data.manifests import Utterance
from zoo.errors import ZooError, some
from zoo.files import read_lines

log = logging.getLogger(__name__)
SIDECARS = (".txt", ".TXT", ".lab")


def read(source: Source) -> list[Part]:
    root = source.path
    splits: dict[str, list[Path]] = {}
    for audio in audio_files(root):
        top = (audio.parent.relative_to(root).parts or ("",))[0]
        split = top if kind_of(top) else root.name if is_split(root.name) else ""
        splits.setdefault(split, []).append(audio)
    if not splits:
        raise ZooError(f"{root} has no audio files.")
    return named([Part(name, _utterances(x, source)) for name, x in splits.items()], source)


def _utterances(files: list[Path], source: Source) -> Iterator[Utterance]:
    unlabelled = []
    for audio in files:
        name = "-".join(audio.relative_to(source.path).parts)
        if (text := _text(audio, source.encoding)) is None:
            unlabelled.append(str(audio.relative_to(source.path)))
        yield Utterance(default_id(Path(name), 0), audio, text, language=source.language)
    if unlabelled:
        log.info("These have no .txt beside them, and are unlabelled: %s.", some(unlabelled))


def _text(audio: Path, encoding: str) -> str | None:
    sidecars = [*map(audio.with_suffix, SIDECARS), audio.with_name(f"{audio.name}.txt")]
    if not (sidecar := next(filter(Path.is_file, sidecars), None)):
        return None
    return " ".join(line.strip() for _, line in read_lines(sidecar, encoding))
