"""What training minimises. The trainer knows a model only through its objective."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Key

from zoo.audio.augmentation import SpecAugment
from zoo.components import component
from zoo.data.batch import Batch
from zoo.errors import ZooError
from zoo.losses import cross_entropy, ctc_loss
from zoo.models.speech_model import SpeechModel, Variables


class Outcome(NamedTuple):
    losses: dict[str, tuple[Float[Array, ""], Float[Array, ""]]]
    """Each loss summed over the batch, with the count that it is to be divided by."""
    counters: dict[str, Int[Array, ""]]
    """Events to add up over the run."""
    state: Variables
    """New values for collections other than "params"."""


class Objective:
    counters: ClassVar[tuple[str, ...]] = ()
    """The names in its outcomes' `counters`."""

    def prepare(self, model: SpeechModel, vocabulary: int) -> SpeechModel:
        """The model with its heads sized for the tokenizer. Refuses one that it cannot train."""
        raise NotImplementedError

    def __call__(
        self,
        model: SpeechModel,
        variables: Variables,
        batch: Batch,
        key: Key[Array, ""],
        step: Int[Array, ""],
    ) -> Outcome:
        raise NotImplementedError


@component
@dataclass(frozen=True)
class Supervised(Objective):
    """The loss of the labels, per token: CTC, or a decoder's cross-entropy."""

    spec_augment: SpecAugment | None = None
    counters = ("unaligned_clips",)

    def prepare(self, model: SpeechModel, vocabulary: int) -> SpeechModel:
        if model.ctc is None or model.decoder is not None or model.transducer is not None:
            raise ZooError("Training needs SpeechModel.ctc = @CtcHead(), and no other head.")
        return model.clone(ctc=model.ctc.clone(vocabulary=vocabulary))

    def __call__(
        self,
        model: SpeechModel,
        variables: Variables,
        batch: Batch,
        key: Key[Array, ""],
        step: Int[Array, ""],
    ) -> Outcome:
        bound: Any = model.bind(variables, rngs={"dropout": key})

        def augment(frames: Float[Array, "B T F"], lengths: Int[Array, " B"]) -> Array:
            if self.spec_augment is None:
                return frames
            return self.spec_augment(frames, lengths, jax.random.wrap_key_data(batch.keys))

        states, lengths = bound.hear(batch.samples, batch.lengths, augment)
        if model.decoder is not None:  # Its labels run from the start token to the end token.
            logits = bound.decoder(batch.labels[:, :-1], states, model.padding(lengths))
            counts = jnp.maximum(batch.label_lengths - 1, 0)
            loss = cross_entropy(logits, batch.labels[:, 1:], counts).sum(), counts.sum(dtype=float)
            return Outcome({"decoder": loss}, {"unaligned_clips": jnp.int32(0)}, {})
        losses = ctc_loss(
            bound.ctc(states), lengths, batch.labels, batch.label_lengths, bound.ctc.blank
        )
        unaligned = batch.real & jnp.isposinf(losses)
        counted = batch.real & ~unaligned
        tokens = jnp.sum(jnp.maximum(batch.label_lengths, 1), where=counted, dtype=jnp.float32)
        total = jnp.where(counted, losses, 0).sum()
        return Outcome({"ctc": (total, tokens)}, {"unaligned_clips": unaligned.sum()}, {})
