"""Finds a checkpoint on the Hugging Face Hub, or in its cache."""

from collections.abc import Callable
from pathlib import Path

import huggingface_hub
from huggingface_hub import errors

from zoo.errors import ZooError
from zoo.files import write_text
from zoo.pretrained import family_of
from zoo.pretrained.checkpoint import WEIGHTS, WEIGHTS_INDEX, Checkpoint
from zoo.runtime import cache_folder
from zoo.storage.bundle import TOKENIZER_FILES

SETTINGS = ("", "generation_", "preprocessor_", "processor_", "tokenizer_")
WANTED = [
    *(f"{kind}config.json" for kind in SETTINGS),
    *TOKENIZER_FILES,
    "vocab.txt",
    "README.md",
    WEIGHTS,
    WEIGHTS_INDEX,
    "model-*-of-*.safetensors",
]
CONVERTER = "SFconvertbot"
"""The Hub's own account, which offers safetensors for a repository in a pull request."""


def download(name: str, check: Callable[[Path], object] = family_of) -> Path:
    """The folder of `NAME` or `NAME@REVISION`."""
    repository, _, revision = name.partition("@")
    try:
        config = huggingface_hub.hf_hub_download(repository, WANTED[0], revision=revision or None)
        check(Path(config))  # Refuses another kind of model before its weights come.
        folder = _snapshot(repository, revision or None)
        if not Checkpoint(folder).has_weights:
            if (conversion := _conversion(repository, folder)) is None:
                raise Checkpoint(folder).needs_conversion(repository, revision or "main")
            folder = _snapshot(repository, conversion)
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
    except ZooError:
        raise
    except Exception as error:  # Each HTTP client that the library has used has errors of its own.
        raise ZooError(
            f"The download of {name} failed: {str(error).rstrip('.') or type(error).__name__}. Run "
            "it again to fetch what is missing. HF_HOME names the folder that it goes to."
        ) from error
    return folder


def is_cached(name: str) -> bool:
    repository, _, revision = name.partition("@")
    try:
        paths = (
            huggingface_hub.try_to_load_from_cache(repository, x, revision=revision or None)
            for x in (WEIGHTS, WEIGHTS_INDEX)
        )
        return any(isinstance(path, str) for path in paths)
    except errors.HFValidationError:
        return False


def _snapshot(repository: str, revision: str | None) -> Path:
    return Path(
        huggingface_hub.snapshot_download(repository, revision=revision, allow_patterns=WANTED)
    )


def _conversion(repository: str, snapshot: Path) -> str | None:
    """The commit that adds safetensors to a snapshot's own. It is noted down, for use offline."""
    folder = cache_folder()
    note = folder and folder / "conversions" / snapshot.name
    if note and note.exists():
        return note.read_text()
    try:
        for offer in huggingface_hub.get_repo_discussions(
            repository, author=CONVERTER, discussion_type="pull_request"
        ):
            latest, *earlier = huggingface_hub.list_repo_commits(
                repository, revision=offer.git_reference
            )
            if offer.author == CONVERTER and earlier and earlier[0].commit_id == snapshot.name:
                if note:
                    write_text(note, latest.commit_id)
                return latest.commit_id
    except Exception:  # As for a download.
        return None
    return None
