"""The optimiser and its schedule."""

from dataclasses import dataclass
from typing import Any

import jax
import optax

from zoo.components import Count, Fraction, Positive, component
from zoo.models.speech_model import HEADS


@component
@dataclass(frozen=True)
class AdamW:
    """A linear warm-up, then a cosine decay. Only matrices and convolution kernels decay."""

    learning_rate: Positive = 1e-3
    warmup_steps: Count = 1000
    final_fraction: Fraction = 0.01
    """Of the learning rate, from the last step of the schedule on."""
    weight_decay: Fraction = 0.01
    beta1: Fraction = 0.9
    beta2: Fraction = 0.98
    clip_norm: Positive = 5.0
    head_factor: Positive = 1.0
    """Multiplies the learning rate of every head but CTC, for a new one on a trained encoder."""

    def schedule(self, steps: int) -> optax.Schedule:
        return optax.warmup_cosine_decay_schedule(
            init_value=self.learning_rate / (self.warmup_steps + 1),
            peak_value=self.learning_rate,
            warmup_steps=self.warmup_steps,
            decay_steps=max(steps, self.warmup_steps + 1),
            end_value=self.learning_rate * self.final_fraction,
        )

    def build(self, steps: int) -> optax.GradientTransformation:
        def kernels(params: Any) -> Any:
            return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)

        adamw = optax.adamw(
            self.schedule(steps),
            self.beta1,
            self.beta2,
            weight_decay=self.weight_decay,
            mask=kernels,
        )
        stages = [optax.clip_by_global_norm(self.clip_norm), adamw]
        if self.head_factor != 1:
            stages.append(optax.masked(optax.scale(self.head_factor), _heads))
        return optax.chain(*stages)


def _heads(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[0].key in {*HEADS} - {"ctc"}, params)
