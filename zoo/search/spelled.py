"""Turns any model's tokens into letters and word ends, for the guides that read words.

This is `zoo.text.spelling.spell`, a byte at a time on the device.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Int

from zoo.runtime import Tensor
from zoo.search.guides import Guide, Standing, Verdict
from zoo.text import spelling
from zoo.text.spelling import ALONE, APOSTROPHE, IGNORED, LETTER, MARK, SPACE


class Event(NamedTuple):
    """What one byte does."""

    closes: Bool[Array, "*B"]
    """A word ends, before any letter."""
    spaced: Bool[Array, "*B"]
    """A space is written before the letter."""
    symbol: Int[Array, "*B"]
    """The letter as `spell` gives it, or 0."""


class Reader(Protocol):
    """An automaton over events. It takes states of any shape, and treats each element alone."""

    def start(self, rows: int) -> Any: ...

    def read(self, state: Any, event: Event) -> Any: ...

    def standing(self, state: Any) -> Standing: ...

    def finish(self, state: Any, closing: Event) -> Verdict:
        """`closing` ends the last word, if one is open."""


@struct.dataclass
class Pieces:
    """The bytes of each token, and of one more that writes nothing."""

    text: Int[Tensor, " N"]
    starts: Int[Tensor, " V+2"]
    alphabet: Int[Tensor, "C 2"]
    are_bytes: bool = struct.field(pytree_node=False)
    """Whether each has exactly one, so that reading it takes no loop."""

    @classmethod
    def of(cls, pieces: Sequence[bytes]) -> "Pieces":
        filled = [piece or b"\0" for piece in [*pieces, b""]]
        text = np.frombuffer(b"".join(filled), np.uint8).astype(np.int32)
        starts = np.cumsum([0, *map(len, filled)], dtype=np.int32)
        return cls(text, starts, spelling.alphabet(), len(text) == len(filled))


class _Pen(NamedTuple):
    code: Int[Array, "*B"]
    missing: Int[Array, "*B"]
    """A character's bits so far, and how many more bytes it has."""
    last: Int[Array, "*B"]
    """The kind of the open word's last letter, or APOSTROPHE after one, or else SPACE."""
    follows_letter: Bool[Array, "*B"]


@struct.dataclass
class Spelled(Guide):
    pieces: Pieces
    reader: Reader

    def start(self, rows: int, capacity: int) -> tuple[_Pen, Any]:
        zero = jnp.zeros(rows, jnp.int32)
        return _Pen(zero, zero, zero + SPACE, zero > 0), self.reader.start(rows)

    def weigh(self, state: tuple[_Pen, Any], tokens: Int[Array, "B C"]) -> Standing:
        each = jax.tree.map(lambda x: jnp.broadcast_to(x[:, None], tokens.shape), state)
        return self.reader.standing(self.advance(each, tokens)[1])

    def advance(self, state: tuple[_Pen, Any], tokens: Int[Array, "*B"]) -> tuple[_Pen, Any]:
        def read(state: tuple[_Pen, Any], byte: Array) -> tuple[_Pen, Any]:
            pen, event = self._write(state[0], byte)
            return pen, self.reader.read(state[1], event)

        if self.pieces.are_bytes:
            return read(state, look_up(self.pieces.text, tokens))
        first, end = (look_up(self.pieces.starts, tokens + n) for n in (0, 1))

        def read_byte(place: Array, state: tuple[_Pen, Any]) -> tuple[_Pen, Any]:
            return read(state, look_up(self.pieces.text, first + place) * (first + place < end))

        return jax.lax.fori_loop(0, (end - first).max(), read_byte, state)

    def finish(self, state: tuple[_Pen, Any]) -> Verdict:
        is_open = state[0].last != SPACE
        return self.reader.finish(state[1], Event(is_open, is_open & False, 0 * state[0].code))

    def _write(self, pen: _Pen, byte: Int[Array, "*B"]) -> tuple[_Pen, Event]:
        """The byte 0 does nothing."""
        goes_on, more = byte >> 6 == 2, sum(byte >= lead for lead in (0xC0, 0xE0, 0xF0))
        code = jnp.where(goes_on, pen.code << 6 | byte & 0x3F, byte & 0x7F >> more)
        code = jnp.where(byte == 0, pen.code, code & 0x1FFFFF)
        missing = jnp.where(goes_on | (byte == 0), pen.missing - goes_on, more)
        is_listed, listed = code < spelling.CHARACTERS, look_up(self.pieces.alphabet, code)
        kind = jnp.where((missing == 0) & (byte > 0), listed[..., 0] * is_listed, IGNORED)

        writes, last = kind <= MARK, pen.last
        leaves = (kind == SPACE) | (kind == ALONE) | ((last == ALONE) & (kind == LETTER))
        added = spelling.AFTER_APOSTROPHE * ((last == APOSTROPHE) & (kind != ALONE))
        symbol = writes * (jnp.where(is_listed, listed[..., 1], code) + added)
        spaced = (last == SPACE) & (kind == LETTER) & pen.follows_letter
        now = jnp.where(kind == MARK, jnp.where(last == ALONE, ALONE, LETTER), kind)
        stays = (kind == IGNORED) | ((kind == APOSTROPHE) & (last != LETTER))
        follows = jnp.where(writes, now == LETTER, pen.follows_letter)
        after = _Pen(code, missing, jnp.where(stays, last, now), follows)
        return after, Event(leaves & (last != SPACE), spaced, symbol)


def look_up(table: Tensor, rows: Int[Array, "*B"]) -> Array:
    return jnp.take(table, rows, axis=0, mode="clip")
