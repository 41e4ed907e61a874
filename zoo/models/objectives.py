"""What training minimises. The trainer knows a model only through its objective."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from jax import Array
from jaxtyping import Float, Int, Key

from zoo.data.batch import Batch
from zoo.models.speech_model import SpeechModel, Variables


class Outcome(NamedTuple):
    losses: dict[str, tuple[Float[Array, ""], Float[Array, ""]]]
    """Each loss summed over the batch, with the count that it is to be divided by."""
    counters: dict[str, Int[Array, ""]]
    """Events to add up over the run."""
    state: Variables
    """New values for collections other than "params"."""
    weights: Mapping[str, Float[Array, ""] | float] = {}
    """Of each loss in the total. The default is 1."""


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
