"""Whisper's retries, with a script in place of the compiled programs."""

import numpy as np
import pytest

import zoo
from tests.helpers import noise
from zoo.inference import whisper_engine
from zoo.inference.whisper_engine import Attempt, WhisperEngine
from zoo.inference.whisper_programs import Heard
from zoo.models import WhisperTokens
from zoo.pretrained.whisper import translate_config
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import Characters, LabelTransform

LETTERS = Characters().build(["abcdefn "])


def scripted(monkeypatch, answer):
    """A piece's loudness is its chance of being English. `answer` gives (score, looping)."""

    def listen(variables, samples, lengths):
        english = samples.std(1) * np.sqrt(samples.shape[1] / np.maximum(lengths, 1))
        return Heard([], np.stack([english, 1 - english], 1), np.zeros(len(samples)))

    def attempt(self, variables, memories, lengths, asked, options, steering, temperature):
        made = {}
        for row, result in asked.items():
            score, looping = answer(lengths[row], temperature)
            tokens = LETTERS.encode(f"{result.language} {'abcdef'[round(5 * temperature)]}")
            fields = {
                "frames": np.zeros((4, 2), int),
                "scores": np.full(4, score),
                "looping": looping,
            }
            made[row] = Attempt(result._replace(tokens=tokens, **fields), score)
        return made

    monkeypatch.setattr(whisper_engine, "compiled", lambda *_: listen)
    monkeypatch.setattr(WhisperEngine, "_attempt", attempt)
    sizes = dict.fromkeys(["d_model", "vocab_size", "num_mel_bins", "max_target_positions"], 8)
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_{name}": 1 for name in ("layers", "attention_heads", "ffn_dim")}
    model = translate_config(sizes | {"max_source_positions": 1500})
    tokens = WhisperTokens(0, 0, 0, (("en", 1), ("de", 2)), (), (), ())
    return zoo.Recognizer(
        Bundle(ModelSpec(model, LabelTransform(), 30.0, ("en", "de"), tokens), LETTERS, {})
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, ["en a", "en c", "en d", "en a", "en a"]), ({"fallback": False}, ["en a"] * 5)],
)
def test_each_piece_is_retried_until_believable_or_else_keeps_its_best(
    options, expected, monkeypatch, caplog
):
    def answer(length, temperature):
        return {
            31_000: (-0.9 + temperature, False),
            32_000: (-0.1, temperature < 0.3),
            33_000: (-2 - abs(temperature - 0.6), False),
            34_000: (-temperature, True),
            8000: (temperature - 2, False),
        }[length]

    clips = [noise(length) for length in (31_000, 32_000, 33_000, 34_000, 8000)]
    recognizer = scripted(monkeypatch, answer)
    results = recognizer.transcribe(clips, sample_rate=16_000, speech_detection=False, **options)
    assert [result.text for result in results] == expected
    assert caplog.text.count("repeats itself") == (2 if options else 1)


def test_a_recording_changes_language_only_on_firm_evidence(monkeypatch):
    pause, recognizer = np.zeros(8000), scripted(monkeypatch, lambda *_: (-0.1, False))
    parts = [x for english in (0.95, 0.4, 0.05) for x in (english * noise(400_000), pause)]
    results = recognizer.transcribe(
        [np.concatenate(parts), parts[2]], sample_rate=16_000, speech_detection=False
    )
    assert [result.text for result in results] == ["en a en a de a", "de a"]
