import itertools
from collections import Counter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax

from tests.helpers import noise
from zoo import nn
from zoo.search import (
    CtcPrefixScorer,
    LengthLimit,
    Sampling,
    beam_search,
    ctc_greedy_search,
    greedy_search,
    transducer_greedy_search,
)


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
    assert found.frames[0, :4].tolist() == [[0, 1], [1, 3], [4, 5], [5, 6]]


class History(NamedTuple):
    """Scores by the whole history, which it keeps as a number in base 3."""

    table: np.ndarray

    def start(self, rows, capacity):
        return jnp.zeros(rows, int)

    def step(self, state, tokens):
        state = 3 * state + tokens + 1
        return jnp.asarray(self.table)[state % len(self.table)], state


def test_a_wide_beam_ranks_every_sequence_as_brute_force_does():
    scorer = History(np.asarray(jax.nn.log_softmax(noise((121, 3)))))
    found, _ = jax.jit(lambda: beam_search([scorer], jnp.array([0, 1]), 2, 3, 15))()
    for row, first in enumerate([0, 1]):
        expected = {}
        for text in (x for n in range(4) for x in itertools.product([0, 1], repeat=n)):
            states = list(
                itertools.accumulate([first, *text], lambda a, b: 3 * a + b + 1, initial=0)
            )
            expected[text] = sum(
                scorer.table[x] for x in zip(states[1:4], [*text, 2], strict=False)
            )
        ranked, rows = (
            sorted(expected, key=expected.get, reverse=True),
            slice(15 * row, 15 * row + 15),
        )
        assert list(map(tuple, texts(found)[rows])) == ranked
        np.testing.assert_allclose(found.scores[rows], [expected[x] for x in ranked], atol=1e-5)


def test_sampling_follows_the_tempered_distribution_whatever_the_row():
    def draw(key):
        return beam_search([CHAIN], jnp.array([0, 1, 0]), 3, 1, 1, Sampling(0.5, key))[0].tokens[
            :, 0
        ]

    drawn = jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 4000))
    expected = CHAIN.table[0] ** 2 / np.sum(CHAIN.table[0] ** 2)
    np.testing.assert_allclose(np.bincount(drawn[:, 0]) / 4000, expected, atol=0.02)
    assert np.array_equal(drawn[:, 0], drawn[:, 2])


@pytest.mark.parametrize(
    ("predictor", "durations"),
    [
        (nn.LstmPredictor(8, layers=2), ()),
        (nn.LstmPredictor(8, layers=2), (0, 1, 3)),
        (nn.StatelessPredictor(8, context=3), ()),
        (nn.TransformerPredictor(8, layers=2, heads=2, hidden=8, context=3), ()),
    ],
)
def test_label_looping_equals_a_plain_walk_over_frames(predictor, durations):
    head, states = nn.TransducerHead(3, 8, predictor, durations, max_symbols=2), noise((3, 9, 6))
    like = jax.eval_shape(head.init, jax.random.key(0), states, np.zeros((3, 1), int))
    variables = jax.tree.map(lambda x: noise(x.shape, x.size), like)
    lengths = np.array([9, 5, 0])
    found = jax.jit(lambda *inputs: transducer_greedy_search(head, *inputs))(
        variables, states, lengths
    )
    lattice = np.asarray(jax.jit(head.apply)(variables, states, np.minimum(found.tokens, 2)))
    for row, logits in enumerate(lattice):
        frame, here, tokens, starts, total = 0, 0, [], [], 0
        while frame < lengths[row]:
            scores = logits[frame, len(tokens)]
            token, step = scores[:4].argmax(), durations[scores[4:].argmax()] if durations else 0
            total += log_softmax(scores[:4])[token]
            if token != 3:
                tokens, starts, here = [*tokens, token], [*starts, frame], here + 1
            if step := max(step, token == 3 or here == 2):
                frame, here = frame + step, 0
        assert (
            texts(found)[row] == tokens and found.frames[row, : len(tokens), 0].tolist() == starts
        )
        assert found.scores[row] == pytest.approx(total, abs=1e-3)
    assert 0 < found.lengths[0] <= 18


def test_ctc_prefix_scores_are_sums_over_every_alignment():
    logits, chances = noise((1, 7, 3)), Counter()
    for path in itertools.product(range(3), repeat=5):
        text = tuple(symbol for symbol, _ in itertools.groupby(path) if symbol != 2)
        for end in range(len(text) + 2):  # Every prefix, and the text with its end token.
            chances[(*text, 2)[:end]] += np.exp(log_softmax(logits[0], -1)[range(5), path].sum())
    scorer = CtcPrefixScorer.create(logits, np.array([5]))
    state, texts = scorer.start(2, 0), np.array([[2, 0, 0, 1], [2, 1, 0, 1]])
    for place in range(4):
        gains, state = jax.jit(CtcPrefixScorer.step)(scorer, state, texts[:, place])
        for row, prefix in enumerate(map(tuple, texts[:, 1 : place + 1])):
            expected = [chances[*prefix, token] / chances[prefix] for token in range(3)]
            np.testing.assert_allclose(np.exp(gains[row]), expected, atol=1e-5)


def test_each_row_stops_at_its_own_limit_even_if_it_starts_with_the_end_token():
    scorers = Bigram(np.tile([0.9, 0.1], (2, 1))), LengthLimit(jnp.array([3, 1, 3]), 2)
    found, _ = beam_search(scorers, jnp.ones(3, int), 1, 9, 1, wanted=jnp.arange(3) < 2)
    assert texts(found) == [[0, 0, 0], [0], []]
