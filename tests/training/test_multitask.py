"""Tones stand for speech: each pitch is a word, and each language has pitches of its own."""

import numpy as np
import pytest
import soundfile

import zoo
from tests.helpers import read_jsonl, tone, write_jsonl
from zoo import ZooError
from zoo.data import Utterance
from zoo.data.segments import cut_at_segments
from zoo.training import read_config

WORDS = {"de": {"eins": 300, "zwei": 800}, "es": {"uno": 1800, "dos": 3500}}
ENGLISH = {"eins": "one", "zwei": "two", "uno": "one", "dos": "two"}
TINY = """
WhisperLogMel.frames = 128
WhisperLogMel.mels = 12
Recipe.units = @Words()
SpeechModel.subsampling = @FrameStacking()
FrameStacking.factor = 8
TransformerEncoder.width = 32
TransformerEncoder.layers = 1
TransformerEncoder.heads = 2
TransformerEncoder.hidden = 64
TransformerEncoder.dropout = 0.0
TransformerDecoder.width = 48
TransformerDecoder.layers = 1
TransformerDecoder.heads = 2
TransformerDecoder.hidden = 96
TransformerDecoder.dropout = 0.0
TransformerDecoder.max_positions = 24
Supervised.spec_augment = None
Batching.seconds = 11
Batching.speeds = (1.0,)
Recipe.steps = 900
AdamW.learning_rate = 5e-3
AdamW.warmup_steps = 30
""".strip().splitlines()
UNGUARDED = {"speech_detection": False, "fallback": False}


def utterance(folder, language, first, second, pause):
    """Each word sounds for 0.2 s in a segment of 0.24 s."""
    samples, starts = np.zeros(16_000), (0.08, 0.32 + pause)
    for word, start in zip((first, second), starts, strict=True):
        samples[round(start * 16_000) :][:3200] = tone(WORDS[language][word], 0.2)
    soundfile.write(path := folder / f"{first}-{second}-{pause}.wav", samples, 16_000)
    segments = zip((first, second), starts, strict=True)
    return {
        "id": path.stem,
        "audio": str(path),
        "duration": 1.0,
        "language": language,
        "text": f"{first} {second}",
        "translation": f"{ENGLISH[first]} {ENGLISH[second]}",
        "segments": [{"start": x, "end": x + 0.24, "text": word} for word, x in segments],
    }


@pytest.mark.slow
def test_a_tiny_model_returns_language_translation_and_times(tmp_path):
    rows = [
        utterance(tmp_path, language, *order, pause)
        for language, words in WORDS.items()
        for order in (list(words), list(words)[::-1])
        for pause in (0.08, 0.4)
    ]
    write_jsonl(
        tmp_path / "train.jsonl", [x | {"id": f"{x['id']}-{n}"} for x in rows for n in "ab"]
    )
    write_jsonl(tmp_path / "dev.jsonl", rows[2:6])
    zoo.train("multitask", tmp_path / "run", tmp_path, bindings=TINY)
    assert read_jsonl(tmp_path / "run" / "metrics.jsonl")[-1]["dev_wer"] == 0
    zoo.export(tmp_path / "run", tmp_path / "export")
    recognizer, clips = zoo.load(tmp_path / "export"), [row["audio"] for row in rows]

    heard = recognizer.transcribe(clips, word_timestamps=True, **UNGUARDED)
    translated = recognizer.transcribe(clips, task="translate", **UNGUARDED)
    for row, result, translation in zip(rows, heard, translated, strict=True):
        assert (result.language, result.text) == (row["language"], row["text"])
        assert translation.text == row["translation"]
        expected = [(x["start"], x["end"]) for x in row["segments"]]
        np.testing.assert_allclose([(x.start, x.end) for x in result.words], expected, atol=0.06)
    silence = recognizer.transcribe(np.zeros(16_000), sample_rate=16_000)
    assert not silence.text and heard[0].no_speech_probability < 0.1
    with pytest.raises(ZooError, match="prompt"):
        recognizer.transcribe(clips[0], prompt="eins")


def test_a_long_timed_utterance_is_cut_into_runs_of_whole_segments(tmp_path):
    times = {"c": (31, 45), "a": (2, 10), "b": (12, 30)}
    segments = [{"start": start, "end": end, "text": x} for x, (start, end) in times.items()]
    talk = Utterance(
        "talk", tmp_path, None, 100, 50, tags={"segments": segments, "translation": "x"}
    )
    first, second = cut_at_segments(talk, 30)
    assert [(x.text, x.offset, x.duration) for x in (first, second)] == [
        ("a b", 102, 28),
        ("c", 131, 14),
    ]
    assert first.tags["segments"][1] == {"start": 10, "end": 28, "text": "b"}
    assert first.tags["translation"] is None
    (whole,) = cut_at_segments(talk, 50)
    assert (whole.offset, whole.duration, whole.tags["translation"]) == (100, 50, "x")


@pytest.mark.parametrize(
    ("segments", "reason"),
    [
        ("0-1", "must be a list"),
        ([{"start": 0, "text": "a"}], "must be a list"),
        ([{"start": 0, "end": 3, "text": "a"}, {"start": 2, "end": 4, "text": "b"}], "from 2 to 4"),
        ([{"start": 100, "end": 900, "text": "a"}], "from 100 to 900"),
    ],
)
def test_faulty_segments_are_named(segments, reason, tmp_path):
    with pytest.raises(ZooError, match=f"talk.*{reason}"):
        list(
            cut_at_segments(Utterance("talk", tmp_path, "a", 0, 5, tags={"segments": segments}), 30)
        )


def test_multitask_training_names_the_model_that_it_needs():
    with pytest.raises(ZooError, match="WhisperLogMel"):
        read_config("quickstart", ["Recipe.multitask = @Multitask()"])
