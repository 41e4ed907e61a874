"""All that inference needs of a model, wherever it came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from zoo.components import Positive, component, from_json, to_json
from zoo.errors import ZooError
from zoo.files import read_versioned, write_json
from zoo.models import SpeechModel, Variables, WhisperTokens
from zoo.text import LabelTransform, Tokenizer, find_tokenizer

FORMAT_VERSION = 1
SPEC_FILE = "model.json"


@component
@dataclass(frozen=True)
class ModelSpec:
    model: SpeechModel
    labels: LabelTransform
    max_seconds: Positive
    """Longer recordings are cut into pieces."""
    languages: tuple[str, ...] = ()
    whisper: WhisperTokens | None = None


class Bundle(NamedTuple):
    spec: ModelSpec
    tokenizer: Tokenizer
    variables: Variables


def write_spec(folder: Path, spec: ModelSpec, **notes: Any) -> None:
    header = {"format_version": FORMAT_VERSION, **notes, "spec": to_json(spec)}
    write_json(folder / SPEC_FILE, header)


def read_spec(folder: Path) -> tuple[ModelSpec, Tokenizer]:
    header = read_versioned(folder / SPEC_FILE, FORMAT_VERSION)
    try:
        spec = from_json(header.get("spec"))
        if not isinstance(spec, ModelSpec):
            raise ZooError("It has no spec.")
    except ZooError as error:
        raise ZooError(f"{folder / SPEC_FILE}: {error}") from None
    if (tokenizer := find_tokenizer(folder)) is None:
        raise ZooError(f"{folder} has lost its tokenizer.")
    if spec.model.ctc is not None and spec.model.ctc.vocabulary != tokenizer.size:
        raise ZooError(f"{folder / tokenizer.filename} is not the tokenizer of this model.")
    return spec, tokenizer
