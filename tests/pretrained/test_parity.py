import json
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

import zoo
from tests.helpers import HELLO
from zoo.audio import read_audio

pytestmark = [pytest.mark.slow, pytest.mark.peers]


def compare(peers, name, clips, folder):
    """Checks the logits of the first clips, and returns the share of equal texts."""
    script = Path(__file__).with_name("reference.py")
    subprocess.run([peers, script, name, folder / "reference.npz", *clips], check=True)
    reference, recognizer = np.load(folder / "reference.npz"), zoo.load(name, dtype="float32")
    for number, samples in enumerate(map(read_audio, clips[:3])):
        inputs = samples[None], np.array([len(samples)]), reference[f"tokens{number}"]
        logits = jax.jit(recognizer.model.apply)(recognizer.params, *inputs)["decoder"]
        np.testing.assert_allclose(logits, reference[f"logits{number}"], atol=1e-3, rtol=0)
    ours = [result.text for result in recognizer.transcribe(clips)]
    return np.mean([a == b for a, b in zip(ours, json.loads(str(reference["texts"])), strict=True)])


def test_whisper_tiny_equals_transformers_on_librispeech(peers, speech_data, tmp_path):
    clips = sorted((speech_data / "librispeech").rglob("*.flac"))
    assert compare(peers, "openai/whisper-tiny", clips[::3], tmp_path) >= 0.98


def test_an_english_only_whisper_equals_transformers(peers, tmp_path):
    assert compare(peers, "openai/whisper-tiny.en", [HELLO], tmp_path) == 1
