"""Language models that read one symbol after another."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Key

from zoo.components import Count, Size, component
from zoo.errors import ZooError
from zoo.nn.layers import Dropout, Dtype, Linear, resolved_dtype
from zoo.nn.predictors import LstmPredictor, Predictor
from zoo.padding import each_row, valid_frames


class LanguageModel(nn.Module):
    vocabulary: Count = 0
    """The tokenizer's size and one more, which starts and ends a text. Training sets it."""
    dtype: Dtype = "auto"
    """Of matrix products. "auto" is float32 on a CPU and bfloat16 on accelerators."""

    @property
    def can_step(self) -> bool:
        """Whether it has `start` and `step`, and so can take part in a search."""
        return False

    @property
    def most_tokens(self) -> int | None:
        """The longest sequence that it can read, if there is a limit."""
        return None

    @property
    def marks(self) -> tuple[int, int]:
        """The symbols before and after a text."""
        return self.vocabulary - 1, self.vocabulary - 1

    def __call__(self, tokens: Int[Array, "B U"]) -> Float[Array, "B U V"]:
        """The logits of the symbol after each of `tokens`."""
        return self.read(tokens)[0]

    def read(
        self, tokens: Int[Array, "B U"]
    ) -> tuple[Float[Array, "B U V"], Float[Array, "B U W"]]:
        """Those logits, and the hidden states that they come from."""
        raise NotImplementedError

    def start(self, rows: int, capacity: int) -> Any:
        """The state before any symbol: a pytree with a row for each hypothesis."""
        raise NotImplementedError

    def step(
        self, state: Any, tokens: Int[Array, " B"]
    ) -> tuple[Float[Array, "B V"], Float[Array, "B W"], Any]:
        """What `read` gives for one more symbol a row, and the new state."""
        raise NotImplementedError

    def score(
        self, tokens: Int[Array, "B U"], lengths: Int[Array, " B"], given: Int[Array, " B"]
    ) -> Float[Array, " B"]:
        """The log probability of each row's symbols after its first `given`."""
        return total_log_probability(self(tokens[:, :-1]), tokens, lengths, given)

    @nn.nowrap
    def without_dropout(self) -> "LanguageModel":
        return self

    @nn.nowrap
    def initialize(self, key: Key[Array, ""]) -> dict[str, Any]:
        inputs = jnp.zeros((1, 2), int), jnp.full(1, 2), jnp.ones(1, int)
        return dict(self.init({"params": key}, *inputs, method="score"))

    @nn.nowrap
    def shapes(self) -> dict[str, Any]:
        """The shape and dtype of every weight, without making any."""
        return jax.eval_shape(lambda: self.initialize(jax.random.key(0)))

    @nn.nowrap
    def look_up(
        self, table: Float[Array, "V W"], tokens: Int[Array, "..."]
    ) -> Float[Array, "... W"]:
        return jnp.take(table, tokens, axis=0, mode="clip").astype(resolved_dtype(self.dtype))


def total_log_probability(
    logits: Float[Array, "B U-1 V"],
    tokens: Int[Array, "B U"],
    lengths: Int[Array, " B"],
    given: Int[Array, " B"],
) -> Float[Array, " B"]:
    chosen = jnp.sum(logits, -1, where=tokens[:, 1:, None] == jnp.arange(logits.shape[-1]))
    counted = valid_frames(lengths, tokens.shape[1]) & ~valid_frames(given, tokens.shape[1])
    return jnp.sum(chosen - jax.nn.logsumexp(logits, -1), 1, where=counted[:, 1:])


@component
class ContinuousLm(LanguageModel):
    """A bigram table of low rank: each logit is a history's vector times a next symbol's.

    So symbols with like vectors lend each other the pairs that only one was seen in.
    """

    width: Size = 64

    @property
    def can_step(self) -> bool:
        return True

    def setup(self) -> None:
        shape = self.vocabulary, self.width
        self.embedding = self.param("embedding", nn.initializers.normal(0.3), shape)
        self.output = Linear(self.vocabulary, use_bias=False, float32_output=True)

    def read(
        self, tokens: Int[Array, "..."]
    ) -> tuple[Float[Array, "... V"], Float[Array, "... W"]]:
        history = self.look_up(self.embedding, tokens)
        return self.output(history), history

    def start(self, rows: int, capacity: int) -> tuple[()]:
        return ()

    def step(
        self, state: tuple[()], tokens: Int[Array, " B"]
    ) -> tuple[Float[Array, "B V"], Float[Array, "B W"], tuple[()]]:
        return *self.read(tokens), state


@component
class PredictorLm(LanguageModel):
    """A transducer's predictor with an output layer: a feed-forward, LSTM or Transformer LM.

    Every predictor has a state of fixed size, so no text is too long.
    """

    predictor: Predictor = LstmPredictor()
    backward: bool = False
    """Adds a second predictor that reads from the end, with the same embedding and output layer,
    as in ELMo (Peters et al., 2018). A text's score is then the mean of the two."""

    @property
    def can_step(self) -> bool:
        return not self.backward

    def setup(self) -> None:
        shape = self.vocabulary, self.predictor.width
        self.embedding = self.param("embedding", nn.initializers.normal(1), shape)
        self.output = Linear(self.vocabulary, float32_output=True)
        self.drop = Dropout(self.predictor.dropout)
        if self.backward:
            self.backward_predictor = self.predictor.clone(name=None)

    def read(
        self, tokens: Int[Array, "B U"], backward: bool = False
    ) -> tuple[Float[Array, "B U V"], Float[Array, "B U W"]]:
        predictor = self.backward_predictor if backward else self.predictor
        hidden = predictor(self.drop(self.look_up(self.embedding, tokens)))
        return self.output(self.drop(hidden)), hidden

    def start(self, rows: int, capacity: int) -> Any:
        if self.backward:
            raise ZooError("A language model that also reads backward only scores whole texts.")
        return self.predictor.start(rows, resolved_dtype(self.dtype))

    def step(
        self, state: Any, tokens: Int[Array, " B"]
    ) -> tuple[Float[Array, "B V"], Float[Array, "B W"], Any]:
        state, hidden = self.predictor.step(state, self.look_up(self.embedding, tokens))
        return self.output(hidden), hidden, state

    def score(
        self, tokens: Int[Array, "B U"], lengths: Int[Array, " B"], given: Int[Array, " B"]
    ) -> Float[Array, " B"]:
        forward = super().score(tokens, lengths, given)
        if not self.backward:
            return forward
        turned = each_row(
            tokens, jnp.maximum(lengths[:, None] - 1 - jnp.arange(tokens.shape[1]), 0)
        )
        logits = self.read(turned[:, :-1], backward=True)[0]
        return (forward + total_log_probability(logits, turned, lengths, given)) / 2

    @nn.nowrap
    def without_dropout(self) -> "PredictorLm":
        return self.clone(predictor=self.predictor.clone(dropout=0.0))
