"""The objective of the heads that learn from audio alone."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Int, Key

from zoo.components import component
from zoo.data.batch import Batch
from zoo.errors import ZooError
from zoo.models.masked_prediction import Audio
from zoo.models.objectives import Objective, dropout_rngs
from zoo.models.outcome import Outcome
from zoo.models.speech_model import SpeechModel, Variables


@component
@dataclass(frozen=True)
class SelfSupervised(Objective):
    """The loss of `SpeechModel.pretraining`, per masked frame."""

    needs_text = False

    def prepare(self, model: SpeechModel, vocabulary: int) -> SpeechModel:
        if model.pretraining is None:
            raise ZooError(
                "SelfSupervised needs a head, such as SpeechModel.pretraining = @BestRq()."
            )
        if model.heads:
            raise ZooError(
                f"SelfSupervised trains no head that writes text. Set SpeechModel."
                f"{next(iter(model.heads))} = None, and fine-tune afterwards with --init."
            )
        return model

    def __call__(
        self,
        model: SpeechModel,
        variables: Variables,
        batch: Batch,
        key: Key[Array, ""] | None,
        step: Int[Array, ""],
    ) -> Outcome:
        bound: Any = model.bind(variables, rngs=dropout_rngs(key))
        lengths, keys = (
            jnp.where(batch.real, batch.lengths, 0),
            jax.random.wrap_key_data(batch.keys),
        )
        return bound.pretraining(bound, Audio(batch.samples, lengths, keys, step))
