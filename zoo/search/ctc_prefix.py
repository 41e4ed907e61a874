"""CTC's prefix scores, which keep an attention decoder to the audio (Watanabe et al., 2017)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from zoo.padding import valid_frames

NEVER, LEAST = -1e30, 1e-35


class Prefix(NamedTuple):
    """The log probability that the first t frames spell it, ending in a label or a blank."""

    labelled: Float[Array, "BK T+1"]
    blanked: Float[Array, "BK T+1"]
    last: Int[Array, " BK"]
    scores: Float[Array, "BK V"]
    """That the text starts with it and then each token. In the last place, that it is the text."""


@struct.dataclass
class CtcPrefixScorer:
    """The last symbol is CTC's blank, and the decoder's start and end."""

    log_probabilities: Float[Array, "B T V"]
    """Frames of padding are certain blanks."""
    weight: float = struct.field(pytree_node=False)

    @classmethod
    def create(
        cls, logits: Float[Array, "B T V"], lengths: Int[Array, " B"], weight: float = 1.0
    ) -> "CtcPrefixScorer":
        _, frames, symbols = logits.shape
        blank = jnp.where(jnp.arange(symbols) == symbols - 1, 0, NEVER)
        valid = valid_frames(lengths, frames)[..., None]
        return cls(jnp.where(valid, jax.nn.log_softmax(logits), blank), weight)

    def start(self, rows: int, capacity: int) -> Prefix:
        utterances, _, symbols = self.log_probabilities.shape
        silent = jnp.pad(self.log_probabilities[..., -1].cumsum(1), ((0, 0), (1, 0)))
        silent = silent.repeat(rows // utterances, axis=0)
        never, last = jnp.full_like(silent, NEVER), jnp.full(rows, symbols - 1, int)
        return Prefix(never, silent, last, jnp.zeros((rows, symbols)))

    def step(
        self, prefix: Prefix, tokens: Int[Array, " BK"]
    ) -> tuple[Float[Array, "BK V"], Prefix]:
        utterances, frames, symbols = self.log_probabilities.shape
        rows = jnp.arange(len(tokens))
        owners, symbol = rows // (len(tokens) // utterances), jnp.arange(symbols)
        own, blank = (
            self.log_probabilities[owners, :, tokens],
            self.log_probabilities[owners, :, -1],
        )

        # The same label can only follow itself across a blank.
        either = jnp.logaddexp(prefix.labelled, prefix.blanked)
        ready = jnp.where((tokens == prefix.last)[:, None], prefix.blanked, either)
        labelled = _accumulate(ready, own)
        is_start = (tokens == symbols - 1)[:, None]
        blanked = jnp.where(is_start, prefix.blanked, _accumulate(labelled, blank))
        labelled = jnp.where(is_start, prefix.labelled, labelled)

        either = jnp.logaddexp(labelled, blanked)
        level = either[:, :-1].max(1, keepdims=True)
        shares = jnp.exp(either[:, :-1] - level).reshape(utterances, -1, frames)
        summed = jnp.matmul(shares, jnp.exp(self.log_probabilities), precision="highest")
        scores = level + jnp.log(summed.reshape(len(tokens), -1) + LEAST)
        again = jax.nn.logsumexp(blanked[:, :-1] + own, 1, keepdims=True)
        scores = jnp.where(symbol == tokens[:, None], again, scores)
        scores = jnp.where(symbol == symbols - 1, either[:, -1:], scores)
        gains = jnp.minimum(scores - prefix.scores[rows, tokens][:, None], 0)
        return self.weight * gains, Prefix(labelled, blanked, tokens, scores)


def _accumulate(
    entering: Float[Array, "B T+1"], scores: Float[Array, "B T"]
) -> Float[Array, "B T+1"]:
    """Solves `x[t + 1] = (x[t] + entering[t]) * scores[t]` from `x[0] = 0`, in logarithms."""

    def combine(early: tuple[Array, Array], late: tuple[Array, Array]) -> tuple[Array, Array]:
        return early[0] + late[0], jnp.logaddexp(early[1] + late[0], late[1])

    _, solved = jax.lax.associative_scan(combine, (scores, entering[:, :-1] + scores), axis=1)
    return jnp.pad(jnp.maximum(solved, NEVER), ((0, 0), (1, 0)), constant_values=NEVER)
