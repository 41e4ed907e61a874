import dataclasses
import re

import numpy as np
import pytest

import zoo
from tests.helpers import HELLO, downloaded
from zoo.audio import Clip, read_audio
from zoo.inference.loading import read_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder():
    return downloaded("facebook/wav2vec2-base-960h")


@pytest.fixture(scope="module")
def recognizer(folder):
    """It cuts at 4 s, so that short recordings have seams."""
    bundle = read_model(str(folder))
    return zoo.Recognizer(bundle._replace(spec=dataclasses.replace(bundle.spec, max_seconds=4.0)))


def test_a_repeated_word_survives_wherever_the_seam_falls(recognizer):
    hello = recognizer.transcribe(HELLO, word_timestamps=True).words[0]
    word = np.pad(read_audio(Clip(HELLO, 0, hello.end)), 1600)
    recordings = [np.concatenate([np.zeros(shift), *[word] * 7]) for shift in (0, 3000, 6000)]
    for result in recognizer.transcribe(recordings, sample_rate=16_000):
        assert result.duration > 4 and len(result.text.split()) == 7


def test_word_times_agree_with_a_forced_aligner(recognizer, speech_data):
    lines = (speech_data / "longform" / "chapter.ctm").read_text().splitlines()
    aligned = [(word, float(start)) for _, _, start, _, word in map(str.split, lines)]
    result = recognizer.transcribe(
        Clip(speech_data / "longform" / "chapter.flac", 0, 14), word_timestamps=True
    )
    errors = [
        min((abs(x.start - start) for word, start in aligned if word == x.word), default=9)
        for x in result.words
    ]
    assert len(errors) > 40 and np.median(errors) <= 0.045


def test_the_command_writes_subtitles(cli, folder, tmp_path):
    assert (
        cli("transcribe", HELLO, "--model", folder, "--format", "vtt", "--output-dir", tmp_path)[0]
        == 0
    )
    assert re.match(
        r"WEBVTT\n\n00:00:00\.\d+ --> .*\n.* WELCOME", (tmp_path / "hello.vtt").read_text()
    )
