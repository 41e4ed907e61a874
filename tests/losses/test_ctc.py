import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import noise
from zoo.losses import ctc_loss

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
