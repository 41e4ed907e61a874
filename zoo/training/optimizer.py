"""The optimiser and its schedule."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax

from zoo.components import Count, Fraction, Positive, component
from zoo.errors import ZooError
from zoo.models.speech_model import HEADS


@component
@dataclass(frozen=True)
class AdamW:
    """A linear warm-up, then a decay. Only matrices and convolution kernels decay."""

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
    decay: Literal["cosine", "linear", "exponential", "inverse_sqrt", "constant"] = "cosine"
    hold_steps: Count = 0
    """At the full rate, between the warm-up and the decay."""
    ema: Fraction = 0.0
    """Above 0, the decay of a moving average of the weights, which is then scored and exported."""

    def __post_init__(self) -> None:
        if self.decay == "exponential" and not self.final_fraction:
            raise ZooError("An exponential decay needs an AdamW.final_fraction above 0.")

    def schedule(self, steps: int) -> optax.Schedule:
        peak, end, start = (
            self.learning_rate,
            self.final_fraction,
            self.warmup_steps + self.hold_steps,
        )
        rest = max(steps - start, 1)
        decays: dict[str, Callable[[], optax.Schedule]] = {
            "cosine": lambda: optax.cosine_decay_schedule(peak, rest, end),
            "linear": lambda: optax.linear_schedule(peak, peak * end, rest),
            "exponential": lambda: optax.exponential_decay(peak, rest, end, end_value=peak * end),
            "inverse_sqrt": lambda: lambda step: peak / jnp.sqrt(1 + step / max(start, 1)),
            "constant": lambda: optax.constant_schedule(peak),
        }
        warmup = optax.linear_schedule(peak / (self.warmup_steps + 1), peak, self.warmup_steps)
        return optax.join_schedules([warmup, decays[self.decay]()], [start])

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
