import numpy as np
import pytest

from tests.helpers import HELLO, noise, tone
from zoo.audio import read_audio
from zoo.inference.engines import Recognized
from zoo.inference.speech_detection import is_invented


def written(count, confidence, **signals):
    scores = np.full(count, np.log(confidence))
    return Recognized(list(range(count)), np.zeros((count, 2), int), scores, None, **signals)


DOUBTFUL = written(2, 0.3)


def test_text_is_dropped_only_if_the_model_and_the_detector_both_doubt_it():
    hiss = 0.1 * noise(48_000)
    assert not is_invented(written(20, 0.95), hiss, 16_000)
    for result in (
        DOUBTFUL,
        written(3, 0.99),
        written(99, 0.99, looping=True),
        written(20, 0.95, no_speech_probability=0.7),
    ):
        assert is_invented(result, hiss, 16_000)
    assert is_invented(DOUBTFUL, tone(440, 3), 16_000)


@pytest.mark.parametrize("gain", [1, 0.001])
def test_one_word_in_a_long_piece_is_heard_at_any_level(gain):
    word, samples = read_audio(HELLO)[:12_000], 0.003 * noise(400_000)
    samples[330_000:342_000] += word
    assert not is_invented(DOUBTFUL, gain * samples, 16_000)


@pytest.mark.slow
def test_real_noise_and_music_are_told_from_single_digits_and_other_languages(speech_data):
    def share_dropped(paths):
        return np.mean([is_invented(DOUBTFUL, read_audio(path), 16_000) for path in paths])

    assert share_dropped((speech_data / "nonspeech").glob("*.ogg")) >= 18 / 20
    assert share_dropped((speech_data / "fsdd" / "recordings").glob("*_[0-1].*")) <= 0.01
    assert share_dropped((speech_data / "fleurs").glob("*0.ogg")) == 0
