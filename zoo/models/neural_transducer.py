"""The Neural Transducer (Jaitly et al., 2016): a speller that attends to one block at a time.

For each block of frames it writes some tokens, and then an end-of-block symbol.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.components import Size, component
from zoo.errors import ZooError
from zoo.losses.cross_entropy import cross_entropy
from zoo.losses.lattice import NEVER, Lattice, best_path, first_frames, only
from zoo.models.head import Head, Targets
from zoo.nn import AdditiveAttention, LstmDecoder
from zoo.nn.layers import recur
from zoo.nn.speller import Memory, SpellerState
from zoo.padding import each_row, valid_frames, where_rows
from zoo.search import Choices, Hypotheses, Walker


class _Cursor(NamedTuple):
    block: Int[Array, " B"]
    written: Int[Array, " B"]
    """How many tokens this block has given."""
    token: Int[Array, " B"]
    state: SpellerState


@component
class NeuralTransducer(Head):
    block: Size = 8
    """Its frames, which is also the most tokens that a block may give."""
    alignment: Literal["ctc", "own"] = "ctc"
    """Whose best path puts the labels into blocks for training: the CTC head's, or its own."""
    speller: LstmDecoder = LstmDecoder(attention=AdditiveAttention())

    @nn.nowrap
    def sized(self, vocabulary: int) -> "NeuralTransducer":
        speller = self.speller.clone(vocabulary=vocabulary + 1)
        return self.clone(vocabulary=vocabulary, speller=speller)

    @property
    def block_frames(self) -> int:
        return self.block

    @property
    def end_of_block(self) -> int:
        return self.vocabulary

    def loss(
        self, states: Float[Array, "B T D"], lengths: Int[Array, " B"], targets: Targets
    ) -> Float[Array, " B"]:
        memory, blocks = self._cut(states, lengths), -(-lengths // self.block)
        if self.is_initializing():
            own = jnp.zeros_like(targets.labels)
        elif self.alignment == "own":
            own = self.best_blocks(*jax.lax.stop_gradient((memory, blocks, targets)))
        elif targets.frames is not None:
            own = targets.frames[..., 0] // self.block
        else:
            raise ZooError("NeuralTransducer needs SpeechModel.ctc, or alignment = 'own'.")

        # Label u comes after u labels, and after the ends of the blocks before its own.
        rows, count = targets.labels.shape
        steps, end = count + memory.states.shape[1], self.end_of_block
        places = jnp.where(valid_frames(targets.lengths, count), own + jnp.arange(count), steps)
        symbols = jnp.full((rows, steps), end)
        symbols = jax.vmap(lambda x, at, new: x.at[at].set(new, mode="drop"))(
            symbols, places, targets.labels
        )
        before = jnp.pad(symbols[:, :-1], ((0, 0), (1, 0)), constant_values=end)

        def advance(state: SpellerState, step: tuple[Array, Array]) -> tuple[SpellerState, Array]:
            return self.speller.advance(_block_of(memory, step[0]), state, step[1])

        inputs = (before == end).cumsum(1) - 1, self.speller.embed(before, states.dtype)
        summaries = recur(self, advance, self._start(memory, rows), inputs)[1]
        loss = cross_entropy(self.speller.logits(summaries), symbols, targets.lengths + blocks)
        return jnp.where(targets.lengths <= blocks * self.block, loss, jnp.inf)

    def best_blocks(
        self, memory: Memory, blocks: Int[Array, " B"], targets: Targets
    ) -> Int[Array, "B U"]:
        """Each label's block on the paper's approximate best path.

        For every number of labels written by a block's end, only the best history is kept.
        """
        rows, counts = len(blocks), jnp.arange(targets.labels.shape[1] + 1)
        labels = jnp.pad(targets.labels, ((0, 0), (0, 1))).ravel()
        ends = jnp.full_like(labels, self.end_of_block)
        first = jnp.tile(only(counts == 0), rows)

        def shift(x: Array) -> Array:
            return jnp.roll(x.reshape(rows, len(counts), -1), 1, axis=1).reshape(x.shape)

        def one_block(opening: tuple, block: Array) -> tuple[tuple, Array]:
            here = _block_of(memory, jnp.full(rows, block))

            def one_more(loop: tuple, _: None) -> tuple[tuple, Array]:
                (total, state), gained, token, best = loop
                scores, state = self._score(here, state, token)
                closed = total + gained + scores[:, -1], state
                best = where_rows(closed[0] > best[0], closed, best)
                label = jnp.take_along_axis(scores, labels[:, None], 1, mode="clip")[:, 0]
                longer = jax.tree.map(shift, ((total, state), gained + label, labels))
                grown = jnp.where(first == 0, NEVER, longer[1])
                return (longer[0], grown, longer[2], best), gained + scores[:, -1]

            loop = (
                opening,
                jnp.zeros_like(first),
                ends,
                (jnp.full_like(first, -jnp.inf), opening[1]),
            )
            loop, arcs = jax.lax.scan(one_more, loop, length=min(self.block + 1, len(counts)))
            return loop[3], arcs.reshape(len(arcs), rows, -1)

        opening = first, self._start(memory, len(labels))
        arcs = jax.lax.scan(one_block, opening, jnp.arange(memory.states.shape[1]))[1]
        arcs = jnp.pad(arcs, ((1, 0), (0, 0), (0, 0), (0, 0)))
        lattice = Lattice(arcs, first.reshape(rows, -1), only(counts == targets.lengths[:, None]))
        path = best_path(jnp.zeros_like(arcs[:, 0]), blocks + 1, lattice)
        return jnp.maximum(first_frames(path, counts[1:]) - 1, 0)

    def search(self, states: Float[Array, "B T D"], lengths: Int[Array, " B"]) -> Hypotheses:
        memory, blocks = self._cut(states, lengths), -(-lengths // self.block)
        rows, end = jnp.arange(len(states)), self.end_of_block

        def advance(loop: tuple[_Cursor, Hypotheses]) -> tuple[_Cursor, Hypotheses]:
            (block, written, token, state), found = loop
            scores, state = self._score(_block_of(memory, block), state, token)
            live = block < blocks
            token = jnp.where(live & (written < self.block), scores.argmax(-1), end)
            score, closes = scores[rows, token], token == end
            frame = block * self.block + state.alignment.argmax(-1)
            assert found.frames is not None
            frame = jnp.maximum(frame, found.frames[rows, found.lengths - 1, 0])
            at = rows, jnp.where(closes, found.tokens.shape[1], found.lengths)
            return _Cursor(block + closes, (written + 1) * ~closes, token, state), Hypotheses(
                found.tokens.at[at].set(token, mode="drop"),
                found.lengths + ~closes,
                found.scores + score * live,
                found.token_scores.at[at].set(score, mode="drop"),
                found.frames.at[at].set(frame[:, None] + jnp.arange(2), mode="drop"),
            )

        spans = jnp.zeros((len(rows), memory.states.shape[1] * self.block, 2), int)
        zero, nothing = 0 * rows, jnp.zeros(spans.shape[:2])
        empty = Hypotheses(spans[..., 0], zero, nothing[:, 0], nothing, spans)
        loop = _Cursor(zero, zero, zero + end, self._start(memory, len(rows))), empty
        return jax.lax.while_loop(lambda loop: (loop[0].block < blocks).any(), advance, loop)[1]

    def walker(
        self, states: Float[Array, "B T D"], lengths: Int[Array, " B"]
    ) -> tuple[Walker, Int[Array, " B"], int]:
        memory = self._cut(states, lengths)
        return _BlockWalker(self, memory), -(-lengths // self.block), memory.states.shape[1]

    def _cut(self, states: Float[Array, "B T D"], lengths: Int[Array, " B"]) -> Memory:
        """The speller's memory, with an axis of blocks after that of the rows."""
        states = jnp.pad(states, ((0, 0), (0, -states.shape[1] % self.block), (0, 0)))
        whole = self.speller.prepare(states, lengths)
        states, keys = (x.reshape(len(x), -1, self.block, x.shape[-1]) for x in whole[:2])
        return Memory(states, keys, whole.allowed.reshape(len(states), -1, 1, self.block))

    def _start(self, memory: Memory, rows: int) -> SpellerState:
        return self.speller.start(jax.tree.map(lambda x: x[:, 0], memory), rows, 0)

    def _score(
        self, block: Memory, state: SpellerState, tokens: Int[Array, " B"]
    ) -> tuple[Float[Array, "B V"], SpellerState]:
        """With no dropout, and no gradient."""
        speller, weights = self.speller.unbind()
        inputs = jax.lax.stop_gradient(weights), block, state, tokens[:, None]
        result: Any = speller.apply(*inputs, method="step")
        return jax.nn.log_softmax(result[0]), result[1]


@dataclass(frozen=True)
class _BlockWalker:
    """Its frames are the blocks, and its blank is the end of one."""

    head: NeuralTransducer
    memory: Memory
    durations: ClassVar[tuple[int, ...]] = (0,)
    reads_blanks: ClassVar[bool] = True

    @property
    def max_symbols(self) -> int:
        return self.head.block + 1  # A full block still has to end.

    def start(self, rows: int) -> tuple[SpellerState, Int[Array, " BK"]]:
        return self.head._start(self.memory, rows), jnp.full(rows, self.head.end_of_block, int)

    def choices(self, state: Any, frames: Int[Array, " B"], written: Int[Array, " B"]) -> Choices:
        scores, after = self.head._score(_block_of(self.memory, frames), *state)
        frames, written = (x.repeat(len(scores) // len(x)) for x in (frames, written))
        is_end = jnp.arange(scores.shape[1]) == self.head.end_of_block
        scores = jnp.where(is_end | (written < self.head.block)[:, None], scores, -jnp.inf)
        times = frames * self.head.block + after.alignment.argmax(-1)
        return Choices(scores, jnp.zeros((len(scores), 1)), times, (after, state[1]))

    def advance(self, state: Any, tokens: Int[Array, " BK"], is_label: Bool[Array, " BK"]) -> Any:
        return state[0], tokens


def _block_of(memory: Memory, blocks: Int[Array, " B"]) -> Memory:
    return jax.tree.map(lambda x: each_row(x, blocks.clip(0, x.shape[1] - 1)), memory)
