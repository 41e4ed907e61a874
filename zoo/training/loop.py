"""The training loop: jitted over the mesh, with dev scores and checkpoints on the way."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

import jax
import numpy as np

from zoo.data.plan import Shape
from zoo.errors import ZooError
from zoo.hosts import is_first_host
from zoo.models import Variables
from zoo.progress import console, progress_bar
from zoo.storage.checkpoints import CheckpointWriter, read_notes, restore
from zoo.training.flops import model_flops, peak_flops
from zoo.training.mesh import Layout
from zoo.training.meter import Meter
from zoo.training.metrics import MetricsWriter
from zoo.training.modalities import AnySetup, modality_of
from zoo.training.programs import Programs
from zoo.training.recipe import Pretrained
from zoo.training.signals import exit_after_saving, preemption, profiling
from zoo.training.step import TrainState
from zoo.training.trainable import trainable

log = logging.getLogger(__name__)
MOST_SKIPPED_IN_A_ROW = 20


class Trainer:
    def __init__(self, setup: AnySetup, layout: Layout) -> None:
        self.setup, self.layout, (self.workdir, self.recipe, _) = setup, layout, setup.run
        self.pipeline = setup.pipeline(layout.share.rows)
        self.programs = Programs(self.recipe, setup.spec.model, layout)
        self.score = modality_of(self.recipe).scorer(setup, layout)
        self._metrics: MetricsWriter | None = None

    def run(self, first: int, last: int, given: Variables) -> None:
        """Takes the run from `first` completed steps to `last`. It empties `given`."""
        every, plan = self.recipe.monitoring, self.setup.plan
        state, steps, flops = self._start(first, last, given)
        lost = read_notes(self.workdir, first).get("skipped_clips", 0) if first else 0
        meter = Meter(self.setup.throughput, self.setup.rate, peak_flops(every.peak_tflops), lost)
        with ExitStack() as stack:
            is_preempted = stack.enter_context(preemption())
            checkpoints = stack.enter_context(
                closing(CheckpointWriter(self.workdir, every.keep_best))
            )
            if is_first_host():
                self._metrics = stack.enter_context(closing(MetricsWriter(self.workdir, first)))
            profile = stack.enter_context(profiling(self.workdir, every.profile_at))
            bar = stack.enter_context(progress_bar(is_first_host()))
            batches = stack.enter_context(closing(self.pipeline.read(first, last)))  # type: ignore[type-var]
            if not first and isinstance(self.recipe.model, Pretrained):
                log.info("Step 0, %s", self._evaluate(state, 0).description)
            task = bar.add_task("Training", completed=first, total=last)
            began, dev_text, pending = time.perf_counter(), "", None
            meter.reset()
            for step, batch in enumerate(meter.timed(batches), first + 1):
                profile(step, pending)
                shape, batch = plan.shape(step - 1), self.layout.place(batch)
                state, measured = steps[shape](state, batch, np.int32(step - 1))
                jax.block_until_ready(pending)  # One step is queued behind the one that runs.
                pending = measured["loss"]
                meter.add(measured, batch.samples.size, flops[shape])

                stopping = is_preempted(step) and step < last
                scoring = not stopping and (_is_due(step, every.evaluate_every) or step == last)
                permanent = _is_due(step, every.keep_every)
                saving = stopping or scoring or permanent or _is_due(step, every.save_every)
                if not (saving or _is_due(step, every.log_every) or step == first + 1):
                    continue
                values = self._log(step, measured, meter)
                score = self._evaluate(state, step) if scoring else None
                if saving:
                    if self._metrics is not None:
                        self._metrics.publish()
                    notes = {"permanent": permanent, "skipped_clips": meter.lost}
                    notes["by_loss"] = self.score.by_loss
                    checkpoints.save(step, score.error if score else None, state._asdict(), **notes)
                dev_text = f", {score.description}" if score else dev_text
                status = f"loss {values['loss']:.3f}{dev_text}"
                bar.update(task, completed=step, description=status)
                if scoring or (not console.is_terminal and _is_due(step, 10 * every.log_every)):
                    left = (time.perf_counter() - began) / (step - first) * (last - step)
                    log.info("Step %d of %d: %s, %.1f min left", step, last, status, left / 60)
                if stopping:
                    break
                meter.reset()
        if meter.lost:
            log.warning("%d times, a clip could not be used, and was passed over.", meter.lost)
        if unaligned := values.get("unaligned_clips"):
            message = "%d times, a clip had more tokens than frames and was passed over. %s"
            log.warning(message, unaligned, "Subsample less, or use larger units.")
        if stopping:
            exit_after_saving(step)

    def _start(
        self, first: int, last: int, given: Variables
    ) -> tuple[TrainState, dict[Shape, Any], dict[Shape, float]]:
        """The state, and for each shape that the run will meet, its program and its FLOPs."""
        began, like, plan = time.perf_counter(), self.programs.like, self.setup.plan
        trees = like.variables["params"], trainable(self.recipe, like.variables["params"])
        sizes = (sum(x.size for x in jax.tree.leaves(tree)) / 1e6 for tree in trees)
        log.info("The model has %.2f M parameters, and %.2f M are trained. Compiling.", *sizes)
        shapes = sorted(set(plan.shapes))
        if last - first < min(plan.steps_per_epoch, 1000):
            shapes = sorted({plan.shape(number) for number in range(first, last)})
        # GPU hosts tune kernels together, so they have to compile in one order.
        with ThreadPoolExecutor(1 if jax.process_count() > 1 else None) as compilers:
            lowered = ((shape, self.programs.trace(shape).lower()) for shape in shapes)
            pending = {shape: compilers.submit(program.compile) for shape, program in lowered}
            flops = {
                x: model_flops(self.recipe, self.programs.model, like.variables, x) for x in shapes
            }
            steps = {shape: future.result() for shape, future in pending.items()}
        if first:
            state = TrainState(**restore(self.workdir, first, like._asdict()))
        else:
            state = self.programs.create(given)
            given.clear()
        log.info("Compiled in %.1f s; batch shapes: %d.", time.perf_counter() - began, len(steps))
        return state, steps, flops

    def _log(self, step: int, measured: dict[str, jax.Array], meter: Meter) -> dict[str, float]:
        values = {name: value.item() for name, value in jax.device_get(measured).items()}
        skipped_in_a_row = values.pop("skipped_in_a_row")
        self._write(step, values := values | meter.read())
        if skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW:
            raise ZooError(
                f"The last {skipped_in_a_row} steps, up to {step}, were not finite. "
                "Try a lower AdamW.learning_rate."
            )
        if meter.is_mostly_lost(len(self.setup.index)):
            raise ZooError("Most of the training clips cannot be read.")
        return values

    def _evaluate(self, state: TrainState, step: int) -> Any:
        score = self.score(state.average or state.variables, step)
        self._write(step, score.metrics)
        return score

    def _write(self, step: int, values: dict[str, float]) -> None:
        if self._metrics is not None:
            self._metrics.write(step, values)


def _is_due(step: int, interval: int | None) -> bool:
    return interval is not None and step % interval == 0
