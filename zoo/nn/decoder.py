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
    queries: Float[Array, "B U A E"]
    """What the alignment heads have asked of the encoder's states."""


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
    alignment_heads: tuple[tuple[int, int], ...] = ()
    """The layer and number of each cross-attention head that follows the speech in time."""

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

    def remember(self, states: Float[Array, "B S D"]) -> list[KeysValues]:
        """The keys and values that each layer's cross-attention reads."""
        layer = transformer_layer(self, parent=None)
        remember = jax.jit(lambda weights: layer.apply(weights, states, method="remember"))
        return [remember(weights) for weights in self.unstacked()]

    def unstacked(self) -> list[Any]:
        leaves, tree = jax.tree.flatten(self.variables["params"]["layers"])
        return [{"params": jax.tree.unflatten(tree, one)} for one in zip(*leaves, strict=True)]

    @nn.nowrap
    def initial_state(self, rows: int, capacity: int, dtype: Any) -> DecoderState:
        """Empty caches with room for `capacity` tokens."""
        size = self.width // self.heads
        empty = jnp.zeros((rows, self.heads, capacity, size), dtype)
        queries = jnp.zeros((rows, capacity, len(self.alignment_heads), size), dtype)
        caches = [KeysValues(empty, empty)] * self.layers
        return DecoderState(caches, jnp.zeros(rows, jnp.int32), queries)

    @nn.nowrap
    def alignment_keys(self, memories: list[KeysValues]) -> Float[Array, "B A S E"]:
        return jnp.stack([memories[layer].keys[:, head] for layer, head in self.alignment_heads], 1)

    @nn.compact
    def step(
        self, context: DecoderContext, state: DecoderState, tokens: Int[Array, "B U"]
    ) -> tuple[Float[Array, "B V"], DecoderState]:
        """Appends `tokens` to each row, and returns the logits of the next one."""
        mask = Mask(start=state.position, causal=True)
        positions = mask.query_positions(tokens.shape[1])
        x = self._embed(tokens, positions, state.queries.dtype)
        run = jax.jit(transformer_layer(self, parent=None).apply)  # Traced once for all layers.
        caches, asked, queries = [], [], state.queries
        for weights, cache, memory in zip(
            context.weights, state.caches, context.memories, strict=True
        ):
            x, cache, query = run(weights, x, mask, cache, (memory, context.mask))
            caches.append(cache)
            asked.append(query.reshape(*tokens.shape, self.heads, -1))
        if self.alignment_heads:
            chosen = jnp.stack(
                [asked[layer][:, :, head] for layer, head in self.alignment_heads], 2
            )
            rows = jnp.arange(len(tokens))[:, None]
            queries = queries.at[rows, positions].set(chosen, unique_indices=True)
        return self._logits(x[:, -1]), DecoderState(caches, positions[:, -1] + 1, queries)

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
