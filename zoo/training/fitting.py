"""The training loop of the classical systems, each of whose steps is a pass over the corpus."""

import dataclasses
import logging
import time
from contextlib import ExitStack, closing
from typing import Protocol

import jax

from zoo.classical import Em
from zoo.errors import ZooError
from zoo.models import SpeechModel, Variables
from zoo.runtime import data_mesh
from zoo.storage.bundle import write_spec
from zoo.storage.checkpoints import CheckpointWriter, read_workdir
from zoo.training.em_steps import EmSteps
from zoo.training.mesh import Layout
from zoo.training.metrics import MetricsWriter
from zoo.training.scoring import ErrorRate
from zoo.training.setup import Setup
from zoo.training.signals import exit_after_saving, preemption
from zoo.training.templates import TemplateSteps

log = logging.getLogger(__name__)


class Steps(Protocol):
    model: SpeechModel
    """With its head sized."""

    def step(self, number: int) -> dict[str, float]:
        """Counted from 1. Returns its metrics."""

    def variables(self) -> Variables: ...


@dataclasses.dataclass
class Fitter:
    setup: Setup
    layout: Layout

    def __post_init__(self) -> None:
        if jax.process_count() > 1:
            raise ZooError("GMM-HMMs and DTW are fitted on the devices of one host.")

    def run(self, first: int, last: int, given: Variables) -> None:
        """Takes the run from `first` completed steps to `last`, and saves every one."""
        workdir, recipe, _ = self.setup.run
        kind = EmSteps if isinstance(recipe.objective, Em) else TemplateSteps
        known = read_workdir(workdir, [first]).variables if first else given
        steps: Steps = kind(self.setup, data_mesh(jax.local_devices()), known, first > 0)
        setup = dataclasses.replace(
            self.setup, spec=dataclasses.replace(self.setup.spec, model=steps.model)
        )
        write_spec(workdir, setup.spec)
        scorer, every = ErrorRate(setup, self.layout), recipe.monitoring
        with ExitStack() as stack:
            is_preempted = stack.enter_context(preemption())
            checkpoints = stack.enter_context(closing(CheckpointWriter(workdir, every.keep_best)))
            metrics = stack.enter_context(closing(MetricsWriter(workdir, first)))
            for step in range(first + 1, last + 1):
                began, values = time.perf_counter(), steps.step(step)
                metrics.write(step, values | {"step_seconds": time.perf_counter() - began})
                variables = jax.device_put(steps.variables(), self.layout.whole)
                score = (
                    scorer(variables, step)
                    if step == last or step % every.evaluate_every == 0
                    else None
                )
                if score is not None:
                    metrics.write(step, score.metrics)
                metrics.publish()
                checkpoints.save(
                    step, score and score.error, {"variables": variables}, by_loss=True, alone=True
                )
                status = [f"{name} {round(value, 3):g}" for name, value in values.items() if value]
                log.info(
                    "Step %d of %d: %s",
                    step,
                    last,
                    ", ".join([*status, score.description] if score else status),
                )
                if is_preempted(step):
                    break
        if step < last:
            exit_after_saving(step)
