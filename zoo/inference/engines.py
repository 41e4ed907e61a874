"""An engine holds the compiled programs that take a batch of audio to timed tokens."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Float, Int

from zoo.inference.options import Options
from zoo.inference.traces import kept
from zoo.inference.transcript import Hypothesis, Phone
from zoo.models import Variables
from zoo.runtime import ROWS


class Recognized(NamedTuple):
    """What a model made of one piece."""

    tokens: list[int]
    frames: Int[np.ndarray, "U 2"]
    """Where each token starts and ends, in the encoder's frames."""
    scores: Float[np.ndarray, " U"]
    language: str | None
    language_probabilities: Mapping[str, float] = {}
    no_speech_probability: float | None = None
    looping: bool = False
    """The text repeats itself, or never ended."""
    n_best: Sequence[Hypothesis] = ()
    phones: Sequence[Sequence[Phone]] | None = None
    """Of each token, in seconds. An engine that has them knows its times exactly."""

    def cut(self, count: int) -> "Recognized":
        return self._replace(
            tokens=self.tokens[:count], frames=self.frames[:count], scores=self.scores[:count]
        )

    def silenced(self) -> "Recognized":
        return self.cut(0)._replace(looping=False, n_best=(), phones=None)


class Engine(Protocol):
    """All that the Recognizer asks of a model."""

    def padded_length(self, samples: int) -> int:
        """The bucket for a piece. There are few, so that compilations are bounded."""

    def usual_rows(self, samples: int) -> int:
        """How many pieces of a bucket a device takes at once, unless the caller says."""

    def listen(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
    ) -> Any:
        """The encoder's work, which any number of searches may share."""

    def recognize(
        self,
        variables: Variables,
        heard: Any,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        """One result for each of `options`, which differ in language and hotwords alone.

        Further rows have length 0, and only fill the batch.
        """


@functools.lru_cache(64)
def compiled(program: Callable[..., Any], mesh: Mesh, *settings: Any) -> Callable[..., Any]:
    """`program(*settings, shared, *batch)`, with each device running its own rows alone."""

    def run(shared: Any, *batch: Any) -> Any:
        return jax.shard_map(
            functools.partial(program, *settings),
            mesh=mesh,
            in_specs=(PartitionSpec(), *[ROWS] * len(batch)),
            out_specs=ROWS,
            check_vma=False,
        )(shared, *batch)

    return kept(run, program, *settings)
