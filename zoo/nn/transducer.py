"""The head of a transducer (Graves, 2012): a predictor, and a joint of it with the encoder."""

from typing import Annotated, Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Count, Range, Size, component
from zoo.errors import ZooError
from zoo.nn.layers import Dropout, Linear
from zoo.nn.predictors import LstmPredictor, Predictor


@component
class TransducerHead(nn.Module):
    """Its logits are those of the tokens, the blank, and then each duration."""

    vocabulary: Count = 0
    width: Size = 640
    """The joint's."""
    predictor: Predictor = LstmPredictor()
    durations: tuple[int, ...] = ()
    """The frames that a TDT (Xu et al., 2023) may move on by. With none, it is an RNN-T."""
    max_symbols: Size = 10
    """The most tokens that a search takes from one frame."""
    band: Annotated[int, Range("at least 2", lambda band: band >= 2)] | None = None
    """Trains with the pruned loss, which keeps this many label positions at each frame."""
    one_per_frame: ClassVar[bool] = False

    def __post_init__(self) -> None:
        durations = self.durations
        if durations and (
            min(durations) < 0 or 1 not in durations or len({*durations}) < len(durations)
        ):
            raise ZooError("TransducerHead.durations must differ, be 0 or more, and include 1.")
        if sum(map(bool, (durations, self.band, self.one_per_frame))) > 1:
            raise ZooError("Durations (TDT), a band (pruned RNN-T) and RnaHead exclude each other.")
        super().__post_init__()

    @property
    def blank(self) -> int:
        return self.vocabulary

    def setup(self) -> None:
        symbols, spread = self.vocabulary + 1, nn.initializers.normal(1)
        self.embedding = self.param("embedding", spread, (symbols, self.predictor.width))
        self.drop = Dropout(self.predictor.dropout)
        self.projection, self.prediction = Linear(self.width), Linear(self.width)
        self.output = Linear(symbols + len(self.durations), float32_output=True)
        if self.band:
            self.acoustic, self.linguistic = (Linear(symbols, float32_output=True) for _ in "al")

    def __call__(
        self, states: Float[Array, "B T D"], tokens: Int[Array, "B U"]
    ) -> Float[Array, "B T U+1 V"]:
        """The logits at every frame, after each prefix of `tokens`. Training never makes them."""
        frames, predicted = self.inputs(states, tokens)
        if self.band and self.is_initializing():
            self.cheap_logits(frames, predicted)
        return self.joint(frames[:, :, None], predicted[:, None])

    def inputs(
        self, states: Float[Array, "B T D"], tokens: Int[Array, "B U"]
    ) -> tuple[Float[Array, "B T J"], Float[Array, "B U+1 J"]]:
        """What the joint adds: a term for each frame, and one for each prefix of `tokens`."""
        tokens = jnp.pad(tokens, ((0, 0), (1, 0)), constant_values=self.blank)
        predicted = self.predictor(self.drop(self._embed(tokens, states.dtype)))
        return self.projection(states), self.prediction(self.drop(predicted))

    def predict(
        self, state: Any, tokens: Int[Array, " B"], dtype: Any
    ) -> tuple[Any, Float[Array, "B J"]]:
        """Reads one token a row. The first is the blank, with a state of None."""
        state = self.predictor.start(len(tokens), dtype) if state is None else state
        state, predicted = self.predictor.step(state, self._embed(tokens, dtype))
        return state, self.prediction(predicted)

    def joint(
        self, frames: Float[Array, "*#B J"], predicted: Float[Array, "*#B J"]
    ) -> Float[Array, "*B V"]:
        return self.output(jax.nn.relu(frames + predicted))

    def cheap_logits(
        self, frames: Float[Array, "B T J"], predicted: Float[Array, "B U+1 J"]
    ) -> tuple[Float[Array, "B T V"], Float[Array, "B U+1 V"]]:
        """The two terms of the joint that finds the band."""
        return self.acoustic(frames), self.linguistic(predicted)

    def _embed(self, tokens: Int[Array, "..."], dtype: Any) -> Float[Array, "... W"]:
        return jnp.take(self.embedding, tokens, axis=0, mode="clip").astype(dtype)


@component
class RnaHead(TransducerHead):
    """The recurrent neural aligner (Sak et al., 2017): exactly one label or blank a frame.

    Its predictor reads labels and not blanks, so that the sum over alignments is exact.
    """

    max_symbols: Literal[1] = 1
    one_per_frame: ClassVar[bool] = True
