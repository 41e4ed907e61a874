"""The HMM's arithmetic, beside hmmlearn's and beside enumeration."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import noise
from zoo.classical import Graph, Mixtures, Parameters, Triphones, expectations, maximized
from zoo.classical.decoding import Network, Weights, viterbi_search
from zoo.classical.graphs import contexts_of, transitions_of
from zoo.classical.mixtures import log_densities
from zoo.classical.tying import monophone_tying
from zoo.lm import Ngram, NgramLm
from zoo.losses import Lattice, best_path, best_total, log_total
from zoo.losses.lattice import NEVER

STATES, LENGTHS = 4, np.array([40, 23, 31])
CENTRES = 2 * noise((STATES, 3))
CLIPS = [CENTRES[np.arange(n) * STATES // n] + noise((n, 3), n) for n in LENGTHS]
FRAMES = np.stack([np.pad(x, ((0, 40 - len(x)), (0, 0)), constant_values=9) for x in CLIPS])
MIXTURES = Mixtures(
    np.tile(np.float32([0.3, 0.7]), (STATES, 1)),
    CENTRES[:, None] + noise((STATES, 2, 3), 1) / 2,
    np.exp(noise((STATES, 2, 3), 2) / 4),
)
LOOPS = np.float32([0.8, 0.6, 0.7, 0.5])
expect = jax.jit(expectations, static_argnames="viterbi")


def peer(first, transitions):
    hmm = pytest.importorskip("hmmlearn.hmm", reason="hmmlearn has no wheel for this Python")
    model = hmm.GMMHMM(STATES, 2, n_iter=1, init_params="", params="tmcw")
    model.startprob_, model.transmat_ = first, transitions
    model.weights_, model.means_, model.covars_ = (np.float64(x) for x in MIXTURES)
    model.weights_ /= model.weights_.sum(1, keepdims=True)
    return model


def test_forward_occupancy_and_viterbi_through_any_graph_are_hmmlearns():
    first, transitions = (
        x / x.sum(-1, keepdims=True) for x in (np.arange(1.0, 5), np.exp(np.float64(noise((4, 4)))))
    )
    model, sources = (
        peer(first, transitions),
        np.broadcast_to(np.arange(4)[:, None, None], (4, 3, 4)),
    )
    arcs = jnp.broadcast_to(jnp.log(transitions)[:, None], (4, 3, 4))
    lattice = Lattice(
        arcs, jnp.tile(jnp.log(first), (3, 1)), jnp.zeros((3, 4)), sources=jnp.array(sources)
    )
    scores = jax.vmap(log_densities, (None, 0), 1)(MIXTURES.coefficients(), FRAMES)
    occupancy = jax.grad(lambda x: log_total(x, LENGTHS, lattice).sum())(scores)
    totals, best, paths = (f(scores, LENGTHS, lattice) for f in (log_total, best_total, best_path))
    for row, clip in enumerate(CLIPS):
        (total, shares), (score, path) = model.score_samples(clip), model.decode(clip)
        assert (totals[row], best[row]) == pytest.approx((total, score), rel=1e-5)
        np.testing.assert_allclose(occupancy[: len(clip), row], shares, atol=1e-4)
        assert paths[: len(clip), row].tolist() == path.tolist()


def chain():
    """States in a row. Its last may end a clip at no cost, and so may any other."""
    state = np.arange(STATES)
    weights = np.float32([[0] * STATES, [NEVER, 0, 0, 0]])
    first, last = np.float32([0, NEVER, NEVER, NEVER]), -np.log(1 - LOOPS)
    weights[0, -1] = -np.log(LOOPS[-1])
    graph = Graph(state, state, first, last, np.stack([state, state - 1]).clip(0), weights)
    return Graph.stacked([graph] * 3, 3, 2, STATES)


def test_a_step_of_baum_welch_is_hmmlearns():
    transitions = np.diag(np.append(np.float64(LOOPS[:-1]), 1)) + np.diag(
        1 - np.float64(LOOPS[:-1]), 1
    )
    model, graph = peer(np.eye(STATES)[0], transitions), chain()
    found = jax.device_get(
        expect(Parameters(MIXTURES, LOOPS), FRAMES, LENGTHS, graph, graph.contexts)
    )
    assert found.likelihood == pytest.approx(model.score(np.concatenate(CLIPS), LENGTHS), rel=1e-5)
    (weights, means, variances), loops = maximized(Parameters(MIXTURES, LOOPS), found, np.zeros(3))
    model.fit(np.concatenate(CLIPS), LENGTHS)
    np.testing.assert_allclose(weights, model.weights_, atol=1e-4)
    np.testing.assert_allclose(loops[:-1], np.diag(model.transmat_)[:-1], atol=1e-3)
    is_seen = found.moments[..., 0] >= 3
    np.testing.assert_allclose(means[is_seen], model.means_[is_seen], atol=1e-3)
    # hmmlearn measures the spread around the old means.
    around_old = variances + (means - MIXTURES.means) ** 2
    np.testing.assert_allclose(around_old[is_seen], model.covars_[is_seen], atol=1e-3)
    assert is_seen.sum() >= 6


TEXTS = [[[[1], [2, 1]], [[2]]], [[[2]]], [], [[[1, 2, 1, 2]]] * 4]
GRAPH = Graph.stacked([Graph.of(text, 3, 0.3) for text in TEXTS], 4, 4, 64)


@pytest.mark.parametrize("viterbi", [False, True])
def test_the_likelihood_never_falls_and_a_text_too_long_for_its_clip_counts_for_nothing(viterbi):
    frames, lengths = np.concatenate([FRAMES, FRAMES[:1]]), np.append(LENGTHS, 40)
    flat = Mixtures(np.ones((9, 1)), noise((9, 1, 3)) / 9, np.full((9, 1, 3), 4.0))
    parameters, totals = Parameters(flat.split(np.full(9, 2)), np.full(9, 0.7)), []
    for _ in range(12):
        states = monophone_tying(3).ravel()[GRAPH.contexts]
        found = jax.device_get(expect(parameters, frames, lengths, GRAPH, states, viterbi=viterbi))
        parameters, totals = (
            maximized(parameters, found, np.full(3, 0.05)),
            [*totals, found.likelihood],
        )
        counts = found.moments[..., 0].sum(), found.transitions.sum()
        assert found.unaligned == 1 and counts == pytest.approx([LENGTHS.sum()] * 2, rel=1e-4)
    assert np.diff(totals).min() > -1e-3 and totals[-1] > totals[0] + 100


def through(contexts, scores, loops, tying, combine):
    """The score of one row of states, over all ways to share the frames among them."""
    states, totals = tying.ravel()[contexts], []
    for cuts in itertools.combinations(range(1, len(scores)), len(states) - 1):
        stays = np.diff([0, *cuts, len(scores)])
        heard = scores[np.arange(len(scores)), np.repeat(states, stays)].sum()
        totals.append(
            heard + np.sum((stays - 1) * np.log(loops[states]) + np.log(1 - loops[states]))
        )
    return combine(totals or [-np.inf])


def spellings(text, edge, silence=0.3):
    """Each row of contexts that a text may be said as, with its log probability."""
    chances = [0.9, *[silence] * (len(text) - 1), edge][: len(text) + 1]
    for forms in itertools.product(*text):
        for pauses in itertools.product([0, 1], repeat=len(text) + 1):
            parts = [contexts_of([0], 3) * pauses[0]]
            parts += [
                contexts_of(x, 3) + contexts_of([0], 3) * y
                for x, y in zip(forms, pauses[1:], strict=True)
            ]
            odds = [p if y else 1 - p for p, y in zip(chances, pauses, strict=True)]
            if contexts := [x for part in parts for x in part]:
                yield contexts, math.log(math.prod(odds) / math.prod(map(len, text)))


TYING = np.random.default_rng(0).integers(0, 9, (3, 3, 3, 3))
NINE_LOOPS = np.linspace(0.2, 0.8, 9, dtype=np.float32)


def test_a_graph_sums_every_pronunciation_with_and_without_each_silence():
    scores, states = noise((13, 9)), TYING.ravel()[GRAPH.contexts]
    lattice = GRAPH.lattice(transitions_of(NINE_LOOPS)[states])
    found = log_total(jnp.array(scores[:, states]), jnp.full(4, 13), lattice)
    for text, total in zip(TEXTS[:3], found, strict=False):
        each = [
            x + through(row, scores, NINE_LOOPS, TYING, np.logaddexp.reduce)
            for row, x in spellings(text, 0.9)
        ]
        assert total == pytest.approx(np.logaddexp.reduce(each), abs=1e-4)


def test_the_search_finds_the_best_of_all_texts_under_a_bigram_a_scale_and_a_penalty():
    words = {"a": [[1]], "b": [[2], [1, 2]], "c": [[2, 1]]}
    lm = NgramLm.of(Ngram(2).build(["a b", "b b c", "c a", "a"]))
    vocabulary = [(n, lm.numbers[word], forms) for n, (word, forms) in enumerate(words.items())]
    network = jax.device_put(Network.of(vocabulary, TYING, NINE_LOOPS, 0.3, lm.tables))
    search, winners = jax.jit(viterbi_search, static_argnums=4), set()
    texts = [x for count in range(4) for x in itertools.product(words, repeat=count)]
    priors = 0.6 * lm.score([" ".join(text) for text in texts])
    for seed, bonus in enumerate([-1.0, 0.0, 2.0, 4.0, 1.0]):
        scores = 4 * noise((14, 9), seed)
        expected = {
            text: prior
            + bonus * len(text)
            + max(
                x + 0.5 * through(row, scores[:11], NINE_LOOPS, TYING, max)
                for row, x in spellings([words[word] for word in text], 0.3)
            )
            for text, prior in zip(texts, priors, strict=True)
        }
        tokens, count, score = search(network, Weights(0.5, 0.6, bonus), scores, 11, 8)
        text = tuple([*words][token] for token in tokens[:count][::-1])
        assert score == pytest.approx(max(expected.values()), abs=1e-3) == expected[text]
        winners.add(text)
    assert len(winners) > 2 and search(network, Weights(0.5, 0.6, 0.0), scores, 2, 8)[1] == 0


def test_splitting_keeps_each_states_weight_and_mean():
    grown = MIXTURES.split(np.array([1, 2, 3, 5]))
    assert (grown.weights > 0).sum(1).tolist() == [2, 2, 3, 5]
    before, after = (np.einsum("pm,pmf->pf", *x[:2]) for x in (MIXTURES, grown))
    np.testing.assert_allclose(after, before, atol=1e-5)
    assert len(np.unique(grown.means[3], axis=0)) == 5


def test_a_tree_splits_by_the_neighbour_that_matters_and_places_contexts_it_never_saw():
    """Phones 1 and 2 sound alike, as do 3 and 4. Phone 5 starts differently after either pair."""
    sounds, shape = [0, 5, 5.1, -5, -5.1, 20], (6, 6, 6, 3)
    seen = {(0, phone, 0, place): sounds[phone] for phone in range(5) for place in range(3)}
    seen |= {(left, 5, right, 0): 20 + 9 * (left < 3) for left in (1, 2, 3, 4) for right in (0, 1)}
    seen |= {(0, 5, 0, 1): 20, (3, 5, 2, 1): 21}
    moments = np.array([[60, 60 * x, 60 * (x * x + 1)] for x in seen.values()], float)
    contexts = np.ravel_multi_index(np.array(list(seen)).T, shape)
    tying = Triphones(99, least_frames=200).tying(contexts, moments, 6, np.ones(1))
    first = tying[1:5, 5, :, 0]
    assert tying.max() == 18 and len({*first[:2].ravel()}) == len({*first[2:].ravel()}) == 1
    assert first[0, 0] != first[2, 0]
    assert np.array_equal(Triphones(18).tying(contexts, moments, 6, np.ones(1)), monophone_tying(6))
