"""What a search returns."""

from typing import NamedTuple

from jax import Array
from jaxtyping import Float, Int

from zoo.search.guides import Verdict


class Hypotheses(NamedTuple):
    tokens: Int[Array, "B U"]
    lengths: Int[Array, " B"]
    """How many tokens each row has, without the end token."""
    scores: Float[Array, " B"]
    """The log probability of each row's path."""
    token_scores: Float[Array, "B U"]
    """The log probability of each token."""
    frames: Int[Array, "B U 2"] | None = None
    """Each token's first frame and the frame after its last, if the search moves through time."""
    verdict: Verdict | None = None
    """A guide's. A beam ranks its rows by the sum of this score and their own."""
