"""The edges of a trie or an automaton, in a cuckoo hash table that a device reads in two probes."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, UInt32

from zoo.runtime import Tensor

NONE, ROOT = 0, 1
"""Where a missing edge leads, and the first node of a trie."""
SLOTS_PER_EDGE, MOST_ROUNDS = 1.15, 400
"""In each of the two tables. Cuckoo hashing needs more than 1."""
_FACTORS = np.array([[0x9E3779B1, 0x85EBCA77], [0xC2B2AE3D, 0x27D4EB2F]], np.uint32)


class Edges(NamedTuple):
    slots: Int[Tensor, "2 S 3"]
    """A node, a symbol and a child. Empty ones are zeros."""
    salt: UInt32[Tensor, ""]

    @classmethod
    def empty(cls, capacity: int, salt: int = 0) -> "Edges":
        size = int(SLOTS_PER_EDGE * capacity) + 16
        return cls(np.zeros((2, size, 3), np.int32), np.array(salt, np.uint32))

    def adding(self, edges: Int[np.ndarray, "E 3"]) -> "Edges":
        """Changes its table in place. No two edges may have the same node and symbol."""
        homeless = edges.astype(np.int32, copy=False)
        for side in itertools.islice(itertools.cycle((0, 1)), MOST_ROUNDS):
            if not len(homeless):
                return self
            table, at = self.slots[side], self._slot(side, homeless[:, 0], homeless[:, 1])
            evicted = table.take(at, 0)
            table[at] = homeless
            now = table.take(at, 0)
            won = (now[:, 0] == homeless[:, 0]) & (now[:, 1] == homeless[:, 1])
            homeless = np.concatenate([homeless[~won], evicted[won & (evicted[:, 2] != NONE)]])
        held = self.slots[self.slots[..., 2] != NONE]
        again = Edges(np.zeros_like(self.slots), np.array(self.salt + 1, np.uint32))
        return again.adding(np.concatenate([held, homeless]))

    def follow(self, nodes: Int[Tensor, "*B"], symbols: Int[Tensor, "*B"]) -> Int[Tensor, "*B"]:
        """With NumPy's arrays or JAX's."""
        xp: Any = np if isinstance(nodes, np.ndarray) else jnp
        flat, children = self.slots.reshape(-1, 3), NONE
        for side in (0, 1):
            at = self._slot(side, nodes, symbols) + side * self.slots.shape[1]
            slot = xp.take(flat, at, axis=0, mode="clip")
            children += slot[..., 2] * ((slot[..., 0] == nodes) & (slot[..., 1] == symbols))
        return children

    def _slot(self, side: int, nodes: Tensor, symbols: Tensor) -> Tensor:
        first, second = _FACTORS[side]
        bits = (nodes.astype(np.uint32) + self.salt) * first
        bits = ((bits ^ (bits >> 15)) + symbols.astype(np.uint32)) * second
        bits = (bits ^ (bits >> 13)) * first
        return ((bits ^ (bits >> 16)) % np.uint32(self.slots.shape[1])).astype(np.int32)


class Trie(NamedTuple):
    """On the host. A node's number is higher than its parent's."""

    children: dict[tuple[int, int], int]
    ends: list[int]
    """The node of each sequence."""

    @classmethod
    def of(cls, sequences: Iterable[Sequence[int]]) -> "Trie":
        children, ends = dict[tuple[int, int], int](), []
        for sequence in sequences:
            node = ROOT
            for symbol in sequence:
                node = children.setdefault((node, symbol), len(children) + 2)
            ends.append(node)
        return cls(children, ends)

    @property
    def size(self) -> int:
        return len(self.children) + 2

    def edges(self) -> Edges:
        return Edges.empty(len(self.children)).adding(listed(self.children))

    def best_below(self, values: Iterable[float], least: float) -> list[float]:
        """For each node, the highest value of a sequence that passes through it."""
        best = [least] * self.size
        for end, value in zip(self.ends, values, strict=True):
            best[end] = max(best[end], value)
        for (parent, _), child in reversed(self.children.items()):
            best[parent] = max(best[parent], best[child])
        return best


def listed(children: dict[tuple[int, int], int]) -> Int[np.ndarray, "E 3"]:
    keys = np.fromiter(itertools.chain.from_iterable(children), np.int32).reshape(-1, 2)
    return np.column_stack([keys, np.fromiter(children.values(), np.int32)])
