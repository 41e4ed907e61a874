"""Claims a workdir for a run, and makes sure that a resumed run is the same run."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from zoo.components import differences, from_json, to_json
from zoo.data.sources import DataSource
from zoo.errors import ZooError, some
from zoo.files import (
    PathLike,
    checksum,
    read_versioned,
    remove_folder,
    write_json,
    write_text,
)
from zoo.inference.loading import locate
from zoo.storage.bundle import NGRAM_FILE, SOURCE, SPEC_FILE
from zoo.storage.checkpoints import saved_steps
from zoo.text import find_tokenizer
from zoo.training.config import write_config
from zoo.training.lease import lease
from zoo.training.recipe import Pretrained, Recipe

FORMAT_VERSION = 1
EARLIER, ALIGNED = "earlier", "aligned"
RUN_FILE, CONFIG_FILE, INDEX, MEASURED = "run.json", "resolved.gin", "index", "measured.npz"
WRITTEN = (
    SPEC_FILE,
    SOURCE,
    NGRAM_FILE,
    CONFIG_FILE,
    INDEX,
    MEASURED,
    ALIGNED,
    "checkpoints",
    "metrics.jsonl",
    "tensorboard",
)


class Run(NamedTuple):
    workdir: Path
    recipe: Recipe
    data: list[DataSource]

    @classmethod
    def read(cls, workdir: Path) -> "Run":
        header = read_versioned(workdir / RUN_FILE, FORMAT_VERSION)
        weights = header.get("weights") or [None] * len(header["data"])
        return cls(
            workdir, from_json(header["recipe"]), list(map(DataSource, header["data"], weights))
        )

    def manifests(self, split: str) -> list[Path]:
        return [source.folder(self.workdir) / f"{split}.jsonl" for source in self.data]


@contextmanager
def claim(
    workdir: Path, recipe: Recipe, data: list[DataSource], seed: int | None, init: PathLike | None
) -> Iterator[Run]:
    """Locks the workdir and records the run. Recalls the data, seed, init and LM if not given."""
    if not (workdir / RUN_FILE).exists():
        _data_files(data, recipe)  # Checks the data before anything is made.
        if taken := [name for name in WRITTEN if (workdir / name).exists()]:
            raise ZooError(f"{workdir} is not a workdir, and training would replace {some(taken)}.")
    with lease(workdir):
        _record(workdir, recipe, data, seed, init)
        yield Run.read(workdir)


def _record(
    workdir: Path, recipe: Recipe, data: list[DataSource], seed: int | None, init: PathLike | None
) -> None:
    header: dict[str, Any] = {}
    earlier, resuming = None, bool(saved_steps(workdir))
    recalls = resuming or not data  # Before its first checkpoint, a run may be started otherwise.
    if resuming or (workdir / RUN_FILE).exists():
        header, earlier = read_versioned(workdir / RUN_FILE, FORMAT_VERSION), Run.read(workdir)
        data = data or earlier.data
    if seed is None:
        seed = earlier.recipe.seed if earlier and recalls else recipe.seed
    configured = recipe.origin.model if recipe.origin else ""
    recalled = earlier.recipe.origin if earlier else None
    # --init may have replaced the config's model, and a resumed run need not repeat it.
    repeats = recalls and recalled and header.get("configured_model", configured) == configured
    if recipe.origin or init or repeats:
        name = init or (not repeats and configured) or (recalled and recalled.model) or ""
        recipe = recipe.starting_from(_origin(recipe, str(name)))
    lm = _full_name(recipe.lm or (earlier.recipe.lm if earlier and recalls else ""))
    if recipe.fusion is not None and not lm:
        raise ZooError("This config fuses a language model. Name one with --lm.")
    recipe = from_json(to_json(dataclasses.replace(recipe, seed=seed, lm=lm)))
    run = {
        "format_version": FORMAT_VERSION,
        "data": [source.name for source in data],
        "weights": [source.weight for source in data],
        "data_fingerprint": _fingerprint(data, recipe),
        "built_tokenizer": header.get("built_tokenizer") or find_tokenizer(workdir) is None,
        "configured_model": header.get("configured_model", configured) if resuming else configured,
        "recipe": to_json(recipe),
    }
    if earlier and resuming:
        _refuse_changes(earlier, recipe, header["data_fingerprint"] == run["data_fingerprint"])
    else:
        if header.get("built_tokenizer") and (tokenizer := find_tokenizer(workdir)):
            (workdir / tokenizer.filename).unlink()  # Nothing was learnt with it, so start afresh.
        remove_folder(workdir / SOURCE)
        remove_folder(workdir / INDEX)
        remove_folder(workdir / ALIGNED)
    write_json(workdir / RUN_FILE, run)
    write_text(workdir / CONFIG_FILE, write_config(recipe))


def _origin(recipe: Recipe, name: str) -> str:
    if not name and isinstance(recipe.origin, Pretrained):
        raise ZooError("This config fine-tunes a model. Name one with --init.")
    return _full_name(name)


def _full_name(name: str) -> str:
    """A local model goes by its full path, so that a run resumes from any directory."""
    folder, step = locate(name)
    if name and folder.is_dir():
        return str(folder.resolve()) + ("" if step is None else f"@{step}")
    return name


def _refuse_changes(earlier: Run, recipe: Recipe, is_same_data: bool) -> None:
    workdir = earlier.workdir
    before = dataclasses.replace(earlier.recipe, monitoring=recipe.monitoring, mesh=recipe.mesh)
    if changes := list(differences(to_json(before), to_json(recipe))):
        raise ZooError(
            f"{workdir} holds another run: {some(changes)}. Resume it with the config "
            f"{workdir / CONFIG_FILE} and no other change, or use a new workdir. To train past "
            "its schedule, raise --steps."
        )
    if not is_same_data:
        raise ZooError(
            f"{workdir} holds a run on other data: {some(list(map(str, earlier.data)))}, as they "
            "were then. Its manifests, their order and weights, and its noise have to stay the "
            "same. Leave out --data to resume it, or use a new workdir."
        )


def _data_files(data: Sequence[DataSource], recipe: Recipe) -> list[Path]:
    if not recipe.hears:
        if not data:
            raise ZooError("A new run needs --data: a text file, or a folder with train.jsonl.")
        return [path for source in data for path in source.texts()]
    if not data:
        raise ZooError("A new run needs --data: a folder with train.jsonl and dev.jsonl.")
    return [manifest for source in data for manifest in source.manifests()]


def _fingerprint(data: Sequence[DataSource], recipe: Recipe) -> str:
    digest = hashlib.sha256(b"".join(bytes.fromhex(checksum(x)) for x in _data_files(data, recipe)))
    for number, source in enumerate(data):
        if source.tfds or source.weight:
            digest.update(f"{number} {source.tfds} {source.weight}".encode())
    if recipe.noise is not None:
        digest.update(str([(x.offset, x.duration) for x in recipe.noise.clips()]).encode())
    return digest.hexdigest()
