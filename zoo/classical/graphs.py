"""The states that a known text may pass through: any pronunciation, with optional silences.

A phone has three states in a row. A state's context is its phone, that phone's neighbours in the
word and its place among the three. Phone 0 is silence, and also the neighbour at a word's edge.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.losses.lattice import NEVER, Lattice
from zoo.padding import each_row
from zoo.runtime import Tensor

STATES = 3
EDGE_SILENCE = 0.9
"""The probability of a silence before the first word, and after the last."""
UNKNOWN = -1
"""The context of the states that stand in for a word with no pronunciation."""
Forms = Sequence[Sequence[int]]
"""A word's pronunciations."""


def contexts_of(form: Sequence[int], phones: int) -> list[int]:
    """Of each state of a pronunciation. They index an array [phones, phones, phones, STATES]."""
    around = [0, *form, 0]
    triphones = zip(around, form, around[2:], strict=False)
    return [
        ((a * phones + b) * phones + c) * STATES + n for a, b, c in triphones for n in range(STATES)
    ]


class Graph(NamedTuple):
    """One text's or, with an axis of rows before the others, a batch's."""

    contexts: Int[Tensor, "*B S"]
    words: Int[Tensor, "*B S"]
    """The place of each state's word in the text, or -1."""
    first: Float[Tensor, "*B S"]
    last: Float[Tensor, "*B S"]
    sources: Int[Tensor, "*B K S"]
    weights: Float[Tensor, "*B K S"]
    """The log probability of each arc's pronunciation or silence."""

    @classmethod
    def of(cls, words: Sequence[Forms], phones: int, silence: float) -> "Graph":
        """`silence` is the probability of one between two words."""
        contexts, owners, arcs = list[int](), list[int](), list[tuple[int, int, float]]()

        def add(own: list[int], word: int, ways: dict[int, float], chance: float) -> int:
            first = len(contexts)
            contexts.extend(own), owners.extend([word] * len(own))  # type: ignore[func-returns-value]
            arcs.extend((source, first, x + math.log(chance)) for source, x in ways.items())
            arcs.extend((state, state, 0) for state in range(first, len(contexts)))
            arcs.extend((state - 1, state, 0) for state in range(first + 1, len(contexts)))
            return len(contexts) - 1

        def pause(ways: dict[int, float], chance: float) -> dict[int, float]:
            end = add(contexts_of([0], phones), -1, ways, chance)
            return {source: x + math.log(1 - chance) for source, x in ways.items()} | {end: 0.0}

        ways = pause({-1: 0.0}, EDGE_SILENCE)
        for place, forms in enumerate(words):
            each = [contexts_of(form, phones) for form in forms] or [[UNKNOWN] * 2 * STATES]
            ways = {add(own, place, ways, 1 / len(each)): 0.0 for own in each}
            ways = pause(ways, silence if place + 1 < len(words) else EDGE_SILENCE)

        inner = [arc for arc in arcs if arc[0] >= 0]
        degree = max(max(Counter(arc[end] for arc in inner).values()) for end in (0, 1))
        first, last = np.full((2, len(contexts)), NEVER, np.float32)
        sources = np.zeros((degree, len(contexts)), np.int32)
        weights, filled = np.full(sources.shape, NEVER, np.float32), Counter[int]()
        for source, state, weight in arcs:
            if source < 0:
                first[state] = weight
            else:
                sources[filled[state], state], weights[filled[state], state] = source, weight
                filled[state] += 1
        for state in ways.keys() - {-1}:
            last[state] = ways[state]
        return cls(
            np.array(contexts, np.int32), np.array(owners, np.int32), first, last, sources, weights
        )

    @classmethod
    def stacked(cls, graphs: Sequence["Graph"], rows: int, degree: int, states: int) -> "Graph":
        """Padded with rows, arcs and states that no path can take."""
        fields = []
        for own in zip(*graphs, strict=True):
            shape = rows, *(degree, states)[-own[0].ndim :]
            fields.append(np.full(shape, NEVER if own[0].dtype.kind == "f" else 0, own[0].dtype))
            for row, x in enumerate(own):
                fields[-1][row][tuple(map(slice, x.shape))] = x
        return cls(*fields)

    def lattice(self, transitions: Float[Array, "B S 2"]) -> Lattice:
        """Given each state's log probabilities of staying and of leaving."""
        stay, leave = jnp.unstack(transitions, axis=-1)
        is_loop = self.sources == jnp.arange(stay.shape[1])
        arcs = self.weights + jnp.where(is_loop, stay[:, None], each_row(leave, self.sources))
        sources = jnp.swapaxes(self.sources, 0, 1)
        return Lattice(arcs.swapaxes(0, 1), self.first, self.last + leave, sources=sources)


def transitions_of(loops: Float[Tensor, " P"]) -> Float[Array, "P 2"]:
    return jnp.log(jnp.stack([loops, 1 - loops], -1))
