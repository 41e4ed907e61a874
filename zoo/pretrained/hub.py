"""Finds a checkpoint on the Hugging Face Hub, or in its cache."""

from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from zoo.errors import ZooError
from zoo.pretrained import family_of

WANTED = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*-of-*.safetensors",
]


def download(name: str) -> Path:
    """The folder of `NAME` or `NAME@REVISION`."""
    repository, _, revision = name.partition("@")
    try:
        config = huggingface_hub.hf_hub_download(repository, WANTED[0], revision=revision or None)
        family_of(Path(config))  # Refuses another kind of model before its weights come.
        folder = huggingface_hub.snapshot_download(
            repository, revision=revision or None, allow_patterns=WANTED
        )
    except (
        errors.HFValidationError,
        errors.HfHubHTTPError,
        errors.LocalEntryNotFoundError,
    ) as error:
        offline = isinstance(error, errors.LocalEntryNotFoundError)
        reason = "not cached, and no answer" if offline else str(error).strip().splitlines()[0]
        raise ZooError(
            f"There is no folder {name}, and Hugging Face gave no such model ({reason}). "
            "A model is an export, a workdir, or a name such as openai/whisper-small."
        ) from None
    return Path(folder)
