"""What an objective makes of a batch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jax import Array
from jaxtyping import Float, Int

Ratio = tuple[Float[Array, ""], Float[Array, ""]]
"""A sum over the batch, and the count that it is to be divided by."""


class Outcome(NamedTuple):
    losses: dict[str, Ratio]
    """Accumulation needs the counts first, so any that depends on the weights costs it a pass."""
    counters: dict[str, Int[Array, ""]]
    """Events to add up over the run."""
    state: dict[str, Any]
    """New values for collections other than "params"."""
    weights: Mapping[str, Float[Array, ""] | float] = {}
    """Of each loss in the total. The default is 1."""
    rates: Mapping[str, Ratio] = {}
    """These are only logged."""
    codes: Mapping[str, Float[Array, "G V"]] = {}
    """How often each entry of some codebooks was chosen. Their use and perplexity are logged."""
