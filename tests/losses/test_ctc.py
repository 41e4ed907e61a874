import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from scipy.stats import entropy

from tests.helpers import noise
from zoo.losses import consistency_loss, cross_entropy, ctc_best_path, ctc_loss, ctc_occupancy

loss_of = jax.jit(ctc_loss, static_argnames="blank")


@given(st.lists(st.integers(0, 1), max_size=3), st.integers(0, 5), st.sampled_from([0, 2]))
def test_the_loss_equals_a_sum_over_every_alignment(labels, frames, blank):
    labels, logits = [label + (blank == 0) for label in labels], noise((1, 5, 3), frames)
    probabilities, total = np.asarray(jax.nn.softmax(logits[0])), 0.0
    for path in itertools.product(range(3), repeat=frames):
        if [symbol for symbol, _ in itertools.groupby(path) if symbol != blank] == labels:
            total += probabilities[np.arange(frames), np.array(path, int)].prod()
    padded = np.array([[*labels, 99, 99, 99][:3]])
    loss = loss_of(logits, np.array([frames]), padded, np.array([len(labels)]), blank=blank)
    assert np.exp(-loss[0]) == pytest.approx(total, rel=1e-4)


def test_an_impossible_target_is_infinite_and_has_no_gradient():
    def losses(logits):
        return ctc_loss(logits, jnp.array([3, 4]), jnp.array([[1, 1, 2]] * 2), jnp.array([3, 3]), 0)

    values, pull_back = jax.vjp(losses, jnp.zeros((2, 4, 3)))
    assert values[0] == np.inf and values[1] == pytest.approx(4 * np.log(3))
    (gradient,) = pull_back(jnp.ones(2))
    assert not gradient[0].any() and gradient[1].any()


def test_loss_and_gradient_match_optax_in_float64_on_long_ragged_rows():
    logits, labels = 3 * noise((3, 800, 20)), np.random.default_rng(0).integers(1, 20, (3, 150))
    lengths, counts = np.array([800, 411, 30]), np.array([150, 9, 0])
    ours = jax.value_and_grad(lambda x: ctc_loss(x, lengths, labels, counts, 0).sum())(logits)
    paddings = np.arange(800) >= lengths[:, None], np.arange(150) >= counts[:, None]
    with jax.enable_x64():
        theirs = jax.value_and_grad(
            lambda x: optax.ctc_loss(x, 1.0 * paddings[0], labels, 1.0 * paddings[1]).sum()
        )(logits.astype(np.float64))
    assert float(ours[0]) == pytest.approx(float(theirs[0]), rel=1e-5)
    np.testing.assert_allclose(ours[1], theirs[1], atol=3e-4)


def test_the_gradient_passes_a_numeric_check():
    inputs = np.array([6, 4]), np.array([[1, 1, 0], [2, 0, 0]]), np.array([3, 1])
    check_grads(lambda x: loss_of(x, *inputs), [noise((2, 6, 4))], 1, ["rev"], 2e-3, 2e-3, 1e-2)


def test_the_best_path_and_the_occupancy_are_those_of_every_alignment():
    logits, inputs = noise((1, 8, 3)), (np.array([6]), np.array([[0, 0, 1, 9]]), np.array([3]))
    probabilities, paths = np.asarray(jax.nn.softmax(logits[0])), []
    for path in itertools.product(range(3), repeat=6):
        runs = [(x, [t for t, _ in run]) for x, run in itertools.groupby(enumerate(path), _second)]
        if [symbol for symbol, _ in runs if symbol != 2] == [0, 0, 1]:
            spans = [[run[0], run[-1] + 1] for symbol, run in runs if symbol != 2]
            paths.append((probabilities[range(6), path].prod(), spans))
    assert jax.jit(ctc_best_path)(logits, *inputs)[0, :3].tolist() == max(paths)[1]
    expected = np.zeros((4, 8))
    for weight, spans in paths:
        for place, span in enumerate(spans):
            expected[place, slice(*span)] += weight / sum(path[0] for path in paths)
    np.testing.assert_allclose(jax.jit(ctc_occupancy)(logits, *inputs)[0], expected, atol=1e-5)


def _second(pair):
    return pair[1]


def test_consistency_is_the_mean_divergence_and_pulls_each_view_towards_the_other():
    first, second = noise((1, 5, 4)), noise((1, 5, 4), 1)
    loss, gradient = jax.value_and_grad(lambda x: consistency_loss(x, second, np.array([3]))[0])(
        first
    )
    p, q = (np.asarray(jax.nn.softmax(x[0, :3])) for x in (first, second))
    assert loss == pytest.approx((entropy(p, q, axis=1) + entropy(q, p, axis=1)).sum() / 2, 1e-5)
    np.testing.assert_allclose(gradient[0], np.pad((p - q) / 2, ((0, 2), (0, 0))), atol=1e-6)


def test_smoothed_cross_entropy_matches_optax_and_passes_over_padding():
    logits, labels = noise((1, 4, 6)), np.array([[5, 0, 2, 1]])
    targets = optax.smooth_labels(jax.nn.one_hot(labels, 6), 0.1)
    expected = optax.softmax_cross_entropy(logits, targets)[0, :3].sum()
    assert cross_entropy(logits, labels, np.array([3]), 0.1)[0] == pytest.approx(float(expected))
