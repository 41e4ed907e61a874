"""What every host derives from a workdir whose stages are done: the model, plan and data."""

import functools
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from zoo.audio.records import exists
from zoo.classical import DnnHmm
from zoo.classical.objectives import Fitting
from zoo.data.frame_labels import FrameLabels
from zoo.data.index import Index
from zoo.data.labelling import Labeller
from zoo.data.manifests import Utterance, read_manifest
from zoo.data.pipeline import Pipeline
from zoo.data.plan import Plan, mixture_of
from zoo.errors import ZooError, some
from zoo.files import is_remote, read_json
from zoo.storage.bundle import SPEC_FILE, ModelSpec, read_spec
from zoo.text import Tokenizer
from zoo.training.windows import Windows
from zoo.training.workdir import ALIGNED, INDEX, Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    run: Run
    spec: ModelSpec
    tokenizer: Tokenizer
    language: str | None = None
    """For a model that is told each clip's language: that of the clips that state none."""
    throughput = "audio_seconds_per_second"
    """The metric that counts a batch's `lengths`, in units of `rate`."""

    @classmethod
    def read(cls, run: Run) -> "Setup":
        language = read_json(run.workdir / SPEC_FILE).get("unstated_language")
        return cls(run, *read_spec(run.workdir), language)

    @property
    def rate(self) -> int:
        return self.spec.model.front_end.sample_rate

    @functools.cached_property
    def labeller(self) -> Labeller:
        spec, batching = self.spec, self.run.recipe.batching

        def label(text: str) -> str:
            text = spec.labels(text)
            return text and spec.prefix + text

        seconds, tokens = batching.max_seconds, math.inf
        if spec.model.window:
            seconds = min(seconds, spec.model.window / self.rate * min(batching.speeds))
        if self._windows is not None:
            size = self._windows.size
            tokens = size.tokens - size.row_tokens - size.clip_tokens
        tokenizer = self.tokenizer if self.run.recipe.objective.needs_text else None
        multitask = spec.whisper is not None and spec.whisper.from_scratch
        return Labeller(label, tokenizer, seconds, tokens, multitask)

    @functools.cached_property
    def index(self) -> Index:
        return Index(self.run.workdir / INDEX, self.run.manifests("train"), self.labeller)

    @functools.cached_property
    def shares(self) -> list[float]:
        weights = [source.weight for source in self.run.data]
        return self.run.recipe.batching.shares(self.index.seconds, weights)

    @functools.cached_property
    def plan(self) -> Plan:
        index, recipe, model, tokens = (
            self.index,
            self.run.recipe,
            self.spec.model,
            self.index.tokens,
        )
        if isinstance(model.head, DnnHmm):
            hop = model.frame_samples / model.head.subframes * min(recipe.batching.speeds)
            tokens = np.ceil(index.samples / hop).astype(np.int32)
        return Plan(
            *(index.samples, tokens, recipe.batching, self.rate, recipe.seed),
            window=self._windows.size if self._windows else None,
            groups=index.language_numbers if self.spec.whisper else None,
            mixture=mixture_of(index.corpora, index.seconds, self.shares),
        )

    @functools.cached_property
    def dev(self) -> list[Utterance]:
        recipe, paths = self.run.recipe, [x for x in self.run.manifests("dev") if x.exists()]
        dev = [x for path in paths for x in read_manifest(path)] or self.index.held_out
        if recipe.objective.needs_text and (bare := [x.id for x in dev if x.text is None]):
            log.warning("Dev clips not scored: %d, which have no text: %s.", len(bare), some(bare))
            dev = [x for x in dev if x.text is not None]
        if not dev:
            raise ZooError("There is no dev clip to score. Give the data a dev.jsonl with some.")
        dev = dev[:: -(-len(dev) // recipe.monitoring.dev_clips)]
        if missing := [str(x.audio) for x in dev if not (is_remote(x.audio) or exists(x.audio))]:
            raise ZooError(f"The dev set names audio files that do not exist: {some(missing, 3)}.")
        return dev

    def pipeline(self, share: Callable[[int], Int[np.ndarray, " R"]] = np.arange) -> Pipeline:
        recipe, join = self.run.recipe, self._windows.join if self._windows else None
        workers, aligned = recipe.monitoring.workers, self.run.workdir / ALIGNED
        frames = FrameLabels(aligned) if aligned.exists() else None
        return Pipeline(
            self.index, self.plan, self.rate, workers, share, join, recipe.noise, frames
        )

    def describe(self) -> None:
        tokens = f" Kinds of token: {self.tokenizer.size}." * self.run.recipe.objective.needs_text
        if isinstance(self.run.recipe.objective, Fitting):
            log.info(
                "Clips: %d, of %.1f min.%s", len(self.index), sum(self.index.seconds) / 60, tokens
            )
            return
        log.info(
            "Clips: %d, of %.1f min.%s Steps an epoch: %d, with %.0f%% padding.",
            *(len(self.index), sum(self.index.seconds) / 60, tokens),
            *(self.plan.steps_per_epoch, 100 * self.plan.padding),
        )
        mixed = zip(self.run.data, self.index.seconds, self.shares, strict=True)
        for source, seconds, share in mixed if len(self.shares) > 1 else ():
            message = "%s has %.1f min, and is %.1f%% of what is heard."
            log.info(message, source.name, seconds / 60, 100 * share)

    @functools.cached_property
    def _windows(self) -> Windows | None:
        if not (self.spec.model.window and self.run.recipe.objective.needs_text):
            return None
        return Windows(
            self.spec, self.language, [] if self.spec.prefix else self.tokenizer.encode(" ")
        )
