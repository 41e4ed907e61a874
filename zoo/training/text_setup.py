"""What every host derives from a language model's workdir: the model, plan and sentences."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from zoo.data.plan import Plan
from zoo.data.sentences import SentencePipeline, Sentences
from zoo.storage.bundle import LmSpec, read_any_spec
from zoo.text import Tokenizer
from zoo.training.workdir import INDEX, Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TextSetup:
    run: Run
    spec: LmSpec
    tokenizer: Tokenizer
    throughput = "tokens_per_second"
    rate = 1

    @classmethod
    def read(cls, run: Run) -> "TextSetup":
        spec, tokenizer = read_any_spec(run.workdir)
        assert isinstance(spec, LmSpec)
        return cls(run, spec, tokenizer)

    @functools.cached_property
    def index(self) -> Sentences:
        return Sentences(self.run.workdir / INDEX / "train")

    @functools.cached_property
    def dev(self) -> Sentences:
        return Sentences(self.run.workdir / INDEX / "dev")

    @functools.cached_property
    def shares(self) -> list[float]:
        weights = [source.weight for source in self.run.data]
        return self.run.recipe.batching.shares(self.index.sizes, weights)

    @functools.cached_property
    def plan(self) -> Plan:
        return self.index.plan(self.run.recipe.batching, self.run.recipe.seed, self.shares)

    def pipeline(
        self, share: Callable[[int], Int[np.ndarray, " R"]] = np.arange
    ) -> SentencePipeline:
        return SentencePipeline(self.index, self.plan, share)

    def describe(self) -> None:
        log.info(
            "Sentences: %d, of %d tokens. Kinds of token: %d. Steps an epoch: %d, with %.0f%% "
            "padding.",
            *(len(self.index), sum(self.index.sizes) - len(self.index), self.tokenizer.size),
            *(self.plan.steps_per_epoch, 100 * self.plan.padding),
        )
        mixed = zip(self.run.data, self.shares, strict=True)
        for source, share in mixed if len(self.shares) > 1 else ():
            log.info("%s is %.1f%% of what is read.", source.name, 100 * share)
