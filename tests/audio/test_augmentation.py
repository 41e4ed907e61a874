import jax
import numpy as np

from tests.helpers import tone
from zoo.audio import SpecAugment, change_speed


def test_speed_changes_length_and_pitch():
    faster = change_speed(tone(1000, 1.1), 1.1, 16_000)
    np.testing.assert_allclose(faster[200:-200], tone(1100)[200:-200], atol=1e-3)


def test_masks_keep_to_their_limits_and_follow_each_rows_key():
    augment = SpecAugment(frequency_masks=1, frequency_width=5, time_masks=1, time_fraction=0.2)
    keys, lengths = jax.random.split(jax.random.key(0), 200), np.full(200, 50)
    masked = np.asarray(augment(np.ones((200, 80, 20)), lengths, keys)) == 0
    assert set(masked.all(1).sum(1)) == set(range(6))
    assert set(masked.all(2).sum(1)) == set(range(11))
    assert not masked.all(2)[:, 50:].any()
    alone = augment(np.ones((1, 50, 20)), lengths[:1], keys[7:8]) == 0
    np.testing.assert_array_equal(alone[0], masked[7, :50])
