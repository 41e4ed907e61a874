"""HMMs as heads. They differ in how they score a frame for each of their P states.

Training sets their sizes. Tables of whole numbers are stored as floats, like every weight.
"""

from typing import Annotated, Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.classical.graphs import STATES
from zoo.classical.mixtures import Mixtures, log_densities
from zoo.components import Range, Size, component
from zoo.losses import cross_entropy
from zoo.models import Head, Targets, Variables
from zoo.nn import Linear
from zoo.padding import zero_padding

PRIOR_FRAMES = 100
"""A speaker's mean is drawn to the corpus's, as if this many frames of that had been heard too."""


class ClassicalHead(Head):
    subframes: Size = 1
    """How many frames of its own it makes of each of the encoder's."""

    @nn.nowrap
    def table(self, name: str, shape: tuple[int, ...]) -> Array:
        """A weight that no gradient changes."""
        return self.variable("statistics", name, jnp.zeros, shape).value

    def observe(self, states: Float[Array, "B T D"]) -> Float[Array, "B T2 F"]:
        """What it models, frame by frame."""
        return states.astype(jnp.float32)

    def loss(
        self, states: Float[Array, "B T D"], lengths: Int[Array, " B"], targets: Targets
    ) -> Float[Array, " B"]:
        """One that is fitted without gradients has none. This only makes its weights."""
        assert self.is_initializing()
        return self.observe(states)[:, 0, 0]


class Hmm(ClassicalHead):
    phones: Size = 1
    states: Size = STATES
    silence: Annotated[float, Range("above 0 and below 1", lambda x: 0 < x < 1)] = 0.3
    """The probability of a silence between two words."""
    usual_beam: ClassVar[int | None] = 16

    def setup(self) -> None:
        self.tying = self.table("tying", (self.phones,) * 3 + (STATES,))
        self.loops = self.table("loops", (self.states,))

    @property
    def by_speaker(self) -> bool:
        return False

    def scores(self, observed: Float[Array, "B T F"]) -> Float[Array, "B T P"]:
        """Each frame's log likelihood in each state, but for a constant of the frame."""
        raise NotImplementedError


@component
class GmmHmm(Hmm):
    mixtures: Size = 8
    """The most Gaussians of a state."""
    normalization: Literal["speaker", "none"] = "speaker"
    """Subtracts the mean of the speaker's frames, or of the clip's if no speaker is named."""
    features: Size = 39

    def setup(self) -> None:
        super().setup()
        shapes = [(self.states, self.mixtures, self.features)[:axes] for axes in (2, 3, 3)]
        named = zip(Mixtures._fields, shapes, strict=True)
        self.gaussians = [self.param(name, nn.initializers.ones, shape) for name, shape in named]

    @property
    def by_speaker(self) -> bool:
        return self.normalization == "speaker"

    def scores(self, observed: Float[Array, "B T F"]) -> Float[Array, "B T P"]:
        coefficients = Mixtures(*self.gaussians).coefficients()
        return jax.lax.map(lambda row: log_densities(coefficients, row), observed)


def _log_posteriors(
    output: Any, states: Float[Array, "B T D"], count: int
) -> Float[Array, "B T2 P"]:
    return jax.nn.log_softmax(output(states).reshape(len(states), -1, count))


@component
class DnnHmm(Hmm):
    """The encoder's posteriors, divided by the states' priors (Bourlard and Morgan, 1994)."""

    def setup(self) -> None:
        super().setup()
        self.output = Linear(self.subframes * self.states, float32_output=True)
        self.priors = self.table("priors", (self.states,))

    def observe(self, states: Float[Array, "B T D"]) -> Float[Array, "B T2 P"]:
        return _log_posteriors(self.output, states, self.states)

    def scores(self, observed: Float[Array, "B T P"]) -> Float[Array, "B T P"]:
        return observed - jnp.log(self.priors)

    def loss(
        self, states: Float[Array, "B T D"], lengths: Int[Array, " B"], targets: Targets
    ) -> Float[Array, " B"]:
        """Its labels are the state of each frame."""
        posteriors = self.observe(states)
        frames = min(posteriors.shape[1], targets.labels.shape[1])
        counts = jnp.minimum(targets.lengths, lengths * self.subframes)
        return cross_entropy(posteriors[:, :frames], targets.labels[:, :frames], counts)


@component
class TandemHmm(GmmHmm):
    """Models the principal components of a DNN-HMM's log posteriors (Hermansky et al., 2000)."""

    outputs: Size = STATES
    """The states of that DNN-HMM."""

    def setup(self) -> None:
        super().setup()
        self.output = Linear(self.subframes * self.outputs, float32_output=True)
        self.centre = self.table("centre", (self.outputs,))
        self.basis = self.table("basis", (self.outputs, self.features))

    def observe(self, states: Float[Array, "B T D"]) -> Float[Array, "B T2 F"]:
        centred = _log_posteriors(self.output, states, self.outputs) - self.centre
        return jnp.dot(centred, self.basis, precision="highest")


def tables_of(variables: Variables) -> tuple[Int[np.ndarray, "N N N 3"], Float[np.ndarray, " P"]]:
    """An HMM's state for each context, and each state's probability of staying, on the host."""
    tables = variables["statistics"]["head"]
    return np.rint(tables["tying"]).astype(np.int32), np.asarray(tables["loops"])


def speaker_mean(total: Any, frames: Any) -> Any:
    """Of features whose mean over the corpus is 0."""
    return total / (frames + PRIOR_FRAMES)


def own_means(observed: Float[Array, "B T F"], frames: Int[Array, " B"]) -> Float[Array, "B F"]:
    return speaker_mean(zero_padding(observed, frames).sum(1), frames[:, None])
