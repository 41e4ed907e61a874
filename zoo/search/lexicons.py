"""Guides that allow only the words of a lexicon: by their letters, or by their phones."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Int

from zoo.runtime import Tensor
from zoo.search.edges import NONE, ROOT, Edges, Trie
from zoo.search.guides import VARIANT, Guide, Standing, Verdict
from zoo.search.spelled import Event, look_up
from zoo.text.spelling import BOUNDARY, spell

UNFINISHED = -1e4
"""For a text that ends inside a word. It wins only if the beam has nothing else."""


@struct.dataclass
class WordList:
    """Reads letters. An entry may be several words, as in an unspaced script or with a hyphen."""

    edges: Edges
    is_word: Bool[Tensor, " N"]

    @classmethod
    def of(cls, words: Iterable[str]) -> "WordList":
        trie = Trie.of(filter(None, map(spell, words)))
        return cls(trie.edges(), np.isin(np.arange(trie.size), trie.ends))

    def start(self, rows: int) -> tuple[Array, Array]:
        """The node of an entry that starts with this word, and of one that started before it."""
        return jnp.full(rows, ROOT, jnp.int32), jnp.full(rows, NONE, jnp.int32)

    def read(self, state: tuple[Array, Array], event: Event) -> tuple[Array, Array]:
        own, earlier = (self.edges.follow(x, jnp.full_like(x, BOUNDARY)) for x in state)
        closed = ROOT * self._is_whole(state), jnp.where(earlier == NONE, own, earlier)
        nodes = (jnp.where(event.closes, new, old) for new, old in zip(closed, state, strict=True))
        own, earlier = (
            jnp.where(event.symbol > 0, self.edges.follow(x, event.symbol), x) for x in nodes
        )
        return own, earlier

    def standing(self, state: tuple[Array, Array]) -> Standing:
        return Standing.of(jnp.where((state[0] == NONE) & (state[1] == NONE), -jnp.inf, 0.0))

    def finish(self, state: tuple[Array, Array], closing: Event) -> Verdict:
        unfinished = self.read(state, closing)[0] != ROOT
        return Verdict(UNFINISHED * unfinished, {"unfinished": unfinished})

    def _is_whole(self, state: tuple[Array, Array]) -> Bool[Array, "*B"]:
        return look_up(self.is_word, state[0]) | look_up(self.is_word, state[1])


class Pronunciations(NamedTuple):
    edges: Edges
    words: Int[Tensor, "N 1+H"]
    """What each variant of the phone that leads to a node writes, or -1 if there is no such one.

    Variant 0 goes on with the word, and writes the number past the last word's. Each other ends
    one of the homophones.
    """

    @classmethod
    def of(cls, sounds: Mapping[tuple[int, ...], Sequence[int]], words: int) -> "Pronunciations":
        trie, choices = Trie.of(sounds), defaultdict[int, Sequence[int]](list)
        choices.update(zip(trie.ends, sounds.values(), strict=True))
        table = np.full((trie.size, 1 + max(map(len, sounds.values()))), -1, np.int32)
        table[[node for node, _ in trie.children], 0] = words
        for node, homophones in choices.items():
            table[node, 1 : 1 + len(homophones)] = homophones
        return cls(trie.edges(), table)

    def words_of(self, tokens: Sequence[int]) -> list[tuple[int, slice]]:
        """On the host: each whole word of a search's tokens, with the places of its phones."""
        words, node, first = [], np.array([ROOT]), 0
        for place, (variant, phone) in enumerate(divmod(token, VARIANT) for token in tokens):
            node = self.edges.follow(node, np.array([phone]))
            if variant:
                words.append((int(self.words[node[0], variant]), slice(first, place + 1)))
                node, first = np.array([ROOT]), place + 1
        return words


@struct.dataclass
class Pronounced(Guide):
    """Reads phones, and passes the words that they make to a guide of its own."""

    lexicon: Pronunciations
    inner: Guide

    @property
    def variants(self) -> int:
        return self.lexicon.words.shape[1]

    def start(self, rows: int, capacity: int) -> tuple[Array, Any]:
        return jnp.full(rows, ROOT, jnp.int32), self.inner.start(rows, capacity)

    def weigh(self, state: tuple[Array, Any], tokens: Int[Array, "B C"]) -> Standing:
        words = self._follow(jnp.broadcast_to(state[0][:, None], tokens.shape), tokens)[1]
        standing = self.inner.weigh(state[1], words.clip(0))
        return standing._replace(score=jnp.where(words < 0, -jnp.inf, standing.score))

    def advance(self, state: tuple[Array, Any], tokens: Int[Array, " B"]) -> tuple[Array, Any]:
        nodes, words = self._follow(state[0], tokens)
        return jnp.where(tokens < VARIANT, nodes, ROOT), self.inner.advance(state[1], words.clip(0))

    def finish(self, state: tuple[Array, Any]) -> Verdict:
        (score, parts), unfinished = self.inner.finish(state[1]), state[0] != ROOT
        return Verdict(score + UNFINISHED * unfinished, parts | {"unfinished": unfinished})

    def _follow(self, nodes: Int[Array, "*B"], tokens: Int[Array, "*B"]) -> tuple[Array, Array]:
        children = self.lexicon.edges.follow(nodes, tokens % VARIANT)
        return children, jnp.asarray(self.lexicon.words)[children, tokens // VARIANT]
