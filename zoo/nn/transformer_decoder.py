"""The Transformer decoder: whole sequences for training, and one token at a time for search."""

from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Fraction, Size, component
from zoo.nn.attention import KeysValues, mean_attention
from zoo.nn.decoder import Decoder, Join, unjoined
from zoo.nn.kernels import Kernel
from zoo.nn.layers import Activation, Dropout, layer_norm, precision_of, scan_layers
from zoo.nn.masks import Mask
from zoo.nn.positions import AbsolutePositions
from zoo.nn.transformer import Norm, transformer_layer
from zoo.runtime import round_up

CACHE_BLOCK = 16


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
class TransformerDecoder(Decoder):
    """Its output layer shares the token embedding."""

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

    @property
    def most_tokens(self) -> int | None:
        return self.max_positions if self.positions == "learned" else None

    def setup(self) -> None:
        shape = (self.vocabulary, self.width)
        self.embedding = self.param("embedding", nn.initializers.normal(self.width**-0.5), shape)

    @nn.compact
    def read(
        self,
        tokens: Int[Array, "B U"],
        states: Float[Array, "B S D"],
        lengths: Int[Array, " B"] | None,
        join: Join = unjoined,
    ) -> tuple[Float[Array, "B U V"], Float[Array, "B U S"]]:
        """The attention is the mean of the alignment heads', or else of the last layer's heads'."""

        def run(layer: Any, x: Array) -> tuple[Array, tuple[Array, Array]]:
            memory = layer.remember(states)
            x, _, queries = layer(x, Mask(causal=True), memory=(memory, Mask(lengths)))
            return x, (queries.reshape(*tokens.shape, self.heads, -1), memory.keys)

        x = self._embed(tokens, jnp.arange(tokens.shape[1])[None], states.dtype)
        layer = transformer_layer(self, name="layers")
        x, (queries, keys) = scan_layers(layer, self.layers, Dropout(self.dropout)(x), run)
        chosen = self.alignment_heads or [(-1, head) for head in range(self.heads)]
        attention = mean_attention(
            jnp.stack([queries[number, :, :, head] for number, head in chosen], 2),
            jnp.stack([keys[number, :, head] for number, head in chosen], 1),
            lengths,
        )
        return self._logits(x, join), attention

    def prepare(
        self, states: Float[Array, "B S D"] | list[KeysValues], lengths: Int[Array, " B"] | None
    ) -> DecoderContext:
        """`states` may also be the memories of an earlier context."""
        memories = states if isinstance(states, list) else self._remember(states)
        return DecoderContext(self._unstacked(), memories, Mask(lengths))

    def _remember(self, states: Float[Array, "B S D"]) -> list[KeysValues]:
        """The keys and values that each layer's cross-attention reads."""
        layer = transformer_layer(self, parent=None)
        remember = jax.jit(lambda weights: layer.apply(weights, states, method="remember"))
        return [remember(weights) for weights in self._unstacked()]

    def _unstacked(self) -> list[Any]:
        leaves, tree = jax.tree.flatten(self.variables["params"]["layers"])
        return [{"params": jax.tree.unflatten(tree, one)} for one in zip(*leaves, strict=True)]

    def start(self, context: DecoderContext, rows: int, capacity: int) -> DecoderState:
        size, dtype = self.width // self.heads, context.memories[0].keys.dtype
        capacity = round_up(capacity, CACHE_BLOCK)
        empty = jnp.zeros((rows, self.heads, capacity, size), dtype)
        queries = jnp.zeros((rows, capacity, len(self.alignment_heads), size), dtype)
        caches = [KeysValues(empty, empty)] * self.layers
        return DecoderState(caches, jnp.zeros(rows, jnp.int32), queries)

    @nn.nowrap
    def reorder(self, state: DecoderState, rows: Int[Array, " B"]) -> DecoderState:
        """Moves only the filled part of each cache, in place."""

        def move(block: Array, x: Array, axis: int) -> Array:
            part = jax.lax.dynamic_slice_in_dim(x, block * CACHE_BLOCK, CACHE_BLOCK, axis)
            return jax.lax.dynamic_update_slice_in_dim(x, part[rows], block * CACHE_BLOCK, axis)

        def move_all(block: Array, state: DecoderState) -> DecoderState:
            caches = jax.tree.map(lambda x: move(block, x, 2), state.caches)
            return DecoderState(caches, state.position, move(block, state.queries, 1))

        filled = jnp.minimum(state.position.max(), state.queries.shape[1])
        state = jax.lax.fori_loop(0, -(-filled // CACHE_BLOCK), move_all, state)
        return state._replace(position=state.position[rows])

    @nn.nowrap
    def alignment_keys(self, memories: list[KeysValues]) -> Float[Array, "B A S E"]:
        return jnp.stack([memories[layer].keys[:, head] for layer, head in self.alignment_heads], 1)

    @nn.compact
    def step(
        self,
        context: DecoderContext,
        state: DecoderState,
        tokens: Int[Array, "B U"],
        join: Join = unjoined,
    ) -> tuple[Float[Array, "B V"], DecoderState]:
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
        return self._logits(x[:, -1], join), DecoderState(caches, positions[:, -1] + 1, queries)

    def _embed(
        self, tokens: Int[Array, "B U"], positions: Int[Array, "#B U"], dtype: Any
    ) -> Float[Array, "B U D"]:
        x = jnp.take(self.embedding, tokens, axis=0).astype(dtype)
        if self.positions == "sinusoidal":  # Bring the embedding up to the sinusoids' scale.
            x *= self.width**0.5
        return AbsolutePositions(self.positions, self.max_positions, name="positions")(x, positions)

    def _logits(self, x: Float[Array, "... D"], join: Join) -> Float[Array, "... V"]:
        if self.norm == "pre":
            x = layer_norm(x, "final_norm")
        return jnp.einsum(
            "...d,vd->...v",
            join(x),
            self.embedding.astype(x.dtype),
            precision=precision_of(x),
            preferred_element_type=jnp.float32,
        )
