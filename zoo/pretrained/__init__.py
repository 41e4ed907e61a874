"""Checkpoints in Hugging Face's layout. A family is a config translation and a map of names."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from zoo.errors import ZooError
from zoo.files import read_json
from zoo.pretrained import whisper
from zoo.storage.bundle import Bundle


class Family(NamedTuple):
    load: Callable[[Path], Bundle]
    example: str
    description: str


FAMILIES = {
    "whisper": Family(
        whisper.load, "openai/whisper-small", "Multilingual transcription and translation"
    ),
}


def family_of(config: Path) -> Family:
    kind = read_json(config).get("model_type")
    if kind not in FAMILIES:
        raise ZooError(f"{config} describes a {kind!r} model. These load: {', '.join(FAMILIES)}.")
    return FAMILIES[kind]
