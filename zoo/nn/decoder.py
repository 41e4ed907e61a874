"""The Transformer decoder: whole sequences for training, and one token at a time for search."""

from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Count, Fraction, Size, component
from zoo.nn.attention import KeysValues
from zoo.nn.kernels import Kernel
from zoo.nn.layers import Activation, Dropout, layer_norm, precision_of, scan_layers
from zoo.nn.masks import Mask
from zoo.nn.positions import AbsolutePositions
from zoo.nn.transformer import Norm, transformer_layer


class DecoderContext(NamedTuple):
    """What stays fixed during a search. It has a row per utterance, however wide the beam."""

    weights: list[Any]
    """Each layer's own: slicing them from the stack at every step would copy them."""
    memories: list[KeysValues]
    mask: Mask


class DecoderState(NamedTuple):
    """A row per hypothesis."""

    caches: list[KeysValues]
    position: Int[Array, " B"]


@component
class TransformerDecoder(nn.Module):
    """Its output layer shares the token embedding."""

    vocabulary: Count = 0
    width: Size = 256
    layers: Size = 6
    heads: Size = 4
    hidden: Size = 1024
    activation: Activation = "gelu"
    norm: Norm = "pre"
    positions: Literal["sinusoidal", "learned", "rotary", "none"] = "learned"
    max_positions: Size = 448
    dropout: Fraction = 0.1
    kernel: Kernel = "auto"

    def setup(self) -> None:
        shape = (self.vocabulary, self.width)
        self.embedding = self.param("embedding", nn.initializers.normal(self.width**-0.5), shape)

    @nn.compact
    def __call__(
        self,
        tokens: Int[Array, "B U"],
        states: Float[Array, "B S D"],
        lengths: Int[Array, " B"] | None,
    ) -> Float[Array, "B U V"]:
        """The logits of the token after each of `tokens`, given the encoder's states."""

        def run(layer: Any, x: Array) -> Array:
            return layer(x, Mask(causal=True), memory=(layer.remember(states), Mask(lengths)))[0]

        x = self._embed(tokens, jnp.arange(tokens.shape[1])[None], states.dtype)
        x = Dropout(self.dropout)(x)
        return self._logits(
            scan_layers(transformer_layer(self, name="layers"), self.layers, x, run)
        )

    def prepare(
        self, states: Float[Array, "B S D"], lengths: Int[Array, " B"] | None
    ) -> DecoderContext:
        leaves, tree = jax.tree.flatten(self.variables["params"]["layers"])
        weights = [{"params": jax.tree.unflatten(tree, one)} for one in zip(*leaves, strict=True)]
        layer = transformer_layer(self, parent=None)
        remember = jax.jit(lambda weights: layer.apply(weights, states, method="remember"))
        return DecoderContext(weights, [remember(one) for one in weights], Mask(lengths))

    @nn.nowrap
    def initial_state(self, rows: int, capacity: int, dtype: Any) -> DecoderState:
        """Empty caches with room for `capacity` tokens."""
        empty = jnp.zeros((rows, self.heads, capacity, self.width // self.heads), dtype)
        return DecoderState([KeysValues(empty, empty)] * self.layers, jnp.zeros(rows, jnp.int32))

    @nn.compact
    def step(
        self, context: DecoderContext, state: DecoderState, tokens: Int[Array, "B U"]
    ) -> tuple[Float[Array, "B V"], DecoderState]:
        """Appends `tokens` to each row, and returns the logits of the next one."""
        mask = Mask(start=state.position, causal=True)
        x = self._embed(tokens, mask.query_positions(tokens.shape[1]), state.caches[0].keys.dtype)
        run = jax.jit(transformer_layer(self, parent=None).apply)  # Traced once for all layers.
        caches = []
        for weights, cache, memory in zip(
            context.weights, state.caches, context.memories, strict=True
        ):
            x, cache = run(weights, x, mask, cache, (memory, context.mask))
            caches.append(cache)
        return self._logits(x[:, -1]), DecoderState(caches, state.position + tokens.shape[1])

    def _embed(
        self, tokens: Int[Array, "B U"], positions: Int[Array, "#B U"], dtype: Any
    ) -> Float[Array, "B U D"]:
        x = jnp.take(self.embedding, tokens, axis=0).astype(dtype)
        if self.positions == "sinusoidal":  # Bring the embedding up to the sinusoids' scale.
            x *= self.width**0.5
        return AbsolutePositions(self.positions, self.max_positions, name="positions")(x, positions)

    def _logits(self, x: Float[Array, "... D"]) -> Float[Array, "... V"]:
        if self.norm == "pre":
            x = layer_norm(x, "final_norm")
        return jnp.einsum(
            "...d,vd->...v",
            x,
            self.embedding.astype(x.dtype),
            precision=precision_of(x),
            preferred_element_type=jnp.float32,
        )
