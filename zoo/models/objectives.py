"""What training minimises. The trainer knows a model only through its objective."""

from typing import Any, ClassVar

from jax import Array
from jaxtyping import Int, Key

from zoo.data.batch import Batch
from zoo.models.outcome import Outcome
from zoo.models.speech_model import SpeechModel, Variables
from zoo.nn import LanguageModel

Model = SpeechModel | LanguageModel


class Objective:
    """Each trains one kind of model: a SpeechModel, or a LanguageModel."""

    counters: ClassVar[tuple[str, ...]] = ()
    """The names in its outcomes' `counters`."""
    needs_text: ClassVar[bool] = True
    """If not, checkpoints are ranked by their dev loss, which is taken with a `key` of None."""

    def prepare(self, model: Any, vocabulary: int) -> Any:
        """The model with its heads sized for the tokenizer. Refuses one that it cannot train."""
        raise NotImplementedError

    def __call__(
        self,
        model: Any,
        variables: Variables,
        batch: Batch,
        key: Key[Array, ""] | None,
        step: Int[Array, ""],
    ) -> Outcome:
        raise NotImplementedError


def dropout_rngs(key: Key[Array, ""] | None) -> dict[str, Array]:
    return {} if key is None else {"dropout": key}
