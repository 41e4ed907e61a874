"""The objective of a language model, which hears no audio."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jaxtyping import Int, Key

from zoo.components import component
from zoo.data.batch import Batch
from zoo.models.objectives import Objective, dropout_rngs
from zoo.models.outcome import Outcome
from zoo.models.speech_model import Variables
from zoo.nn import LanguageModel
from zoo.padding import valid_frames


@component
@dataclass(frozen=True)
class NextToken(Objective):
    """The negative log probability of each token of a sentence, and of its end."""

    def prepare(self, model: LanguageModel, vocabulary: int) -> LanguageModel:
        return model.clone(vocabulary=vocabulary + 1)

    def __call__(
        self,
        model: LanguageModel,
        variables: Variables,
        batch: Batch,
        key: Key[Array, ""] | None,
        step: Int[Array, ""],
    ) -> Outcome:
        (first, last), counts = model.marks, batch.label_lengths
        tokens = jnp.where(valid_frames(counts, batch.labels.shape[1]), batch.labels, last)
        tokens = jnp.pad(tokens, ((0, 0), (1, 0)), constant_values=first)  # The end has its room.
        scores = model.bind(variables, rngs=dropout_rngs(key)).score(
            tokens, counts + 2, jnp.ones_like(counts)
        )
        symbols = jnp.sum(counts + 1, where=batch.real, dtype=jnp.float32)
        return Outcome({"next_token": (-jnp.sum(scores, where=batch.real), symbols)}, {}, {})
