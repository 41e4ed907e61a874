import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from tests.helpers import tiny_model, tone
from zoo import Transcript, ZooError
from zoo.inference import Options, render
from zoo.inference.engines import Recognized
from zoo.inference.subtitles import cues_of
from zoo.inference.words import passage_of
from zoo.storage.bundle import ModelSpec
from zoo.text import Characters, LabelTransform

SPEC = ModelSpec(tiny_model(), LabelTransform(), 30.0)


def spoken(text, start=0.0, language="en", samples=None, **options):
    """The transcript of a model that writes a character every 80 ms."""
    tokenizer, frames = Characters().build([text]), 2 * np.arange(len(text))[:, None] + [0, 1]
    samples = tone(440, 0.08 * len(text) + 0.08) if samples is None else samples
    result = Recognized(tokenizer.encode(text), frames, np.full(len(text), np.log(0.5)), language)
    how = Options(**{"word_timestamps": True} | options)
    passage = passage_of(result, samples, round(start * 16_000), how, SPEC, tokenizer)
    return Transcript.of([passage], start + len(samples) / 16_000, language)


def test_sentences_become_segments_and_punctuation_takes_no_time():
    result = spoken('Mr. X paid 3.5%. "Why" ?')
    assert [x.text for x in result.segments] == ["Mr. X paid 3.5%.", '"Why" ?']
    assert [(x.word, x.start) for x in result.words] == [
        ("Mr.", 0),
        ("X", 0.32),
        ("paid", 0.48),
        ("3.5%.", 0.88),
        ('"Why"', 1.44),
    ]
    assert {x.confidence for x in result.words} == {0.5}


def test_a_word_ends_where_its_sound_does():
    samples = np.concatenate([np.zeros(800), tone(440, 0.25), np.zeros(16_000)])
    (word,) = spoken("word", samples=samples).words
    assert (word.start, word.end) == pytest.approx((0.05, 0.3), abs=0.011)


def test_chinese_is_timed_by_character_in_one_script_with_no_added_spaces():
    result = spoken(
        "「我們」用JAX,說話。" + "这是很长的句子" * 8, language="zh", script="simplified"
    )
    assert [x.word for x in result.words[:6]] == ["「我", "们」", "用", "JAX,", "说", "话。"]
    lines = [line for cue in cues_of(result) for line in cue.lines]
    assert "".join(lines) == result.text and 2 < len(lines) < 7 and max(map(len, lines)) <= 21


def test_each_format_as_its_readers_expect_it():
    result = spoken("a<i> &{b} -->", start=3599.9)
    assert render(result, "srt") == "1\n00:59:59,900 --> 01:00:01,020\na‹i› &｛b｝ --›\n\n"
    assert (
        render(result, "vtt")
        == "WEBVTT\n\n00:59:59.900 --> 01:00:01.020\na&lt;i&gt; &amp;{b} --&gt;\n\n"
    )
    assert render(result, "ctm", "my talk").splitlines()[0] == "my_talk 1 3599.900 0.400 a<i> 0.500"
    assert json.loads(render(result, "jsonl"))["words"][0] == {
        "word": "a<i>",
        "start": 3599.9,
        "end": 3600.3,
        "confidence": 0.5,
    }


def test_no_speech_gives_valid_empty_files_and_no_word_times_an_error():
    nothing = Transcript.of([], 1.0, None)
    assert [render(nothing, x) for x in ("txt", "srt", "vtt", "ctm")] == [
        "\n",
        "",
        "WEBVTT\n\n",
        "",
    ]
    assert json.loads(render(nothing, "jsonl", words=True))["words"] == []
    with pytest.raises(ZooError, match="word_timestamps=True"):
        render(spoken("word", word_timestamps=False), "srt")


@given(
    st.lists(st.text("ab,.'好", min_size=1, max_size=12).map("x{}".format), min_size=1, max_size=60)
)
def test_subtitles_hold_all_the_text_in_short_ordered_cues(words):
    result = spoken(" ".join(words))
    cues = cues_of(result)
    assert "".join(line for cue in cues for line in cue.lines).replace(" ", "") == "".join(words)
    assert all(len(x.lines) <= 2 and max(map(cell_len, x.lines)) <= 42 for x in cues)
    assert all(0 < x.end - x.start <= 7.001 for x in cues)
    times = [time for cue in cues for time in (cue.start, cue.end)]
    assert times == sorted(times) and times[-1] <= result.duration
