"""Scores a run's weights on its dev set, which the hosts share out."""

import dataclasses
import functools
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import numpy as np

from zoo.audio.reading import Waveform, duration_of, read_audio
from zoo.data.batch import Batch
from zoo.data.manifests import Utterance
from zoo.data.plan import GRAIN, Shape
from zoo.errors import AudioError, ZooError
from zoo.evaluation.rows import scorable, score_rows
from zoo.evaluation.transcribing import sweep_rows, with_own_voices
from zoo.hosts import on_every_host
from zoo.inference import Recognizer
from zoo.inference.search_options import plain_search
from zoo.models import Objective, Outcome, Variables
from zoo.models.lora import merge_updates
from zoo.runtime import round_up
from zoo.storage.bundle import NGRAM_FILE, Bundle
from zoo.training.mesh import Layout
from zoo.training.setup import Setup
from zoo.training.step import over_parts, summarize

log = logging.getLogger(__name__)


class DevScore(NamedTuple):
    error: float
    """What ranks the checkpoints."""
    metrics: dict[str, float]
    description: str


class DevScorer(Protocol):
    by_loss: ClassVar[bool]
    """If not, its error is in percent, and checkpoints within a point are averaged."""

    def __call__(self, variables: Variables, step: int) -> DevScore: ...


def speech_scorer(setup: Setup, layout: Layout) -> DevScorer:
    if setup.run.recipe.objective.needs_text:
        return ErrorRate(setup, layout)
    return DevLoss(setup, layout)


def own_text(setup: Setup, variables: Variables, clips: list[Utterance]) -> list[dict[str, Any]]:
    """An evaluation's rows, of the model's greedy text with nothing to cover for it."""
    search, ngram = plain_search(setup.spec.model), setup.run.workdir / NGRAM_FILE
    lm = ngram if setup.spec.lm and not search else None
    recognizer = Recognizer(Bundle(setup.spec, setup.tokenizer, variables, lm=lm))
    recognizer.warns_of_loops = False  # A decoder in training loops on many clips.
    options = with_own_voices(recognizer, clips, {"speech_detection": False, "fallback": False})
    return sweep_rows(recognizer, clips, [{}], **options | search)[0]


@dataclass(frozen=True)
class ErrorRate:
    setup: Setup
    layout: Layout
    by_loss: ClassVar[bool] = False

    def __post_init__(self) -> None:
        _ = self._dev  # One that cannot be scored is refused before the first step.

    def __call__(self, variables: Variables, step: int) -> DevScore:
        setup, own = self.setup, self._dev[jax.process_index() :: jax.process_count()]
        local = jax.tree.map(lambda x: x.addressable_data(0), self._gather(variables))
        normalizer = setup.run.recipe.monitoring.normalizer
        shares = on_every_host(lambda: own_text(setup, local, own))
        rows = [row for share in shares for row in share]
        score = score_rows(rows, setup.tokenizer, normalizer)
        rates = {"dev_wer": score.wer, "dev_cer": score.cer}
        metrics = {"dev_per": score.wer} if score.metric == "per" else rates
        return DevScore(score.error, metrics, f"dev {score.metric.upper()} {score.error:.1f}%")

    @functools.cached_property
    def _dev(self) -> list[Utterance]:
        return scorable(self.setup.dev, self.setup.tokenizer)

    @functools.cached_property
    def _gather(self) -> Any:
        """Every device gets all the weights, in the precision that they run in."""
        model = self.setup.spec.model
        return jax.jit(
            lambda x: model.for_inference(merge_updates(x)), out_shardings=self.layout.whole
        )


@dataclass(frozen=True)
class DevLoss:
    """With no dropout, and the same masks every time. A long clip gives its start."""

    setup: Setup
    layout: Layout
    by_loss: ClassVar[bool] = True

    def __post_init__(self) -> None:
        _ = self._shape

    def __call__(self, variables: Variables, step: int) -> DevScore:
        batches = map(self._load, range(0, len(self.setup.dev), self._shape.rows))
        metrics = dev_metrics(self._run, self.layout, variables, batches, step)
        return DevScore(metrics["dev_loss"], metrics, f"dev loss {metrics['dev_loss']:.3f}")

    @functools.cached_property
    def _shape(self) -> Shape:
        setup, longest = self.setup, 0.0
        for utterance in setup.dev:
            try:
                longest = max(longest, duration_of(utterance.clip))
            except AudioError:
                continue
        if not (samples := round_up(math.ceil(longest * setup.rate), GRAIN)):
            raise ZooError("No clip of the dev set can be read.")
        samples = min(samples, max(shape.samples for shape in setup.plan.shapes))
        return Shape(
            min(setup.run.recipe.batching.rows(samples / setup.rate), len(setup.dev)), samples, 1
        )

    def _load(self, first: int) -> Batch:
        shape, rows = self._shape, self.layout.share.rows(self._shape.rows)
        batch = Batch.empty(shape._replace(rows=len(rows)))
        for place, row in enumerate(rows):
            if row < shape.rows and first + row < len(self.setup.dev):
                samples = self._read(first + row)[: shape.samples]
                batch.samples[place, : len(samples)], batch.lengths[place] = samples, len(samples)
                batch.real[place], batch.keys[place] = True, first + row
        return batch

    def _read(self, number: int) -> Waveform:
        clip = self.setup.dev[number].clip
        seconds = min(clip.duration or math.inf, self._shape.samples / self.setup.rate)
        try:
            return read_audio(dataclasses.replace(clip, duration=seconds), self.setup.rate)
        except AudioError as error:
            log.warning("%s", error)
            return np.zeros(0, np.float32)

    @functools.cached_property
    def _run(self) -> Any:
        return dev_program(self.setup.run.recipe.objective, self.setup.spec.model, self.layout)


def dev_program(objective: Objective, model: Any, layout: Layout) -> Any:
    """The objective with no dropout, over the mesh."""

    def run(variables: Variables, batch: Batch, step: jax.Array) -> Outcome:
        with jax.sharding.use_abstract_mesh(layout.mesh.abstract_mesh):
            return over_parts(lambda x: (None, objective(model, variables, x, None, step)), batch)[
                1
            ]

    return jax.jit(run, out_shardings=layout.whole)


def dev_metrics(
    program: Any, layout: Layout, variables: Variables, batches: Iterable[Batch], step: int
) -> dict[str, float]:
    total: Any = None
    for batch in batches:
        found = program(variables, layout.place(batch), np.int32(step))
        found = jax.tree.map(lambda x: np.asarray(x.addressable_data(0)), found)
        total = found if total is None else jax.tree.map(np.add, total, found)
    outcome = total._replace(weights=found.weights)
    metrics = {f"dev_{name}": float(value) for name, value in summarize(outcome).items()}
    if not any(count for _, count in outcome.losses.values()):
        metrics["dev_loss"] = math.nan  # Nothing was read, and that is no perfect score.
    return metrics
