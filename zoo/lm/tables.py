"""A back-off model as arrays, which the device reads and the disk caches."""

import math
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from zoo.errors import ZooError
from zoo.lm.arpa import BEGIN, END, UNKNOWN, Arpa, Section
from zoo.runtime import Tensor
from zoo.search.edges import NONE, Edges
from zoo.search.spelled import look_up

UNLISTED = -100
"""The log10 probability of an unknown word, in a model that has no <unk>. It is KenLM's."""


@struct.dataclass
class Ngrams:
    """Node 0 is the empty history, and the n-grams follow. A word's number is its 1-gram's node."""

    edges: Edges
    order: int = struct.field(pytree_node=False)
    scores: Float[Tensor, "N 2"]
    """Each node's probability and back-off, in natural logarithms."""
    shorter: Int[Tensor, " N"]
    """Each node's longest suffix that the model has."""
    longest: Int[Tensor, ""]
    """The first node of the highest order."""
    begin: Int[Tensor, ""]
    end: Int[Tensor, ""]
    unknown: Int[Tensor, ""]

    def step(
        self, history: Int[Array, "*B"], words: Int[Array, "*B"]
    ) -> tuple[Float[Array, "*B"], Int[Array, "*B"]]:
        """Each word's log probability, and the history that ends with it."""
        found, backoff = jnp.zeros_like(words), jnp.zeros(words.shape)
        for _ in range(self.order - 1):
            found = jnp.where(found == NONE, self.edges.follow(history, words), found)
            backoff += jnp.where(found == NONE, look_up(self.scores, history)[..., 1], 0)
            history = look_up(self.shorter, history)
        found = jnp.where(found == NONE, words, found)
        history = jnp.where(found >= self.longest, look_up(self.shorter, found), found)
        return backoff + look_up(self.scores, found)[..., 0], history

    def save(self, folder: Path) -> None:
        for number, array in enumerate(jax.tree.leaves(self)):
            np.save(folder / f"{number}.npy", array)

    @classmethod
    def mapped(cls, folder: Path, order: int) -> "Ngrams":
        arrays = [np.asarray(np.load(folder / f"{n}.npy", "r")) for n in range(8)]
        return cls(Edges(*arrays[:2]), order, *arrays[2:])


def tabulate(model: Arpa) -> tuple[list[str], Ngrams]:
    """The vocabulary, from word 1 on and with the special words that it lacked, and the arrays."""
    lacking = [word for word in (BEGIN, END, UNKNOWN) if word not in model.vocabulary]
    vocabulary, (first, *higher) = model.vocabulary + lacking, model.sections
    scores = [
        np.zeros((1, 2)),
        np.column_stack(first[1:]),
        np.reshape([(UNLISTED * (word != END), 0) for word in lacking], (-1, 2)),
        *(np.column_stack(section[1:]) for section in higher),
    ]
    table = np.concatenate(scores, dtype=np.float32) * np.float32(math.log(10))
    edges, shorter = Edges.empty(len(table) - len(vocabulary)), np.zeros(len(table), np.int32)
    longest, count = 1, 1 + len(vocabulary)
    for section in higher:
        longest, count = count, count + len(section.grams)
        contexts, words = _contexts(edges, section, vocabulary), section.grams[:, -1] + 1
        shorter[longest:count] = _suffixes(edges, shorter, contexts, words)
        new = np.column_stack([contexts, words, np.arange(longest, count, dtype=np.int32)])
        keys = contexts.astype(np.int64) << 32 | words
        if not np.diff(np.sort(keys)).all():  # Of an n-gram that is listed twice, the first counts.
            new = new[np.unique(keys, return_index=True)[1]]
        edges = edges.adding(new)
    special = (longest, *(vocabulary.index(word) + 1 for word in (BEGIN, END, UNKNOWN)))
    numbers = (np.array(number, np.int32) for number in special)
    return vocabulary, Ngrams(edges, len(model.sections), table, shorter, *numbers)


def _contexts(edges: Edges, section: Section, vocabulary: list[str]) -> Int[np.ndarray, " E"]:
    nodes = section.grams[:, 0] + 1
    for words in section.grams.T[1:-1]:
        nodes = edges.follow(nodes, words + 1)
    if not nodes.all():
        gram = [vocabulary[word] for word in section.grams[nodes.argmin()]]
        raise ZooError(f"It has {' '.join(gram)!r}, but not that without its last word.")
    return nodes


def _suffixes(
    edges: Edges,
    shorter: Int[np.ndarray, " N"],
    contexts: Int[np.ndarray, " E"],
    words: Int[np.ndarray, " E"],
) -> Int[np.ndarray, " E"]:
    found, seeking, contexts = words.copy(), np.arange(len(words)), shorter[contexts]
    while contexts.any():
        children = edges.follow(contexts, words[seeking])
        found[seeking[children != NONE]] = children[children != NONE]
        seeking, contexts = seeking[children == NONE], shorter[contexts[children == NONE]]
    return found
