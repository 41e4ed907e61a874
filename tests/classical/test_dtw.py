import jax
import librosa
import numpy as np
import pytest

from tests.helpers import noise
from zoo.classical import Dtw, dtw_distances
from zoo.classical.dtw import discriminants, projected

LENGTHS = np.array([17, 30, 9, 12, 25])


@pytest.mark.parametrize("band", [None, 0.3, 0.12])
def test_distances_are_librosas_whatever_the_padding(band):
    query, templates = noise((20, 6)), noise((5, 30, 6), 1)
    limits = {"global_constraints": True, "band_rad": band} if band else {}
    expected = [
        librosa.sequence.dtw(query[:17].T, x[:length].T, backtrack=False, **limits)[-1, -1]
        for x, length in zip(templates, LENGTHS, strict=True)
    ]
    found = jax.jit(dtw_distances)(query, templates, LENGTHS, band, 17)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_slower_copy_is_at_no_distance_and_a_band_of_nothing_leaves_no_path():
    query = noise((6, 4))
    slower = query[None, [0, 0, 1, 2, 2, 2, 3, 4, 5, 5]]
    assert dtw_distances(query, slower)[0] == pytest.approx(0, abs=0.02)
    assert dtw_distances(query, query[None], band=0.01)[0] == np.inf


def test_a_pattern_ignores_quiet_edges_padding_and_gain():
    word, quiet = noise((12, 3)) / 9 + [5, 0, 0], np.zeros((7, 3))
    clip = np.concatenate([quiet, word + np.array([2, 0, 0]), quiet, noise((4, 3)) * 99])
    pattern, edges = Dtw(frames=6).pattern(clip, np.int32(26))
    expected = word.reshape(6, 2, 3).mean(1)
    expected[:, 0] -= expected[:, 0].max()
    np.testing.assert_allclose(pattern, expected, atol=1e-5)
    assert edges.tolist() == [7, 19]


def test_the_discriminants_play_down_what_varies_within_a_word():
    classes = np.arange(40) % 2
    patterns = noise((40, 3, 2)) * [0.1, 10] + (2 * classes - 1)[:, None, None] * [1, 0]
    frames = projected(patterns, *discriminants(patterns, classes)).reshape(40, -1)
    assert np.array_equal(frames @ frames[0] > 0, classes == 0)
