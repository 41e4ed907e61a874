"""Which contexts share a state: those of one phone, or those in one leaf of a decision tree."""

import heapq
import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from zoo.classical.graphs import STATES
from zoo.components import Size, component


def monophone_tying(phones: int) -> Int[np.ndarray, "N N N 3"]:
    own = np.arange(phones * STATES).reshape(1, phones, 1, STATES)
    return np.broadcast_to(own, (phones, phones, phones, STATES)).copy()


class _Leaf(NamedTuple):
    phone: int
    place: int
    sides: Bool[np.ndarray, "2 N"]
    """The left and the right neighbours that reach it."""
    members: Int[np.ndarray, " C"]


@component
@dataclass(frozen=True)
class Triphones:
    """A tree for each state of each phone, grown by the gain in likelihood (Young et al., 1994).

    Its questions ask whether a neighbour is in a set. The sets come from clustering the phones by
    their sound, so that any lexicon will do. Every context reaches a leaf, seen or not.
    """

    states: Size = 2000
    """The most leaves, over all trees."""
    least_frames: Size = 100
    """Of a leaf."""

    def tying(
        self,
        contexts: Int[np.ndarray, " C"],
        moments: Float[np.ndarray, "C 2F+1"],
        phones: int,
        floor: Float[np.ndarray, " F"],
    ) -> Int[np.ndarray, "N N N 3"]:
        """From the sums of 1, x and x squared over the frames of each context that was seen."""
        tying = monophone_tying(phones)
        left, phone, right, place = np.unravel_index(contexts, tying.shape)
        neighbours, questions = np.stack([left, right]), _questions(phone, place, moments, phones)
        splits: list[tuple[float, int, _Leaf, _Leaf]] = []
        order = itertools.count()

        def consider(leaf: _Leaf) -> None:
            own = moments[leaf.members]
            answers = questions[:, neighbours[:, leaf.members]]
            yes = answers @ own
            no = own.sum(0) - yes
            gains = _fit(yes, floor) + _fit(no, floor) - _fit(own.sum(0), floor)
            gains[np.minimum(yes[..., 0], no[..., 0]) < self.least_frames] = 0
            question, side = np.unravel_index(gains.argmax(), gains.shape)
            if gains[question, side] > 0:
                halves = [
                    leaf._replace(
                        sides=leaf.sides
                        & ((questions[question] == answer) | (np.arange(2) != side)[:, None]),
                        members=leaf.members[answers[question, side] == answer],
                    )
                    for answer in (True, False)
                ]
                heapq.heappush(splits, (-gains[question, side], next(order), halves[0], halves[1]))

        for root in itertools.product(range(1, phones), range(STATES)):
            members = np.flatnonzero((phone == root[0]) & (place == root[1]))
            consider(_Leaf(*root, np.ones((2, phones), bool), members))
        for state in range(phones * STATES, self.states):
            if not splits:
                break
            *_, kept, new = heapq.heappop(splits)
            tying[:, new.phone, :, new.place][np.ix_(*new.sides)] = state
            consider(kept)
            consider(new)
        return tying


def _fit(
    moments: Float[np.ndarray, "*C 2F+1"], floor: Float[np.ndarray, " F"]
) -> Float[np.ndarray, "*C"]:
    """The log likelihood of some frames under their own Gaussian, but for a constant."""
    means, squares = np.split(moments[..., 1:] / np.maximum(moments[..., :1], 1), 2, -1)
    return -moments[..., 0] * np.log(np.maximum(squares - means**2, floor)).sum(-1) / 2


def _questions(
    phone: Int[np.ndarray, " C"],
    place: Int[np.ndarray, " C"],
    moments: Float[np.ndarray, "C 2F+1"],
    phones: int,
) -> Bool[np.ndarray, "Q N"]:
    """Each phone, and each cluster of them by the mean of their first, middle or last states."""
    from scipy.cluster.hierarchy import linkage

    sums = np.zeros((STATES, phones, moments.shape[1]))
    np.add.at(sums, (place, phone), moments)
    sets = [np.eye(phones, dtype=bool)]
    for means in np.split(sums[..., 1:] / np.maximum(sums[..., :1], 1), 2, -1)[0]:
        clusters = list(sets[0])
        for first, second in linkage(means, "ward")[:, :2].astype(int):
            clusters.append(clusters[first] | clusters[second])
        sets.append(np.array(clusters))
    return np.unique(np.concatenate(sets), axis=0)
