"""`zoo train`: the stages of a run, each skipped if the workdir already holds its result."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax

from zoo.components import from_json, to_json
from zoo.data.index import Index, build_index
from zoo.data.manifests import Utterance, read_manifest
from zoo.data.pipeline import Pipeline
from zoo.data.plan import Plan
from zoo.errors import ZooError, some
from zoo.evaluation.runs import read_labelled
from zoo.files import PathLike
from zoo.runtime import data_mesh, keep_compilations
from zoo.storage.bundle import ModelSpec, write_spec
from zoo.storage.checkpoints import saved_steps
from zoo.text import Tokenizer, find_tokenizer
from zoo.training.config import read_config
from zoo.training.loop import Trainer
from zoo.training.recipe import Recipe
from zoo.training.workdir import INDEX, claim

log = logging.getLogger(__name__)


def train(
    config: PathLike | Recipe,
    workdir: PathLike,
    data: PathLike | Sequence[PathLike] = (),
    *,
    steps: int | None = None,
    seed: int | None = None,
    bindings: Sequence[str] = (),
) -> None:
    """Trains a model in `workdir`, or resumes the run that is there.

    Args:
        config: A .gin file, the name of a shipped config, or a Recipe.
        workdir: Where checkpoints and metrics go.
        data: Folders with train.jsonl and dev.jsonl. A resumed run recalls its own.
        steps: Where to stop, counted from the start. It leaves the schedule alone.
        seed: Replaces the config's.
        bindings: gin bindings that override the config's.
    """
    bindings = [bindings] if isinstance(bindings, str) else bindings
    if isinstance(config, Recipe) and bindings:
        raise ZooError("Bindings apply to a config. Change a Recipe with dataclasses.replace.")
    if steps is not None and steps < 1:
        raise ZooError(f"The number of steps must be at least 1, not {steps}.")
    recipe = (
        from_json(to_json(config)) if isinstance(config, Recipe) else read_config(config, bindings)
    )
    recipe.objective.prepare(recipe.model, 1).shapes()  # A model that cannot be built fails here.
    folders = [Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data))
    workdir = Path(workdir)
    keep_compilations()
    with claim(workdir, recipe, folders, seed) as (recipe, folders):
        device = jax.devices()[0]
        hardware = device.platform, device.device_kind, jax.process_count(), jax.device_count()
        log.info("Platform %s (%s), hosts: %d, devices: %d.", *hardware)
        first, last = max(saved_steps(workdir), default=0), steps or recipe.steps
        if first >= last:
            log.info("%s is already at step %d. Raise --steps to go on.", workdir, first)
            return
        if first:
            log.info("Resuming from step %d.", first)
        _trainer(workdir, recipe, folders).run(first, last)


def _trainer(workdir: Path, recipe: Recipe, folders: list[Path]) -> Trainer:
    def utterances() -> Iterator[Utterance]:
        for folder in folders:
            yield from read_manifest(folder / "train.jsonl")

    def labels() -> Iterator[str]:
        return (recipe.labels(utterance.text) for utterance in utterances() if utterance.text)

    dev = [utterance for folder in folders for utterance in read_labelled(folder / "dev.jsonl")]
    if missing := [str(utterance.audio) for utterance in dev if not utterance.audio.is_file()]:
        raise ZooError(f"The dev set names audio files that do not exist: {some(missing, 3)}.")
    rate = recipe.model.front_end.sample_rate

    if (tokenizer := find_tokenizer(workdir)) is None:
        if not sum(map(bool, labels())):  # Reads every line, so a bad one is named as it is.
            raise ZooError(f"There is no text to learn in {folders[0] / 'train.jsonl'}.")
        tokenizer = recipe.units.build(labels())
        tokenizer.save(workdir)

    if not (workdir / INDEX).exists():
        _report_uncovered(tokenizer, "training", labels())
        _report_uncovered(tokenizer, "dev", (recipe.labels(one.text or "") for one in dev))
        limit = recipe.batching.max_seconds
        build_index(workdir / INDEX, utterances(), recipe.labels, tokenizer, rate, limit)
    index = Index(workdir / INDEX)
    plan = Plan(index.samples, index.tokens, recipe.batching, rate, recipe.seed)
    log.info(
        "%d clips, %.2f hours, %d kinds of token. An epoch is %d steps, with %.0f%% padding.",
        *(len(index), index.samples.sum() / rate / 3600, tokenizer.size),
        *(plan.steps_per_epoch, 100 * plan.padding),
    )

    model = recipe.objective.prepare(recipe.model, tokenizer.size)
    spec = ModelSpec(model, recipe.labels, plan.shapes[-1].samples / rate, tuple(index.languages))
    write_spec(workdir, spec)
    mesh = data_mesh(jax.devices())
    pipeline = Pipeline(index, plan, rate, mesh.size, recipe.monitoring.workers)
    return Trainer(workdir, recipe, spec, tokenizer, pipeline, dev, mesh)


def _report_uncovered(tokenizer: Tokenizer, split: str, labels: Iterator[str]) -> None:
    if uncovered := sorted({x for label in labels for x in tokenizer.uncovered(label)}):
        listed = some([repr(character) for character in uncovered], 100)
        log.warning(
            "The tokenizer cannot write these characters of the %s text: %s.", split, listed
        )
