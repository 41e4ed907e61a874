import jax
import librosa
import numpy as np
import pytest

from tests.helpers import HELLO, noise
from zoo.audio import LogMel, Mfcc, Spectrogram, read_audio
from zoo.audio.room_tone import with_room_tone

SPEECH = read_audio(HELLO)[:20_050] + 1e-2 * noise(20_050)
STFT = {"n_fft": 512, "win_length": 400, "hop_length": 160}


def run(front_end, samples, length):
    features, frames = jax.jit(front_end)(samples[None], np.array([length]))
    assert features.shape[2] == front_end.size
    return np.asarray(features[0, : frames[0]])


def test_the_spectrogram_matches_librosa():
    expected = np.abs(librosa.stft(SPEECH, **STFT)).T
    np.testing.assert_allclose(
        np.exp(run(Spectrogram(), SPEECH, len(SPEECH)) / 2), expected, atol=2e-4
    )


def test_log_mel_matches_librosa():
    expected = np.log(librosa.feature.melspectrogram(y=SPEECH, sr=16_000, n_mels=80, **STFT)).T
    np.testing.assert_allclose(run(LogMel(), SPEECH, len(SPEECH)), expected, atol=1e-3)


def test_mfcc_and_deltas_match_librosa():
    power = librosa.feature.melspectrogram(y=SPEECH, sr=16_000, n_mels=40, **STFT)
    orders = [librosa.feature.mfcc(S=librosa.power_to_db(power, top_db=None), n_mfcc=13)]
    for _ in range(2):
        orders.append(librosa.feature.delta(orders[-1], width=5, mode="nearest"))
    np.testing.assert_allclose(
        run(Mfcc(), SPEECH, len(SPEECH)), np.concatenate(orders).T, atol=1e-3
    )


@pytest.mark.parametrize("front_end", [Spectrogram(), LogMel(), Mfcc()])
def test_noise_in_the_padding_changes_nothing(front_end):
    padded = np.concatenate([SPEECH, noise(5000)])
    np.testing.assert_allclose(
        run(front_end, padded, len(SPEECH)), run(front_end, SPEECH, len(SPEECH)), atol=1e-4
    )


@pytest.mark.parametrize("front_end", [LogMel(), Mfcc()])
def test_a_frame_depends_only_on_its_stated_context(front_end):
    before, after = front_end.context
    changed, kept = noise(len(SPEECH), 1), slice(8000 - before, 8000 + after + 1)
    changed[kept] = SPEECH[kept]
    frames = [run(front_end, samples, len(SPEECH))[50] for samples in (changed, SPEECH)]
    np.testing.assert_allclose(*frames, atol=1e-4)


def test_room_tone_fills_digital_silence_alone_whatever_the_padding():
    clip = np.concatenate([np.zeros(1600), noise(3200) / 1000, noise(1600, 1), np.zeros(800)])
    batch = np.stack([np.pad(clip, (0, 999)), np.zeros(len(clip) + 999)])
    filled, silent = np.asarray(with_room_tone(batch, np.array([len(clip)] * 2), 160))
    np.testing.assert_allclose(filled[1600:6400], clip[1600:6400])
    assert [filled[:1600].std(), filled[6400:7200].std()] == pytest.approx([0.001] * 2, rel=0.1)
    np.testing.assert_allclose(with_room_tone(clip[None], np.array([7200]), 160)[0], filled[:7200])
    assert not silent.any()
