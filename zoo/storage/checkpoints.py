"""A workdir's checkpoints: saving them, choosing among them and averaging them."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from zoo.errors import ZooError
from zoo.files import read_json
from zoo.models.lora import merge_updates
from zoo.storage.bundle import Bundle, read_spec, source_in
from zoo.storage.trees import failure_as, read_tree, read_variables

FOLDER = "checkpoints"
CLOSE_RATIO, CLOSE_POINTS = 1.25, 1.0
"""By default, a checkpoint is averaged only if its dev error is this close to the best one's."""


def _badness(metrics: dict[str, float]) -> Any:
    return metrics["error"], -metrics["step"]


class CheckpointWriter:
    """Saves in the background, and keeps the latest checkpoint as well as the best ones."""

    def __init__(self, workdir: Path, keep_best: int) -> None:
        best = policies.BestN(get_metric_fn=_badness, reverse=True, n=keep_best)
        options = ocp.CheckpointManagerOptions(
            best_fn=_badness,
            best_mode="min",
            cleanup_tmp_directories=True,
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(1), best]),
        )
        self._manager = ocp.CheckpointManager((workdir / FOLDER).absolute(), options=options)

    def save(self, step: int, dev_error: float, trees: dict[str, Any]) -> None:
        items = {name: ocp.args.StandardSave(tree) for name, tree in trees.items()}
        metrics = {"error": dev_error, "step": step}
        with failure_as(f"A checkpoint could not be saved in {self._manager.directory}"):
            self._manager.save(step, args=ocp.args.Composite(**items), metrics=metrics, force=True)

    def close(self) -> None:
        """Waits for the last save, and raises its error if it failed."""
        with failure_as(f"A checkpoint could not be saved in {self._manager.directory}"):
            self._manager.wait_until_finished()
            self._manager.close()


def saved_steps(workdir: Path) -> list[int]:
    """A save in progress has another name until it is whole."""
    return sorted(int(path.name) for path in (workdir / FOLDER).glob("*") if path.name.isdigit())


def restore(
    workdir: Path, step: int, like: dict[str, Any], sharding: jax.sharding.Sharding
) -> dict[str, Any]:
    folder = workdir / FOLDER / str(step)
    return {name: read_tree(folder / name, tree, sharding) for name, tree in like.items()}


def choose_steps(workdir: Path, step: int | None = None, average: int | None = None) -> list[int]:
    """One step, the `average` best by dev error, or the best and those close to it."""
    if step is not None and average is not None:
        raise ZooError("Give a step or a number of checkpoints to average, not both.")
    if not (steps := saved_steps(workdir)):
        raise ZooError(f"{workdir} has no checkpoint.")
    if step is not None:
        if step not in steps:
            raise ZooError(f"{workdir} has no checkpoint at step {step}. It has {steps}.")
        return [step]
    scores = [read_json(workdir / FOLDER / str(step) / "metrics" / "metrics") for step in steps]
    scores.sort(key=_badness)
    if average is None:
        limit = max(scores[0]["error"] * CLOSE_RATIO, scores[0]["error"] + CLOSE_POINTS)
        # Weights from far apart in a run do not average well, however alike their errors.
        earliest = scores[0]["step"] / 2
        return sorted(s["step"] for s in scores if s["error"] <= limit and s["step"] >= earliest)
    if not 1 <= average <= len(steps):
        raise ZooError(f"Cannot average {average} checkpoints: {workdir} has {len(steps)}.")
    return sorted(score["step"] for score in scores[:average])


def read_workdir(workdir: Path, steps: list[int]) -> Bundle:
    """The model with the mean of its weights at `steps`."""
    spec, tokenizer = read_spec(workdir)
    trees = (
        merge_updates(read_variables(workdir / FOLDER / str(step) / "variables", spec))
        for step in steps
    )
    total = next(trees)
    for tree in trees:
        total = jax.tree.map(np.add, total, tree)
    mean = jax.tree.map(lambda x: x / len(steps), total)
    return Bundle(dataclasses.replace(spec, lora=None), tokenizer, mean, source_in(workdir))
