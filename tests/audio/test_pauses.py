import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import noise
from zoo.audio import cut_at_pauses


@given(st.integers(0, 200_000), st.integers(500, 90_000))
def test_pieces_join_to_the_recording_however_it_is_read(length, block):
    samples = noise(length)
    blocks = [samples[start : start + block] for start in range(0, length, block)]
    pieces = list(cut_at_pauses(blocks, 32_000, 16_000))
    np.testing.assert_array_equal(np.concatenate(pieces), samples)
    assert max(map(len, pieces)) <= 32_000
    assert list(map(len, pieces)) == list(map(len, cut_at_pauses([samples], 32_000, 16_000)))


def test_the_cut_falls_in_the_pause_and_not_in_a_stop_consonant():
    samples = noise(40 * 16_000)
    samples[22 * 16_000 :][:6400] *= 0.01
    samples[28 * 16_000 :][:800] = 0
    first, _ = cut_at_pauses([samples], 30 * 16_000, 16_000)
    assert 22.1 < len(first) / 16_000 < 22.3


def test_a_full_piece_ends_at_the_last_clear_pause():
    samples = noise(40 * 16_000)
    for second, level in (18, 0), (27, 0.02), (29, 0.4):
        samples[second * 16_000 :][:6400] *= level
    ends = [
        len(next(cut_at_pauses([samples], 30 * 16_000, 16_000, x))) / 16_000 for x in (False, True)
    ]
    assert ends == [pytest.approx(18.2, abs=0.1), pytest.approx(27.2, abs=0.1)]
