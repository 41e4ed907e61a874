"""A workdir's checkpoints: saving them, choosing among them and averaging them."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from orbax.checkpoint import checkpoint_managers as policies

from zoo.errors import ZooError
from zoo.files import is_remote, read_json
from zoo.models.lora import merge_updates
from zoo.storage.bundle import Bundle, LmBundle, bundled, read_any_spec
from zoo.storage.trees import failure_as, read_tree, read_variables

FOLDER, NOTES = "checkpoints", "metrics/metrics"
CLOSE_RATIO, CLOSE_POINTS = 1.25, 1.0
"""By default, a checkpoint is averaged only if its dev error is this close to the best one's."""


def _badness(notes: dict[str, Any]) -> Any:
    return math.inf if notes["error"] is None else notes["error"], -notes["step"]


@dataclasses.dataclass
class _Worthwhile(policies.PreservationPolicy):
    """The permanent checkpoints, and the best of those that were scored."""

    best: int

    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> Sequence[bool]:
        notes = [
            x.metrics or {"step": x.step, "error": None, "permanent": True} for x in checkpoints
        ]
        best = sorted((x for x in notes if x["error"] is not None), key=_badness)[: self.best]
        return [x in best or bool(x.get("permanent")) for x in notes]


class CheckpointWriter:
    """Saves in the background. It keeps the latest, the best and the permanent checkpoints."""

    def __init__(self, workdir: Path, keep_best: int) -> None:
        kept = policies.AnyPreservationPolicy([policies.LatestN(1), _Worthwhile(keep_best)])
        options = ocp.CheckpointManagerOptions(
            best_fn=_badness,
            best_mode="min",
            cleanup_tmp_directories=True,
            preservation_policy=kept,
        )
        self._manager = ocp.CheckpointManager(str((workdir / FOLDER).absolute()), options=options)

    def save(self, step: int, dev_error: float | None, trees: dict[str, Any], **notes: Any) -> None:
        items = {name: ocp.args.StandardSave(x) for name, x in trees.items() if x is not None}
        is_scored = dev_error is not None and math.isfinite(dev_error)
        metrics = {"error": dev_error if is_scored else None, "step": step, **notes}
        with failure_as(f"A checkpoint could not be saved in {self._manager.directory}"):
            self._manager.save(step, args=ocp.args.Composite(**items), metrics=metrics, force=True)

    def close(self) -> None:
        """Waits for the last save, and raises its error if it failed."""
        with failure_as(f"A checkpoint could not be saved in {self._manager.directory}"):
            self._manager.wait_until_finished()
            self._manager.close()


def saved_steps(workdir: Path) -> list[int]:
    """Until it is whole, a save has another name or, in a bucket, lacks Orbax's mark.

    One that lacks its notes was being deleted when its run was killed.
    """
    needed = [NOTES, *["commit_success.txt"] * is_remote(workdir)]
    found = (path for path in (workdir / FOLDER).glob("*") if path.name.isdigit())
    return sorted(int(path.name) for path in found if all((path / x).exists() for x in needed))


def read_notes(workdir: Path, step: int) -> dict[str, Any]:
    return read_json(workdir / FOLDER / str(step) / NOTES)


def restore(workdir: Path, step: int, like: dict[str, Any]) -> dict[str, Any]:
    """Onto the shardings in `like`, whatever it was saved from."""
    folder = workdir / FOLDER / str(step)
    try:
        return {name: read_tree(folder / name, x) for name, x in like.items() if x is not None}
    except ZooError as error:
        earlier = max([0, *(x for x in saved_steps(workdir) if x < step)])
        raise ZooError(f"{error}\nTo go on from step {earlier}, move {folder} away.") from error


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
    scores = sorted((read_notes(workdir, step) for step in steps), key=_badness)
    if average is None:
        if scores[0]["error"] is None or scores[0].get("by_loss"):
            return [scores[0]["step"]]
        limit = max(scores[0]["error"] * CLOSE_RATIO, scores[0]["error"] + CLOSE_POINTS)
        # Weights from far apart in a run do not average well, however alike their errors.
        earliest = scores[0]["step"] / 2
        return sorted(
            s["step"] for s in scores if _badness(s)[0] <= limit and s["step"] >= earliest
        )
    if average > 1 and scores[0].get("alone"):
        raise ZooError(
            f"The checkpoints of {workdir} were fitted without gradients, and cannot be averaged."
        )
    if not 1 <= average <= len(steps):
        raise ZooError(f"Cannot average {average} checkpoints: {workdir} has {len(steps)}.")
    return sorted(score["step"] for score in scores[:average])


def read_workdir(workdir: Path, steps: list[int]) -> Bundle | LmBundle:
    """The model with the mean of its weights, or of their moving averages, at `steps`."""
    spec, tokenizer = read_any_spec(workdir)
    folders = [workdir / FOLDER / str(step) for step in steps]
    item = "average" if (folders[0] / "average").exists() else "variables"
    trees = (merge_updates(read_variables(folder / item, spec)) for folder in folders)
    total = next(trees)
    for tree in trees:
        total = jax.tree.map(np.add, total, tree)
    mean = jax.tree.map(lambda x: x / len(steps), total)
    return bundled(workdir, spec, tokenizer, mean)
