import itertools

import jax
import numpy as np

from tests.helpers import noise
from zoo.losses import Lattice, best_path


def test_the_best_path_is_that_of_brute_force():
    scores, lengths = noise((6, 3, 4)), np.array([6, 4, 1])
    lattice = Lattice(noise((3, 3, 4), 1), noise((3, 4), 2), noise((3, 4), 3))
    found = jax.jit(best_path)(scores, lengths, lattice)
    for row, length in enumerate(lengths):
        weights = {}
        for path in itertools.product(range(4), repeat=length):
            if set(moves := np.diff(path)) <= {0, 1, 2}:
                arcs = sum(
                    lattice.arcs[move, row, state]
                    for move, state in zip(moves, path[1:], strict=True)
                )
                ends = lattice.first[row, path[0]] + lattice.last[row, path[-1]]
                weights[path] = scores[np.arange(length), row, path].sum() + arcs + ends
        assert tuple(found[:length, row]) == max(weights, key=weights.get)
