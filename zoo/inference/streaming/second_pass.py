"""The attention decoder's scores for a stream's beam, once an utterance has ended."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Float

from zoo.inference.streaming.utterances import Label
from zoo.models import SpeechModel, Variables
from zoo.models.following import rescore
from zoo.runtime import Tensor, round_up
from zoo.search.guides import VARIANT

LEAD_SECONDS = 0.6
"""What it hears before the first token."""
TOKENS_AT_LEAST = 64
_rescore = jax.jit(rescore, static_argnums=0)


@dataclass(frozen=True)
class SecondPass:
    model: SpeechModel
    variables: Variables
    weight: float
    rows: int
    frames: int
    """The most texts and frames, which every call is filled out to."""

    def __post_init__(self) -> None:  # No endpoint has to wait for it to compile.
        self.mixed(np.zeros(1), [np.zeros((1, self.model.encoder.width))], [(Label(0, 0, 1, 0),)])

    def mixed(
        self,
        scores: Float[Tensor, " K"],
        chunks: Sequence[Float[np.ndarray, "T D"]],
        texts: Sequence[tuple[Label, ...]],
    ) -> Float[Tensor, " K"]:
        """The first pass's scores, with the decoder's share."""
        lead = round(LEAD_SECONDS / self.model.frame_seconds)
        states = np.concatenate(chunks)[max(min(x[0].start for x in texts if x) - lead, 0) :]
        padded = np.zeros((self.frames, states.shape[1]), self.model.compute_dtype)
        padded[: len(states)] = states
        counts = np.pad(np.array([*map(len, texts)], np.int32), (0, self.rows - len(texts)))
        tokens = np.zeros((self.rows, round_up(counts.max(), TOKENS_AT_LEAST)), np.int32)
        for row, text in enumerate(texts):
            tokens[row, : len(text)] = [label.token % VARIANT for label in text]
        own = _rescore(self.model, self.variables, padded, np.int32(len(states)), tokens, counts)
        return (1 - self.weight) * scores + self.weight * np.asarray(own)[: len(texts)]
