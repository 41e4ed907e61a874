"""The training loop: jitted over the mesh, with dev scores and checkpoints on the way."""

import functools
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from zoo.data.batch import Batch
from zoo.data.manifests import Utterance
from zoo.data.pipeline import Pipeline
from zoo.errors import ZooError
from zoo.evaluation.error_rates import Score
from zoo.evaluation.runs import evaluate
from zoo.inference import Recognizer
from zoo.models import Variables
from zoo.models.lora import merge_updates
from zoo.progress import console, progress_bar
from zoo.runtime import ROWS
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.storage.checkpoints import CheckpointWriter, restore
from zoo.text import Tokenizer
from zoo.training.metrics import MetricsWriter
from zoo.training.recipe import Pretrained, Recipe
from zoo.training.statistics import feature_statistics
from zoo.training.step import TrainState, initial_state, train_step
from zoo.training.trainable import trainable

log = logging.getLogger(__name__)
MOST_SKIPPED_IN_A_ROW = 20


@dataclass(frozen=True)
class Trainer:
    workdir: Path
    recipe: Recipe
    spec: ModelSpec
    tokenizer: Tokenizer
    pipeline: Pipeline
    dev: list[Utterance]
    mesh: Mesh
    given: Variables = field(default_factory=dict)
    """The weights that a new run starts from. It empties this, to free their memory."""

    def run(self, first: int, last: int) -> None:
        """Takes the run from `first` completed steps to `last`."""
        monitoring = self.recipe.monitoring
        state, programs = self._start(first, last)
        with (
            closing(CheckpointWriter(self.workdir, monitoring.keep_best)) as checkpoints,
            closing(MetricsWriter(self.workdir, first)) as metrics,
            progress_bar() as bar,
        ):
            if not first and isinstance(self.recipe.model, Pretrained):
                log.info("Step 0%s", _in_words(self._score(state, metrics, 0)))
            task = bar.add_task("Training", completed=first, total=last)
            began, mark, seconds, dev_text = time.perf_counter(), time.perf_counter(), 0.0, ""
            for step, (batch, audio_seconds) in enumerate(self._batches(first, last), first + 1):
                state, measured = programs[batch.samples.shape](state, batch, np.int32(step - 1))
                seconds += audio_seconds
                evaluating = step % monitoring.evaluate_every == 0 or step == last
                if not (evaluating or step % monitoring.log_every == 0 or step == first + 1):
                    continue
                values = {name: value.item() for name, value in jax.device_get(measured).items()}
                values["audio_seconds_per_second"] = seconds / (time.perf_counter() - mark)
                skipped_in_a_row = values.pop("skipped_in_a_row")
                metrics.write(step, values)
                if skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW:
                    raise ZooError(
                        f"The last {skipped_in_a_row} steps, up to {step}, were not finite. "
                        "Try a lower AdamW.learning_rate."
                    )
                if evaluating:
                    score = self._score(state, metrics, step)
                    checkpoints.save(step, score.error, state._asdict())
                    dev_text = _in_words(score)
                status = f"loss {values['loss']:.3f}{dev_text}"
                bar.update(task, completed=step, description=status)
                if evaluating or (
                    not console.is_terminal and step % (10 * monitoring.log_every) == 0
                ):
                    left = (time.perf_counter() - began) / (step - first) * (last - step)
                    log.info("Step %d of %d: %s, %.1f min left", step, last, status, left / 60)
                mark, seconds = time.perf_counter(), 0.0
        if unaligned := values.get("unaligned_clips"):
            message = "%d times, a clip had more tokens than frames and was passed over. %s"
            log.warning(message, unaligned, "Subsample less, or use larger units.")

    def _start(self, first: int, last: int) -> tuple[TrainState, dict[tuple[int, ...], Any]]:
        """The state, and the step compiled for each shape of batch that the run will meet."""
        began, model, plan = time.perf_counter(), self.spec.model, self.pipeline.plan
        whole, by_rows = NamedSharding(self.mesh, PartitionSpec()), NamedSharding(self.mesh, ROWS)
        create = functools.partial(initial_state, self.recipe, model)
        like = jax.eval_shape(create, self.recipe.seed)
        params = like.variables["params"]
        trees = params, trainable(self.recipe, params)
        sizes = (sum(x.size for x in jax.tree.leaves(tree)) / 1e6 for tree in trees)
        log.info("The model has %.2f M parameters, and %.2f M are trained. Compiling.", *sizes)
        step = jax.jit(
            functools.partial(train_step, self.recipe, model),
            in_shardings=(whole, by_rows, whole),
            out_shardings=whole,
            donate_argnums=0,
        )
        shapes = set(plan.shapes)
        if last - first < plan.steps_per_epoch:
            shapes = {plan[number].shape for number in range(first, last)}
        with ThreadPoolExecutor() as compilers:
            pending = {}
            for batch in (Batch.empty(shape, self.mesh.size) for shape in shapes):
                with jax.set_mesh(self.mesh):
                    lowered = step.lower(like, batch, np.int32(0))
                pending[batch.samples.shape] = compilers.submit(lowered.compile)
            if first:
                state = TrainState(**restore(self.workdir, first, like._asdict(), whole))
            else:
                state = jax.jit(create, out_shardings=whole)(self.recipe.seed, self.given)
                if model.normalization == "global" and not self.given:
                    statistics = feature_statistics(model.front_end, self.pipeline)
                    state.variables["statistics"]["normalize"] = jax.device_put(statistics, whole)
                self.given.clear()
            programs = {shape: future.result() for shape, future in pending.items()}
        log.info(
            "Compiled in %.1f s; batch shapes: %d.", time.perf_counter() - began, len(programs)
        )
        return state, programs

    def _batches(self, first: int, last: int) -> Iterator[tuple[Batch, float]]:
        reported: set[str] = set()
        for batch, seconds, failures in self.pipeline.read(first, last):
            for message in sorted({str(failure) for failure in failures} - reported):
                log.warning("%s Training goes on without it.", message)
                reported.add(message)
            if len(reported) > len(self.pipeline.index) / 2:
                raise ZooError("Most of the training clips cannot be read.")
            yield batch, seconds
        if reported:
            log.warning("%d clips could not be read, and were passed over.", len(reported))

    def _score(self, state: TrainState, metrics: MetricsWriter, step: int) -> Score:
        """That of the model's own greedy text, with nothing to cover for it."""
        recognizer = Recognizer(Bundle(self.spec, self.tokenizer, merge_updates(state.variables)))
        normalizer = self.recipe.monitoring.normalizer
        recognizer.warns_of_loops = False  # A decoder in training loops on many clips.
        score = evaluate(
            recognizer, self.dev, normalizer=normalizer, speech_detection=False, fallback=False
        ).score
        rates = {"dev_wer": score.wer, "dev_cer": score.cer}
        metrics.write(step, {"dev_per": score.wer} if score.metric == "per" else rates)
        return score


def _in_words(score: Score) -> str:
    return f", dev {score.metric.upper()} {score.error:.1f}%"
