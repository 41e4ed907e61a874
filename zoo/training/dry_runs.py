"""`zoo train --dry-run`: takes a few dozen examples through a config, and writes nothing."""

import functools
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from zoo.classical import ClassicalHead
from zoo.errors import ZooError
from zoo.files import PathLike, as_path, read_json
from zoo.models import Variables
from zoo.models.lora import merge_updates
from zoo.runtime import keep_compilations
from zoo.text import find_tokenizer
from zoo.training.modalities import AnySetup, modality_of
from zoo.training.recipe import Recipe
from zoo.training.run import Data, recipe_of, sources_of
from zoo.training.scoring import own_text
from zoo.training.setup import Setup
from zoo.training.step import initial_state, mean_loss
from zoo.training.text_setup import TextSetup
from zoo.training.workdir import RUN_FILE, Run, claim

log = logging.getLogger(__name__)
EXAMPLES, ROWS = 32, 8


class DryRun(NamedTuple):
    parameters: int
    clips: int
    left_out: dict[str, int]
    """How many clips, for each reason."""
    examples: int
    loss: float
    unreadable: list[str]
    decoded: list[tuple[str, str]]
    """The reference and the model's text, for some dev clips."""

    def __str__(self) -> str:
        lines = [
            f"Parameters: {self.parameters:,}",
            f"Clips to train on: {self.clips:,}",
            *(f"Left out: {count:,} that {reason}" for reason, count in self.left_out.items()),
            f"Loss on {self.examples} examples: {self.loss:.3f}",
            *(f"Unusable: {reason}" for reason in self.unreadable),
            f"Dev clips decoded: {len(self.decoded)}" if self.decoded else "No head writes text.",
            *(f"  {said!r} gives {found[:60]!r}" for said, found in self.decoded[:3]),
        ]
        return "\n".join(lines)


class TextDryRun(NamedTuple):
    parameters: int
    sentences: int
    left_out: dict[str, int]
    examples: int
    loss: float

    def __str__(self) -> str:
        lines = [
            f"Parameters: {self.parameters:,}",
            f"Sentences to train on: {self.sentences:,}",
            *(f"Left out: {count:,} that {reason}" for reason, count in self.left_out.items()),
            f"Loss on {self.examples} examples: {self.loss:.3f}",
        ]
        return "\n".join(lines)


class ClassicalDryRun(NamedTuple):
    """An HMM or DTW has nothing to try before it is fitted, so only its data are checked."""

    clips: int
    left_out: dict[str, int]

    def __str__(self) -> str:
        left_out = (f"Left out: {count:,} that {reason}" for reason, count in self.left_out.items())
        return "\n".join([f"Clips to train on: {self.clips:,}", *left_out])


def dry_run(
    config: PathLike | Recipe,
    data: Data = (),
    *,
    workdir: PathLike | None = None,
    init: PathLike | None = None,
    lm: PathLike | None = None,
    seed: int | None = None,
    bindings: Sequence[str] = (),
) -> DryRun | TextDryRun | ClassicalDryRun:
    """Runs the stages in a temporary folder, and then the untrained model, on one device.

    A `workdir` is only read, for a tokenizer of your own and for the data of its run.
    """
    recipe, sources = recipe_of(config, bindings, lm), sources_of(data)
    keep_compilations()
    with tempfile.TemporaryDirectory() as scratch:
        if workdir is not None:
            _borrow_tokenizer(folder := as_path(workdir), Path(scratch))
            sources = sources or (Run.read(folder).data if (folder / RUN_FILE).exists() else [])
        with claim(Path(scratch), recipe, sources, seed, init) as run:
            modality = modality_of(recipe)
            given = modality.run_stages(run, False)
            (setup := modality.read_setup(run)).describe()
            if isinstance(recipe.head, ClassicalHead):
                return ClassicalDryRun(len(setup.index), setup.index.left_out)
            variables = _first_weights(setup, modality.starting_weights(setup, given))
            return (
                _try(setup, variables) if isinstance(setup, Setup) else _try_text(setup, variables)
            )


def _borrow_tokenizer(workdir: Path, scratch: Path) -> None:
    built = (workdir / RUN_FILE).exists() and read_json(workdir / RUN_FILE)["built_tokenizer"]
    if not built and (tokenizer := find_tokenizer(workdir)):
        tokenizer.save(scratch)


def _first_weights(setup: AnySetup, given: Variables) -> Variables:
    recipe, model = setup.run.recipe, setup.spec.model
    return jax.jit(lambda x: initial_state(recipe, model, recipe.seed, x).variables)(given)


def _try_text(setup: TextSetup, variables: Variables) -> TextDryRun:
    batch, index = setup.pipeline(lambda rows: np.arange(EXAMPLES)).load(0).batch, setup.index
    loss_of = jax.jit(functools.partial(mean_loss, setup.run.recipe, setup.spec.model))
    size, loss = sum(x.size for x in jax.tree.leaves(variables)), loss_of(variables, batch, 0)[0]
    return TextDryRun(size, len(index), index.left_out, int(batch.real.sum()), float(loss))


def _try(setup: Setup, variables: Variables) -> DryRun:
    recipe, model, plan = setup.run.recipe, setup.spec.model, setup.plan
    loss_of = jax.jit(functools.partial(mean_loss, recipe, model))
    # Two shapes are enough to compile: the longest, and the first that the run would meet.
    shapes, pipeline = (
        {max(plan.shapes, key=lambda x: x.samples), plan.shape(0)},
        setup.pipeline(lambda rows: np.arange(ROWS)),
    )
    steps = (n for n in range(min(plan.steps_per_epoch, 1000)) if plan.shape(n) in shapes)
    examples, unaligned, losses, unreadable = 0, 0, [], list[str]()
    for batch, failures in map(pipeline.load, steps):
        loss, outcome = loss_of(variables, batch, 0)
        losses.append(float(loss))
        examples, unreadable = examples + int(batch.real.sum()), unreadable + failures
        unaligned += int(outcome.counters.get("unaligned_clips", 0))
        if examples + len(unreadable) >= EXAMPLES:
            break
    if not examples or not np.isfinite(losses).all():
        raise ZooError(f"The loss is not finite, or no clip was read. {' '.join(unreadable[:3])}")
    if unaligned:
        log.warning("%d of %d examples have more tokens than frames.", unaligned, examples)
    dev = setup.dev[:: -(-len(setup.dev) // EXAMPLES)]
    rows = own_text(setup, merge_updates(variables), dev) if model.heads else []
    return DryRun(
        sum(x.size for x in jax.tree.leaves(variables["params"])),
        len(setup.index),
        setup.index.left_out,
        examples,
        float(np.mean(losses)),
        unreadable + [row["error"] for row in rows if "error" in row],
        [(row["reference"], row["text"]) for row in rows],
    )
