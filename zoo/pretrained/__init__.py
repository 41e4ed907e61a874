"""Checkpoints in Hugging Face's layout. A family is a config translation and a map of names."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from zoo.errors import ZooError
from zoo.files import new_folder
from zoo.models import SpeechModel
from zoo.pretrained import parakeet, wav2vec2, whisper
from zoo.pretrained.checkpoint import Checkpoint, model_type
from zoo.pretrained.language_models import LM_FAMILIES
from zoo.pretrained.weights import Layout, read_weights, write_weights
from zoo.storage.bundle import Bundle, LmBundle, ModelSpec, copy_settings, not_a_recognizer
from zoo.text import Tokenizer


class Family(NamedTuple):
    describe: Callable[[Checkpoint], tuple[ModelSpec, Tokenizer]]
    layout: Callable[[SpeechModel, Checkpoint], Layout]
    update_settings: Callable[[Bundle, Checkpoint], None]
    """Brings a copy of a checkpoint's settings in line with the model that was tuned from it."""
    example: str
    description: str


_WHISPER = whisper.describe, whisper.layout, whisper.update_settings
_PARAKEET = parakeet.describe, parakeet.layout, parakeet.update_settings
_WAV2VEC2 = wav2vec2.describe, wav2vec2.layout, wav2vec2.update_settings
FAMILIES = {
    "whisper": Family(*_WHISPER, "openai/whisper-small", "Multilingual, with translation"),
    "parakeet_ctc": Family(*_PARAKEET, "nvidia/parakeet-ctc-0.6b", "FastConformer CTC"),
    "parakeet_rnnt": Family(*_PARAKEET, "nvidia/parakeet-rnnt-0.6b", "FastConformer RNN-T"),
    "parakeet_tdt": Family(*_PARAKEET, "nvidia/parakeet-tdt-0.6b-v3", "FastConformer TDT"),
    "wav2vec2": Family(*_WAV2VEC2, "facebook/wav2vec2-base-960h", "CTC, or an encoder alone"),
    "hubert": Family(*_WAV2VEC2, "facebook/hubert-large-ls960-ft", "CTC, or an encoder alone"),
}


def family_of(config: Path) -> Family:
    kind = model_type(config)
    if kind in LM_FAMILIES:
        raise not_a_recognizer(f"The {kind} of {config}")
    if kind not in FAMILIES:
        raise ZooError(f"{config} describes a {kind!r} model. These load: {', '.join(FAMILIES)}.")
    return FAMILIES[kind]


def read_pretrained(folder: Path) -> Bundle:
    family, checkpoint = family_of(folder / "config.json"), Checkpoint(folder)
    try:
        spec, tokenizer = family.describe(checkpoint)
    except KeyError as error:
        raise ZooError(f"The settings of {folder} lack {error}.") from None
    variables = read_weights(checkpoint, spec.model, family.layout(spec.model, checkpoint))
    commit = folder.name if folder.parent.name == "snapshots" else None
    return Bundle(spec, tokenizer, variables, folder, revision=commit)


def write_pretrained(folder: Path, bundle: Bundle | LmBundle) -> None:
    """Writes a fine-tuned model in the form that transformers loads."""
    if isinstance(bundle, LmBundle) or bundle.source is None:
        raise ZooError(
            "Only a model fine-tuned from a Hugging Face checkpoint has a form in transformers. "
            "Export this one with the format zoo."
        )
    family = family_of(bundle.source / "config.json")
    with new_folder(folder) as partial:
        copy_settings(bundle.source, partial)
        checkpoint = Checkpoint(partial)
        family.update_settings(bundle, checkpoint)
        checkpoint.update("config", dtype="float32", torch_dtype="float32")
        write_weights(partial, bundle.variables, family.layout(bundle.spec.model, checkpoint))
