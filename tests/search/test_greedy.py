from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from zoo.search import ctc_greedy_search, greedy_search


class Bigram(NamedTuple):
    table: np.ndarray

    def start(self, rows, capacity):
        return ()

    def step(self, state, tokens):
        return jnp.log(self.table)[tokens], state


CHAIN = Bigram(
    np.array([[0.1, 0.6, 0.2, 0.1], [0.1, 0.1, 0.5, 0.3], [0.1, 0.1, 0.1, 0.7], [0.25] * 4])
)


def texts(found):
    return [row[:length].tolist() for row, length in zip(found.tokens, found.lengths, strict=True)]


def test_each_row_ends_by_itself_with_its_own_score():
    found = jax.jit(lambda first: greedy_search([CHAIN], first, 3, 9))(jnp.array([0, 2, 3]))
    assert texts(found) == [[1, 2], [], []]
    np.testing.assert_allclose(np.exp(found.scores), [0.6 * 0.5 * 0.7, 0.7, 1], rtol=1e-5)


def test_scorers_add_up_and_a_search_that_never_ends_stops_at_capacity():
    never_two_or_end = Bigram(np.tile([1.0, 0.9, 0, 0], (4, 1)))
    assert texts(greedy_search([CHAIN, never_two_or_end], jnp.array([0]), 3, 3)) == [[1, 0, 1]]


@pytest.mark.parametrize("alphabet", ["-bok", "bok-"])
def test_ctc_keeps_double_letters_and_ignores_padding(alphabet):
    logits = np.eye(4)[[[alphabet.index(symbol) for symbol in "boo-okb"]] * 2]
    found = ctc_greedy_search(jnp.array(logits), jnp.array([6, 0]), alphabet.index("-"))
    assert ["".join(alphabet[token] for token in row) for row in texts(found)] == ["book", ""]
