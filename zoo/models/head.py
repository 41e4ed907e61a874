"""A head that brings its own loss and its own search."""

from typing import ClassVar, NamedTuple

import flax.linen as nn
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Count
from zoo.search import Hypotheses, Walker


class Targets(NamedTuple):
    labels: Int[Array, "B U"]
    lengths: Int[Array, " B"]
    frames: Int[Array, "B U 2"] | None = None
    """Where each label starts and ends on the best path of the model's CTC head, if it has one."""


class Head(nn.Module):
    vocabulary: Count = 0
    """The number of tokens. Training sets it from the tokenizer."""
    usual_beam: ClassVar[int | None] = None
    """Of a head whose search always has a beam, and needs no walker."""

    @nn.nowrap
    def sized(self, vocabulary: int) -> "Head":
        return self.clone(vocabulary=vocabulary)

    @property
    def has_walker(self) -> bool:
        return type(self).walker is not Head.walker

    @property
    def block_frames(self) -> int | None:
        """If its walker reads one block of frames at a time, and so can stream: their size."""
        return None

    def loss(
        self, states: Float[Array, "B T D"], lengths: Int[Array, " B"], targets: Targets
    ) -> Float[Array, " B"]:
        """Each row's loss, or infinity if its labels cannot fit. It has to use every weight."""
        raise NotImplementedError

    def search(self, states: Float[Array, "B T D"], lengths: Int[Array, " B"]) -> Hypotheses:
        """Each row's tokens, with their frames."""
        raise NotImplementedError

    def walker(
        self, states: Float[Array, "B T D"], lengths: Int[Array, " B"]
    ) -> tuple[Walker, Int[Array, " B"], int]:
        """For a beam, and so for LMs and hotwords: a walker, each row's steps, and their limit."""
        raise NotImplementedError
