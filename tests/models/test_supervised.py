import itertools

import jax
import numpy as np
import pytest

from tests.helpers import noise, tiny_model
from zoo import ZooError, losses, nn
from zoo.data import Batch
from zoo.models import NeuralTransducer, ScheduledSampling, Supervised, Targets

KEY = jax.random.key(0)
BATCH = Batch(
    noise((2, 6400)),
    np.array([6400, 0]),
    np.array([[1, 2, 4], [0, 0, 0]]),
    np.array([2, 0]),
    np.array([True, False]),
    np.zeros((2, 2), np.uint32),
)


def random_like(shapes, scale=0.3):
    return jax.tree.map(lambda x: scale * noise(x.shape, x.size), shapes)


def test_each_term_of_a_hybrid_is_its_own_loss_with_its_weight():
    objective = Supervised(ctc_weight=0.4, intermediate_layers=(1,), label_smoothing=0.1)
    heads = {"decoder": nn.TransformerDecoder(0, 8, 1, 2, 8, dropout=0), "normalization": "none"}
    model = objective.prepare(tiny_model(nn.TdnnEncoder(8, (1, 1), dropout=0), **heads), 5)
    variables = random_like(model.shapes())
    outcome = jax.jit(lambda: objective(model, variables, BATCH, KEY, 0))()
    assert outcome.weights == pytest.approx({"ctc": 0.28, "ctc_1": 0.12, "decoder": 0.6})

    shallow = model.clone(encoder=model.encoder.clone(dilations=(1,)))
    full, inner = (
        jax.jit(x.apply)(variables, *BATCH[:2], np.array([[5, 1, 2]] * 2)) for x in (model, shallow)
    )
    expected = {
        "ctc": (losses.ctc_loss(full["ctc"], full["lengths"], *BATCH[2:4])[0], 2),
        "ctc_1": (losses.ctc_loss(inner["ctc"], inner["lengths"], *BATCH[2:4])[0], 2),
        "decoder": (
            losses.cross_entropy(full["decoder"], np.array([[1, 2, 5]]), np.array([3]), 0.1)[0],
            3,
        ),
    }
    for name, term in expected.items():
        np.testing.assert_allclose(outcome.losses[name], term, rtol=1e-5)


@pytest.mark.parametrize(
    ("objective", "reason"),
    [
        (Supervised(fast_emit=0.1), "SpeechModel.transducer"),
        (Supervised(guidance_weight=1), "SpeechModel.decoder"),
        (Supervised(intermediate_layers=(3,)), "exposes 2 layers"),
    ],
)
def test_a_setting_that_the_model_cannot_use_is_refused(objective, reason):
    model = tiny_model()
    with pytest.raises(ZooError, match=reason):
        jax.eval_shape(lambda x: objective(model, x, BATCH, KEY, 0), model.shapes())


def test_scheduled_sampling_swaps_a_tenth_for_what_the_step_before_predicted():
    history, predicted = np.full((100, 101), 7), np.tile(np.arange(101) % 5, (100, 1))
    mixed = ScheduledSampling()(history, 50 * np.eye(8)[predicted], jax.random.split(KEY, 100))
    swapped = np.asarray(mixed != 7)
    assert swapped[:, 1:].mean() == pytest.approx(0.1, abs=0.01) and not swapped[:, 0].any()
    np.testing.assert_array_equal(mixed[swapped], np.roll(predicted, 1, 1)[swapped])


def test_the_neural_transducers_own_path_is_the_best_of_all_over_two_blocks():
    """With two blocks, keeping one history for each count of labels loses nothing."""
    speller = nn.LstmDecoder(width=6, attention=nn.AdditiveAttention(4))
    head, labels = NeuralTransducer(block=3, speller=speller).sized(4), noise((6, 3)).argsort(1)
    states, lengths, counts = 3 * noise((6, 6, 5)), np.array([6, 5, 4, 6, 6, 6]), np.full(6, 3)
    inputs = states, lengths, Targets(labels, counts)
    variables = random_like(jax.eval_shape(lambda: head.init(KEY, *inputs, method="loss")), 1)

    def loss(head, frames):
        return head.apply(
            variables, states, lengths, Targets(labels, counts, frames), method="loss"
        )

    ways = np.array(list(itertools.combinations_with_replacement((0, 3), 3)))
    given = np.broadcast_to(ways[:, None, :, None], (4, 6, 3, 2))
    every = jax.jit(jax.vmap(lambda frames: loss(head, frames)))(given)
    own = jax.jit(lambda: loss(head.clone(alignment="own"), None))()
    np.testing.assert_allclose(own, every.min(0), rtol=1e-5)
    assert len(set(every.argmin(0).tolist())) > 1
