"""`zoo train`: starts a run in a workdir, or resumes it."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import jax

from zoo.components import from_json, to_json
from zoo.errors import ZooError
from zoo.files import PathLike
from zoo.models import SpeechModel
from zoo.runtime import keep_compilations
from zoo.storage.checkpoints import saved_steps
from zoo.training.config import read_config
from zoo.training.recipe import Recipe
from zoo.training.stages import build_trainer
from zoo.training.workdir import claim

log = logging.getLogger(__name__)


def train(
    config: PathLike | Recipe,
    workdir: PathLike,
    data: PathLike | Sequence[PathLike] = (),
    *,
    init: PathLike | None = None,
    steps: int | None = None,
    seed: int | None = None,
    bindings: Sequence[str] = (),
) -> None:
    """Trains a model in `workdir`, or resumes the run that is there.

    Args:
        config: A .gin file, the name of a shipped config, or a Recipe.
        workdir: Where checkpoints and metrics go.
        data: Folders with train.jsonl and dev.jsonl. A resumed run recalls its own.
        init: The model that a fine-tuning or warm-started config starts from. A
            resumed run recalls its own.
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
    if isinstance(recipe.model, SpeechModel):
        if init is not None and recipe.warm_start is None:
            raise ZooError(
                "--init brings its own architecture, and this config has one. Use finetune/full, "
                "finetune/lora or finetune/new_head. To take only its encoder, set "
                "Recipe.warm_start = @WarmStart()."
            )
        recipe.objective.prepare(recipe.model, 1).shapes()  # One that cannot be built fails here.
    folders = [Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data))
    workdir = Path(workdir)
    keep_compilations()
    with claim(workdir, recipe, folders, seed, init) as (recipe, folders):
        device = jax.devices()[0]
        hardware = device.platform, device.device_kind, jax.process_count(), jax.device_count()
        log.info("Platform %s (%s), hosts: %d, devices: %d.", *hardware)
        first, last = max(saved_steps(workdir), default=0), steps or recipe.steps
        if first >= last:
            log.info("%s is already at step %d. Raise --steps to go on.", workdir, first)
            return
        if first:
            log.info("Resuming from step %d.", first)
        build_trainer(workdir, recipe, folders, resuming=first > 0).run(first, last)
