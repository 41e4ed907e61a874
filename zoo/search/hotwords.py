"""Hotwords: a bonus for each letter of a listed phrase, lent until the phrase is whole."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.runtime import Tensor
from zoo.search.edges import NONE, ROOT, Edges, Trie, listed
from zoo.search.guides import Standing, Verdict
from zoo.search.spelled import Event, look_up
from zoo.text.spelling import AFTER_APOSTROPHE, BOUNDARY, spell

LEAST_CAPACITY = 1 << 17
"""In letters. All lists that fit share one compiled search, as do those of each fourfold size."""
SHORT_LIST, DILUTION = 128, 0.3
"""The longer a list, the less likely each phrase is to be said, and the more sound alike."""
IDEOGRAPHS, IDEOGRAPH_LETTERS = 0x2E80, 3
"""From this code point on, a character stands for a syllable, and counts as several letters."""


@dataclass(frozen=True, eq=False)
class Phrases:
    """An Aho-Corasick automaton whose matches start and end with words."""

    edges: Int[np.ndarray, "E 3"]
    values: Float[np.ndarray, "N 2"]
    """What each node earns, and what it is lent."""

    @classmethod
    def of(cls, weights: Mapping[str, float]) -> "Phrases":
        spelt = {(*symbols, BOUNDARY): x for text, x in weights.items() if (symbols := spell(text))}
        trie = Trie.of(spelt)
        letters, values = [0] * trie.size, np.zeros((trie.size, 2), np.float32)
        for (node, symbol), child in trie.children.items():
            worth = IDEOGRAPH_LETTERS if symbol % AFTER_APOSTROPHE >= IDEOGRAPHS else 1
            letters[child] = letters[node] + worth * (symbol != BOUNDARY)
        values[trie.ends, 0] = list(spelt.values())
        edges, best = listed(trie.children), np.array(trie.best_below(spelt.values(), 0))
        np.maximum.at(values[:, 1], edges[:, 0], best[edges[:, 2]].astype(np.float32))
        values *= np.array(letters)[:, None] * max(len(spelt) / SHORT_LIST, 1) ** -DILUTION
        if any(BOUNDARY in symbols[:-1] for symbols in spelt):
            edges = listed(_with_suffixes(trie, values))
        return cls(edges, values)


def _with_suffixes(trie: Trie, values: Float[np.ndarray, "N 2"]) -> dict[tuple[int, int], int]:
    """Gives each node the edges and values of the matches that began at its later words."""
    own: dict[int, dict[int, int]] = defaultdict(dict)
    for (node, symbol), child in trie.children.items():
        own[node][symbol] = child
    every: dict[int, dict[int, int]] = {NONE: {}}
    queue = [(ROOT, NONE, False)]
    for node, suffix, between_words in queue:
        every[node] = every[suffix] | own[node]
        values[node] = values[node, 0] + values[suffix, 0], max(values[node, 1], values[suffix, 1])
        for symbol, child in own[node].items():
            fresh = own[ROOT].get(symbol, NONE) if between_words else NONE
            queue.append((child, every[suffix].get(symbol, fresh), symbol == BOUNDARY))
    return {(node, x): child for node, edges in every.items() for x, child in edges.items()}


class _Match(NamedTuple):
    root: Int[Array, "*B"]
    node: Int[Array, "*B"]
    between_words: Bool[Array, "*B"]
    earned: Float[Array, "*B"]


@struct.dataclass
class Hotwords:
    """Reads with a list for each utterance. All lists share one table."""

    edges: Edges
    values: Float[Tensor, "N 2"]
    roots: Int[Tensor, " B"]
    """Of each utterance's list, or of one list for all. NONE has no phrases."""
    weight: Float[Tensor, ""]

    @classmethod
    def of(cls, lists: Sequence[Phrases], weight: float = 1.0) -> "Hotwords":
        distinct = list(dict.fromkeys(lists))
        offsets = np.cumsum([0, *(len(x.values) for x in distinct)], dtype=np.int32)
        edges = np.concatenate(
            [np.add(x.edges, [n, 0, n]) for x, n in zip(distinct, offsets, strict=False)]
        )
        capacity = LEAST_CAPACITY
        while capacity < max(len(edges), offsets[-1]):
            capacity *= 4
        values = np.zeros((capacity, 2), np.float32)
        values[: offsets[-1]] = np.concatenate([x.values for x in distinct])
        roots = offsets[[distinct.index(x) for x in lists]] + ROOT
        return cls(Edges.empty(capacity).adding(edges), values, roots, np.float32(weight))

    def start(self, rows: int) -> _Match:
        roots = jnp.repeat(self.roots, rows // len(self.roots))
        return _Match(roots, 0 * roots, jnp.ones(rows, bool), jnp.zeros(rows))

    def read(self, state: _Match, event: Event) -> _Match:
        closed = self.edges.follow(state.node, jnp.full_like(state.node, BOUNDARY))
        earned = state.earned + event.closes * look_up(self.values, closed)[..., 0]
        node = jnp.where(event.closes, closed, state.node)
        between = state.between_words | event.closes
        child, fresh = (self.edges.follow(x, event.symbol) for x in (node, state.root))
        child, writes = jnp.where((child == NONE) & between, fresh, child), event.symbol > 0
        return _Match(state.root, jnp.where(writes, child, node), between & ~writes, earned)

    def standing(self, state: _Match) -> Standing:
        lent = look_up(self.values, state.node)[..., 1]
        return Standing(self.weight * (state.earned + lent), self.weight * lent)

    def finish(self, state: _Match, closing: Event) -> Verdict:
        bonus = self.weight * self.read(state, closing).earned
        return Verdict(bonus, {"hotwords": bonus})
