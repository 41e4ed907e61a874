"""Scores a language model's weights on its dev sentences."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from zoo.data.batch import Batch
from zoo.data.plan import Shape
from zoo.models import Variables
from zoo.training.mesh import Layout
from zoo.training.scoring import DevScore, dev_metrics, dev_program
from zoo.training.text_setup import TextSetup


@dataclass(frozen=True)
class Perplexity:
    """Per token, with each sentence's end counted as one."""

    setup: TextSetup
    layout: Layout
    by_loss: ClassVar[bool] = True

    def __call__(self, variables: Variables, step: int) -> DevScore:
        metrics = dev_metrics(self._run, self.layout, variables, self._batches(), step)
        found = metrics["dev_perplexity"] = float(np.exp(metrics["dev_loss"]))
        return DevScore(found, metrics, f"dev perplexity {found:.2f}")

    def _batches(self) -> Iterator[Batch]:
        dev, recipe = self.setup.dev, self.setup.run.recipe
        numbers = range(0, len(dev), -(-len(dev) // recipe.monitoring.dev_clips))
        longest = int(dev.symbols[:: numbers.step].max())
        shape = Shape(min(max(recipe.batching.tokens // longest, 1), len(numbers)), 1, longest)
        for first in range(0, len(numbers), shape.rows):
            own = self.layout.share.rows(shape.rows)
            yield dev.batch(numbers[first : first + shape.rows], shape, own)

    @functools.cached_property
    def _run(self) -> Any:
        return dev_program(self.setup.run.recipe.objective, self.setup.spec.model, self.layout)
