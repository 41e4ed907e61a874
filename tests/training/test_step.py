import dataclasses
import functools

import jax
import numpy as np
import pytest

from tests.helpers import noise, tiny_model
from zoo import audio, nn
from zoo.data import Batch
from zoo.models import Supervised
from zoo.training import AdamW, Mesh, Recipe
from zoo.training.step import initial_state, train_step


def test_a_batch_in_uneven_parts_gives_the_same_step_and_the_average_follows():
    model = tiny_model(nn.TransformerEncoder(8, 1, 2, 8), nn.FrameStacking())
    objective = Supervised(audio.SpecAugment(), consistency_weight=0.2)
    recipe = Recipe(model, 10, objective, optimizer=AdamW(warmup_steps=0, ema=0.99))
    batch = Batch(
        noise((6, 8000)),
        np.array([8000, 7000, 700, 5000, 0, 0]),
        np.arange(24).reshape(6, 4) % 5,
        np.array([4, 3, 4, 1, 0, 0]),
        np.arange(6) < 4,
        np.arange(12, dtype=np.uint32).reshape(6, 2),
    )
    state = jax.jit(functools.partial(initial_state, recipe, model))(0)

    def step(parts, remat):
        own = dataclasses.replace(recipe, mesh=Mesh(accumulation=parts, remat=remat))
        cut = jax.tree.map(lambda x: x.reshape(parts, -1, *x.shape[1:]), batch)
        return jax.jit(functools.partial(train_step, own, model))(state, cut, 0)

    (whole, metrics), (parted, others) = step(1, "none"), step(3, "layers")
    close = functools.partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-6)
    jax.tree.map(close, (whole.optimizer, metrics), (parted.optimizer, others))
    assert metrics["unaligned_clips"] == 1
    expected = jax.tree.map(lambda x, y: 0.1 * x + 0.9 * y, state.variables, whole.variables)
    jax.tree.map(close, whole.average, expected)


@pytest.mark.parametrize(
    ("decay", "halfway", "end"),
    [
        ("cosine", 0.505, 0.01),
        ("linear", 0.505, 0.01),
        ("exponential", 0.1, 0.01),
        ("inverse_sqrt", (20 / 60) ** 0.5, (20 / 100) ** 0.5),
        ("constant", 1, 1),
    ],
)
def test_a_schedule_warms_up_holds_and_decays(decay, halfway, end):
    schedule = AdamW(1.0, warmup_steps=9, decay=decay, hold_steps=11).schedule(100)
    found = [schedule(step) for step in (0, 4, 9, 19, 20, 60, 100)]
    np.testing.assert_allclose(found, [0.1, 0.5, 1, 1, 1, halfway, end], rtol=1e-5)
