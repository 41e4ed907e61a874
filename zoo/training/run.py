"""`zoo train`: starts a run in a workdir, or resumes it."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import jax

from zoo.classical.objectives import Fitting
from zoo.components import from_json, to_json
from zoo.data.sources import DataSource
from zoo.errors import ZooError
from zoo.files import PathLike, as_path
from zoo.hosts import is_first_host, join_hosts, on_every_host, on_first_host
from zoo.models import Variables
from zoo.runtime import keep_compilations, on_cpu
from zoo.storage.checkpoints import saved_steps
from zoo.training.aligners import aligner_name
from zoo.training.config import read_config
from zoo.training.fitting import Fitter
from zoo.training.loop import Trainer
from zoo.training.mesh import Layout
from zoo.training.modalities import Modality, modality_of
from zoo.training.recipe import Pretrained, Recipe
from zoo.training.workdir import EARLIER, RUN_FILE, Run, claim

log = logging.getLogger(__name__)
MOST_STAGES = 8
Data = PathLike | Sequence[PathLike]


def train(
    config: PathLike | Recipe,
    workdir: PathLike,
    data: Data = (),
    *,
    init: PathLike | None = None,
    lm: PathLike | None = None,
    steps: int | None = None,
    seed: int | None = None,
    bindings: Sequence[str] = (),
    allow_cpu: bool = False,
) -> None:
    """Trains a model in `workdir`, or resumes the run that is there. Every host calls it alike.

    After a SIGTERM, it saves a checkpoint and raises SystemExit(143).

    Args:
        config: A .gin file, the name of a shipped config, or a Recipe.
        workdir: Where checkpoints and metrics go.
        data: Folders of manifests or shards, or `tfds:NAME`, each with an optional `:WEIGHT`.
            A language model takes text files too. A resumed run recalls its own.
        init: The model to fine-tune, or to take the encoder of; for a language model, the one
            whose tokens it learns. A resumed run recalls its own.
        lm: The language model to fuse with, or to start a predictor from. It is recalled too.
        steps: Where to stop, counted from the start. It leaves the schedule alone.
        seed: Replaces the config's.
        bindings: gin bindings that override the config's.
        allow_cpu: Trains on a CPU even if the config is meant for accelerators.
    """
    if steps is not None and steps < 1:
        raise ZooError(f"The number of steps must be at least 1, not {steps}.")
    join_hosts()
    recipe, folder = recipe_of(config, bindings, lm), as_path(workdir)
    if on_cpu() and not (allow_cpu or recipe.mesh.allow_cpu):
        raise ZooError(
            "This config is meant for accelerators, and JAX finds only a CPU. Install the cuda or "
            "tpu extra, or add --allow-cpu to train here all the same."
        )
    layout = Layout(recipe.mesh.build(jax.devices()), recipe.mesh.accumulation)
    keep_compilations()
    with ExitStack() as held:

        def claim_workdir() -> tuple[int, int]:
            run = held.enter_context(claim(folder, recipe, sources_of(data), seed, init))
            return max(saved_steps(folder), default=0), steps or run.recipe.steps

        first, last = on_first_host(claim_workdir)
        device, axes = jax.devices()[0], layout.mesh.shape.items()
        hardware = device.platform, device.device_kind, jax.process_count(), jax.device_count()
        mesh = ", ".join(f"{name} {size}" for name, size in axes)
        log.info("Platform %s (%s), hosts: %d, devices: %d. Mesh: %s.", *hardware, mesh)
        if first >= last:
            log.info("%s is already at step %d. To train it on, raise --steps.", folder, first)
            return
        if first:
            log.info("Resuming from step %d.", first)
        else:
            on_first_host(lambda: _train_earlier(Run.read(folder)))
        trainer, given = _open(folder, modality_of(recipe), layout, resuming=first > 0)
        trainer.run(first, last, given)


def _train_earlier(run: Run) -> None:
    """Trains or resumes the model that aligns an HMM's data, unless `--init` has named one."""
    recipe, folder = run.recipe, run.workdir / EARLIER
    if recipe.earlier and aligner_name(run) in (None, str(folder)):
        if jax.process_count() > 1:
            raise ZooError(f"Train {recipe.earlier} on one host first, and name it with --init.")
        shared = {x: getattr(recipe, x) for x in ("units", "labels", "filters", "seed")}
        earlier = replace(read_config(recipe.earlier), **shared)
        earlier = replace(
            earlier, batching=replace(earlier.batching, max_seconds=recipe.batching.max_seconds)
        )
        if len(folder.parts) > MOST_STAGES and set(folder.parts[-MOST_STAGES:]) == {EARLIER}:
            raise ZooError(f"The config {recipe.earlier} comes before itself.")
        log.info("First comes %s, in %s.", recipe.earlier, folder)
        train(earlier, folder, list(map(str, run.data)))


def _open(
    workdir: Path, modality: Modality, layout: Layout, resuming: bool
) -> tuple[Trainer | Fitter, Variables]:
    """Runs the stages on the first host. Returns this host's trainer, and the weights it takes."""
    given, trainers = Variables(), list[Trainer | Fitter]()

    def set_up() -> None:
        if not (workdir / RUN_FILE).exists():
            raise ZooError(f"{workdir} has to be on storage that all the hosts share.")
        (setup := modality.read_setup(Run.read(workdir))).describe()
        if not resuming:
            given.update(modality.starting_weights(setup, given if is_first_host() else None))
        is_fitted = isinstance(setup.run.recipe.objective, Fitting)
        trainers.append((Fitter if is_fitted else Trainer)(setup, layout))  # type: ignore[arg-type]

    on_first_host(lambda: given.update(modality.run_stages(Run.read(workdir), resuming)))
    on_every_host(set_up)
    return trainers[0], given


def recipe_of(
    config: PathLike | Recipe, bindings: Sequence[str], lm: PathLike | None = None
) -> Recipe:
    bindings = [bindings] if isinstance(bindings, str) else bindings
    if not isinstance(config, Recipe):
        recipe = read_config(config, bindings)
    elif bindings:
        raise ZooError("Bindings apply to a config. Change a Recipe with dataclasses.replace.")
    else:
        recipe = from_json(to_json(config))
    if not isinstance(recipe.model, Pretrained):
        recipe.objective.prepare(recipe.model, 1).shapes()  # One that cannot be built fails here.
    return recipe if lm is None else replace(recipe, lm=str(lm))


def sources_of(data: Data) -> list[DataSource]:
    names = data if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    return [DataSource.parse(name) for name in names]
