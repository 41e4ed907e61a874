"""Streams of models that need their whole input."""

import itertools

import numpy as np
import pytest

import zoo
from tests.helpers import HELLO, noise, tiny_model
from tests.inference.test_streams import LETTERS, RATE, bundle_of
from zoo import nn
from zoo.inference.engines import Recognized
from zoo.inference.head_engine import HeadEngine
from zoo.inference.streaming.agreement import Said, after, agreeing
from zoo.inference.transcript import Word
from zoo.text import Characters


def said(text, start=0.0, seconds=0.3):
    times = start + seconds * np.arange(len(text.split()) + 1)
    return [
        Said(Word(word, a, b, 1), word, True, word.lower().strip(".,"))
        for word, (a, b) in zip(text.split(), itertools.pairwise(times), strict=True)
    ]


@pytest.mark.parametrize(
    ("committed", "heard", "new"),
    [
        (said("no no"), said("no no no then", 0.12), "no then"),
        (said("no no"), said("no no no then", -0.2), "no then"),
        (said("we ate ice cream"), said("we ate icecream there", 0, 0.42), "there"),
        (said("a long first part"), said("went on", 1.3), "went on"),
        (said("to day"), said("uh Today we go", -0.2, 0.35), "we go"),
        (said("one two three r g h"), said("a k j h four", 1.0), "four"),
        ([], said("all new"), "all new"),
    ],
)
def test_a_pass_goes_on_after_the_committed_words_though_it_moves_or_respells_them(
    committed, heard, new
):
    assert " ".join(x.text for x in after(committed, heard)) == new


def test_case_and_punctuation_do_not_break_an_agreement():
    assert agreeing(said("So it went. On"), said("so it went, in fact")) == 3


def scripted(monkeypatch, text, doubt=lambda word, passes: word):
    """A recogniser that knows the text, a word every 0.5 s. It garbles one that the audio cuts."""
    words, passes = text.split("|"), itertools.count()
    tokenizer = Characters().build([text + "?x"])
    bundle = bundle_of(tiny_model(nn.TdnnEncoder(8, (1,))), tokenizer)
    samples = np.repeat(np.arange(1, len(words) + 1) / 1000, RATE // 2).astype(np.float32)
    samples *= np.tile(
        np.where(np.arange(RATE // 2) < 6400, 1, 0) * (-1) ** np.arange(RATE // 2), len(words)
    )

    def recognize(self, variables, heard, batch, lengths, options):
        results, number = [], next(passes)
        for row, length in zip(batch[: len(options)], lengths, strict=False):
            tokens, frames, levels = [], [], np.round(1000 * abs(row[:length])).astype(int)
            for level in sorted(set(levels) - {0}):
                places = np.flatnonzero(levels == level)
                word = doubt(words[level - 1], number) if len(places) == 6400 else " x"
                tokens += (own := tokenizer.encode(word))
                frames += [(places[0] // 640, places[-1] // 640 + 1)] * len(own)
            results.append(
                Recognized(tokens, np.array(frames).reshape(-1, 2), np.zeros(len(tokens)), None)
            )
        return results

    monkeypatch.setattr(HeadEngine, "listen", lambda *_: None)
    monkeypatch.setattr(HeadEngine, "recognize", recognize)
    spec = bundle.spec.__class__(bundle.spec.model, bundle.spec.labels, 4)
    return zoo.Recognizer(bundle._replace(spec=spec)), samples


def run(recognizer, samples, **options):
    updates = []
    stream = recognizer.stream(updates.append, **options)
    for piece in np.array_split(samples, 17):
        stream.feed(piece, RATE)
    stream.finish()
    assert all(b.stable.startswith(a.stable) for a, b in itertools.pairwise(updates))
    assert all(x.text.startswith(x.stable) for x in updates)
    return stream.transcript, updates


@pytest.mark.parametrize("chunk_ms", [330, 700, 1000])
@pytest.mark.parametrize(
    "text",
    [" no|" * 9 + " yes ?|" + " no| it| is|" * 7 + " so.", "我|们|的|iPhone|手|机|" * 5 + "好"],
)
def test_no_word_is_lost_doubled_or_spaced_anew_as_the_buffer_slides(monkeypatch, text, chunk_ms):
    found, updates = run(*scripted(monkeypatch, text), chunk_ms=chunk_ms)
    assert found.text == updates[-1].text == text.replace("|", "").strip()
    assert [x.start for x in found.words] == pytest.approx(
        np.arange(text.count("|") + 1) / 2, abs=0.11
    )
    assert len(updates[len(updates) // 2].stable) > len(found.text) // 3


def test_words_that_never_agree_are_committed_as_they_leave_the_buffer(monkeypatch):
    text = "|".join([" it"] * 30)
    found, updates = run(*scripted(monkeypatch, text, lambda word, n: word + "x" * (n % 2)))
    assert len(found.words) == 30 and not updates[2].stable and updates[-2].stable


def test_a_pause_is_an_endpoint_once(monkeypatch):
    recognizer, samples = scripted(monkeypatch, " it| is")
    updates = run(recognizer, np.pad(samples, (0, 9 * RATE)))[1]
    assert [(round(x.time), x.stable) for x in updates if x.endpoint] == [(2, "it is")]


@pytest.mark.parametrize("options", [{"n_best": 2}, {"second_pass": True}, {"chunk_ms": 5000}])
def test_what_only_native_streams_can_do_is_refused(options):
    model = tiny_model(nn.TdnnEncoder(8, (1,)))
    recognizer = zoo.Recognizer(bundle_of(model, LETTERS))
    with pytest.raises(zoo.ZooError, match=r"streams natively|chunks are from"):
        recognizer.stream(**options)
    with pytest.raises(zoo.ZooError, match="does not stream natively"):
        recognizer.transcribe(HELLO, chunk_ms=320)


@pytest.mark.slow
def test_whisper_streams_its_offline_text_and_none_for_noise(whisper):
    speech, expected = zoo.audio.read_audio(HELLO), whisper.transcribe(HELLO)
    found, updates = run(whisper, speech)
    assert not whisper.streams_natively and updates[0].text
    assert (found.text, found.language) == (expected.text, "en")
    assert not any(x.text for x in run(whisper, noise(3 * RATE) / 20)[1])


def test_a_last_pass_that_loops_still_brings_the_last_words(monkeypatch):
    recognizer, samples = scripted(monkeypatch, " so| it| is")
    plain = HeadEngine.recognize

    def looping(*arguments):
        (result,) = plain(*arguments)
        turns = np.r_[: len(result.tokens), [-3, -2, -1] * 9]
        parts = {x: np.array(getattr(result, x))[turns] for x in ("tokens", "frames", "scores")}
        return [result._replace(**parts | {"tokens": parts["tokens"].tolist()}, looping=True)]

    stream = recognizer.stream()
    monkeypatch.setattr(HeadEngine, "recognize", looping)
    stream.feed(samples, RATE)
    assert stream.finish().text == "so it is"
