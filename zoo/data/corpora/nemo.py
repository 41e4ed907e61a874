"""NeMo manifests: JSON Lines with an audio_filepath."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from zoo.data.corpora.fields import AudioFinder, at, default_id, json_rows
from zoo.data.corpora.languages import base_code
from zoo.data.corpora.source import Part, Source, named, plain
from zoo.data.manifests import Utterance, parse_row
from zoo.errors import ZooError
from zoo.files import read_lines

KEYS = {
    "audio": ("audio_filepath", "audio_filename"),
    "text": ("text", "normalized_text"),
    "language": ("language", "source_lang", "lang"),
    "speaker": ("speaker", "speaker_id"),
}


def read(source: Source) -> list[Part]:
    files = source.files(".json", ".jsonl")
    return named([Part(plain(x).stem, _utterances(x, source), [x]) for x in files], source)


def _utterances(path: Path, source: Source) -> Iterator[Utterance]:
    find = AudioFinder(source, path)
    for place, row in json_rows(path, source.encoding):
        with at(path, place):
            utterance = _utterance(row, find, source)
        yield utterance


def _utterance(stated: dict[str, Any], find: AudioFinder, source: Source) -> Utterance:
    row = {key.strip().lower(): value for key, value in stated.items()}
    for key, names in KEYS.items():
        if name := next((name for name in names if name in row), None):
            row[key] = row.pop(name)
    if not row.get("audio"):
        raise ZooError(
            f"'audio_filepath' is missing (the line has {', '.join(stated) or 'no keys'})"
        )
    row = parse_row(json.dumps(row), required=())  # Under our names, the values can be checked.
    audio, text = find(row.pop("audio")), row.pop("text", None)
    if (file := row.pop("text_filepath", None)) and text is None:
        text = " ".join(line for _, line in read_lines(find(str(file)), source.encoding))
    language = row.pop("language", None) or source.language
    target = base_code(str(row.get("target_lang", "")))
    if text is not None and language and target and target != base_code(language):
        # Canary's text is in the target language, and is then no transcript.
        row["translation" if target == "en" else "target_text"], text = text, None
    offset, speaker = row.pop("offset", 0.0), row.pop("speaker", None) or None
    name = row.pop("id", None) or default_id(audio, offset)
    # To NeMo, a duration of 0 is the whole file.
    return Utterance(
        name, audio, text, offset, row.pop("duration", 0) or None, language, speaker, row
    )
