"""Claims a workdir for a run, and makes sure that a resumed run is the same run."""

import dataclasses
import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from zoo.components import differences, from_json, to_json
from zoo.errors import ZooError, some
from zoo.files import PathLike, read_versioned, write_json, write_text
from zoo.inference.loading import locate
from zoo.storage.bundle import SOURCE, SPEC_FILE
from zoo.storage.checkpoints import saved_steps
from zoo.text import find_tokenizer
from zoo.training.config import write_config
from zoo.training.recipe import Pretrained, Recipe

FORMAT_VERSION = 1
RUN_FILE, CONFIG_FILE, INDEX = "run.json", "resolved.gin", "index"
WRITTEN = (SPEC_FILE, SOURCE, CONFIG_FILE, INDEX, "checkpoints", "metrics.jsonl", "tensorboard")


@contextmanager
def claim(
    workdir: Path, recipe: Recipe, data: Sequence[Path], seed: int | None, init: PathLike | None
) -> Iterator[tuple[Recipe, list[Path]]]:
    """Locks the workdir and records the run. Recalls the data, seed and init if not given."""
    if not (workdir / RUN_FILE).exists():
        _manifests(data)  # Checks the data before anything is made.
        if taken := [name for name in WRITTEN if (workdir / name).exists()]:
            raise ZooError(f"{workdir} is not a workdir, and training would replace {some(taken)}.")
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ZooError(f"Another trainer is running in {workdir}.") from None
    with lock:
        yield _record(workdir, recipe, [folder.resolve() for folder in data], seed, init)


def _record(
    workdir: Path, recipe: Recipe, data: list[Path], seed: int | None, init: PathLike | None
) -> tuple[Recipe, list[Path]]:
    earlier: dict[str, Any] = {}
    if (workdir / RUN_FILE).exists():
        earlier = read_versioned(workdir / RUN_FILE, FORMAT_VERSION)
    resuming = bool(saved_steps(workdir))
    data = data or [Path(folder) for folder in earlier["data"]]
    if seed is None:
        seed = earlier["recipe"]["seed"] if resuming else recipe.seed
    if recipe.origin is not None:
        recipe = recipe.starting_from(_origin(recipe, earlier, resuming, init))
    recipe = from_json(to_json(dataclasses.replace(recipe, seed=seed)))
    run = {
        "format_version": FORMAT_VERSION,
        "data": [str(folder) for folder in data],
        "data_fingerprint": _fingerprint(data),
        "built_tokenizer": earlier.get("built_tokenizer") or find_tokenizer(workdir) is None,
        "recipe": to_json(recipe),
    }
    if resuming:
        _refuse_changes(workdir, earlier, run, recipe)
    elif earlier.get("built_tokenizer") and (tokenizer := find_tokenizer(workdir)):
        (workdir / tokenizer.filename).unlink()  # Nothing was learnt with it, so start afresh.
    if not resuming:
        shutil.rmtree(workdir / SOURCE, ignore_errors=True)
    if not resuming or earlier["data"] != run["data"]:
        shutil.rmtree(workdir / INDEX, ignore_errors=True)
    write_json(workdir / RUN_FILE, run)
    write_text(workdir / CONFIG_FILE, write_config(recipe))
    return recipe, data


def _origin(recipe: Recipe, earlier: dict[str, Any], resuming: bool, init: PathLike | None) -> str:
    """The model to start from: that of --init, else the config's, else the workdir's own."""
    assert recipe.origin is not None
    before = from_json(earlier["recipe"]).origin if earlier else None
    recalled = before.model if before else ""
    # A config's own model may have been replaced by --init, which a resumed run need not repeat.
    name = str(init or (resuming and recalled) or recipe.origin.model or recalled)
    if not name and isinstance(recipe.origin, Pretrained):
        raise ZooError("This config fine-tunes a model. Name one with --init.")
    folder, step = locate(name)
    # A local model goes by its full path, so that a run resumes from any directory.
    if name and folder.is_dir():
        return str(folder.resolve()) + ("" if step is None else f"@{step}")
    return name


def _refuse_changes(
    workdir: Path, earlier: dict[str, Any], run: dict[str, Any], recipe: Recipe
) -> None:
    before = dataclasses.replace(from_json(earlier["recipe"]), monitoring=recipe.monitoring)
    if changes := list(differences(to_json(before), run["recipe"])):
        raise ZooError(
            f"{workdir} holds another run: {some(changes)}. Resume it with the config "
            f"{workdir / CONFIG_FILE}, or use a new workdir."
        )
    if earlier["data_fingerprint"] != run["data_fingerprint"]:
        raise ZooError(
            f"{workdir} holds a run on other data: {some(earlier['data'])}, as they were then. "
            "Resume it with those manifests, or use a new workdir."
        )


def _manifests(data: Sequence[Path]) -> list[Path]:
    if not data:
        raise ZooError("A new run needs --data: a folder with train.jsonl and dev.jsonl.")
    manifests = [folder / name for folder in data for name in ("train.jsonl", "dev.jsonl")]
    for manifest in manifests:
        if not manifest.is_file():
            raise ZooError(f"{manifest.parent} is not a folder with train.jsonl and dev.jsonl.")
    return manifests


def _fingerprint(data: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for manifest in _manifests(data):
        with manifest.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
