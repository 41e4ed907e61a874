"""All that inference needs of a model, wherever it came from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple

from zoo import classical as classical  # Registers the components that a stored spec may name.
from zoo.components import Positive, component, from_json, to_json
from zoo.errors import ZooError
from zoo.files import copy, read_versioned, write_json
from zoo.models import LoRA, SpeechModel, Variables, WhisperTokens
from zoo.nn import LanguageModel
from zoo.search import Search
from zoo.text import LabelTransform, Tokenizer, find_tokenizer

FORMAT_VERSION = 1
NGRAM_FILE: Final = "lm.arpa.gz"
SPEC_FILE, SOURCE = "model.json", "source"
TOKENIZER_FILES = (
    "tokenizer.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
    "special_tokens_map.json",
    "normalizer.json",
)


@component
@dataclass(frozen=True)
class ModelSpec:
    model: SpeechModel
    labels: LabelTransform
    max_seconds: Positive
    """Longer recordings are cut into pieces."""
    languages: tuple[str, ...] = ()
    whisper: WhisperTokens | None = None
    lag: float = 0.0
    """How many seconds after a word starts the model marks it."""
    lora: LoRA | None = None
    """The updates that a workdir's checkpoints hold beside the weights."""
    search: Search = Search()
    lm: Literal["lm.arpa.gz", "lm"] | None = None
    """The ARPA file, or the folder of the neural LM, that it searches with."""

    @property
    def prefix(self) -> str:
        """Comes before a text. A pretrained Whisper starts its text with a space."""
        return " " if self.whisper is not None and not self.whisper.from_scratch else ""


class Bundle(NamedTuple):
    spec: ModelSpec
    tokenizer: Tokenizer
    variables: Variables
    source: Path | None = None
    """The folder with the settings of the Hugging Face checkpoint that the model came from."""
    lm: Path | None = None
    """Where `spec.lm` is."""
    revision: str | None = None
    """The Hub's commit, or a workdir's steps."""


@component
@dataclass(frozen=True)
class LmSpec:
    model: LanguageModel
    labels: LabelTransform
    prefix: str = ""
    """Comes before a text, as a space does for Whisper's tokenizer."""
    reads_prose: bool = False
    """Whether a text in capitals has to be put in sentence case for it."""


class LmBundle(NamedTuple):
    spec: LmSpec
    tokenizer: Tokenizer
    variables: Variables


def bundled(
    folder: Path, spec: ModelSpec | LmSpec, tokenizer: Tokenizer, variables: Variables
) -> Bundle | LmBundle:
    """What was read from a folder, with any low-rank updates already merged."""
    if isinstance(spec, LmSpec):
        return LmBundle(spec, tokenizer, variables)
    lm = None if spec.lm is None else folder / spec.lm
    if lm is not None and not lm.exists():
        raise ZooError(f"{folder} has lost its language model, {spec.lm}.")
    return Bundle(replace(spec, lora=None), tokenizer, variables, source_in(folder), lm)


def copy_settings(source: Path, target: Path) -> None:
    """Copies all that transformers reads from a checkpoint, but for the weights."""
    for path in (*source.glob("*config.json"), *(source / name for name in TOKENIZER_FILES)):
        if path.exists():
            copy(path, target / path.name)


def source_in(folder: Path) -> Path | None:
    return folder / SOURCE if (folder / SOURCE).is_dir() else None


def write_spec(folder: Path, spec: ModelSpec | LmSpec, **notes: Any) -> None:
    header = {"format_version": FORMAT_VERSION, **notes, "spec": to_json(spec)}
    write_json(folder / SPEC_FILE, header)


def read_spec(folder: Path) -> tuple[ModelSpec, Tokenizer]:
    spec, tokenizer = read_any_spec(folder)
    if isinstance(spec, LmSpec):
        raise not_a_recognizer(str(folder))
    return spec, tokenizer


def not_a_recognizer(name: str) -> ZooError:
    return ZooError(
        f"{name} is a language model, not a recogniser. Give it as --lm or --rescore-lm."
    )


def read_any_spec(folder: Path) -> tuple[ModelSpec | LmSpec, Tokenizer]:
    header = read_versioned(folder / SPEC_FILE, FORMAT_VERSION)
    try:
        spec = from_json(header.get("spec"))
        if not isinstance(spec, ModelSpec | LmSpec):
            raise ZooError("It has no spec.")
    except ZooError as error:
        raise ZooError(f"{folder / SPEC_FILE}: {error}") from None
    if (tokenizer := find_tokenizer(folder)) is None:
        raise ZooError(f"{folder} has lost its tokenizer.")
    if isinstance(spec, LmSpec):
        fits = spec.model.vocabulary == tokenizer.size + 1
    else:
        ctc = spec.model.ctc
        fits = ctc is None or ctc.blank_token is not None or ctc.vocabulary == tokenizer.size
    if not fits:
        raise ZooError(f"{folder / tokenizer.filename} is not the tokenizer of this model.")
    return spec, tokenizer
