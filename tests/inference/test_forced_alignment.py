"""The encoder is a stand-in that reads a token from the loudness of each frame of 40 ms."""

import functools
import json
import re
import string

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.helpers import tiny_model
from zoo import Recognizer, nn
from zoo.errors import ZooError
from zoo.inference import Segment, Transcript, Word, hearing, render
from zoo.inference.matching import pair_words
from zoo.inference.spelling import Speller
from zoo.losses import ctc_best_path
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import Bytes, Characters, LabelTransform, PhonemeTokenizer, SentencePieces

RATE, FRAME, WIDTH = 16_000, 640, 32
LETTERS = Characters().build(["abcdefghijklmnopqrstuvwxyz 你好吗"])
# As many phones as letters, so that both share their compiled programs.
PHONES = PhonemeTokenizer.create(
    [*string.ascii_uppercase, "OW", "SH", "TH", "NG"], {"no": "N OW", "go": "G OW", "so": "S OW"}
)
STORY = "the quick brown fox jumps over a lazy dog and runs far into the dark old forest"
JOINT = {"width": WIDTH, "predictor": nn.StatelessPredictor(WIDTH, context=1), "max_symbols": 1}
HEADS = {
    "rnnt": nn.TransducerHead(LETTERS.size, **JOINT),
    "tdt": nn.TransducerHead(LETTERS.size, durations=(1,), **JOINT),
    "rna": nn.RnaHead(LETTERS.size, **JOINT),
}


def read_loudness(model, variables, samples, lengths):
    levels = jnp.abs(samples[:, FRAME // 2 :: FRAME])
    blank = (model.ctc or model.transducer).blank
    symbols = jnp.where(levels > 0, jnp.round(levels * 100 - 30), blank)
    return 12 * jax.nn.one_hot(symbols.astype(int), WIDTH), lengths // FRAME


@pytest.fixture(autouse=True)
def stand_in_encoder(monkeypatch):
    monkeypatch.setattr(hearing, "hear", read_loudness)


@functools.cache
def recognizer_of(head="ctc", tokenizer=LETTERS):
    def linear(inputs, outputs, scale=1):
        return {"kernel": scale * np.eye(inputs, outputs, dtype="f"), "bias": np.zeros(outputs)}

    ctc, symbols = nn.CtcHead(tokenizer.size) if head == "ctc" else None, tokenizer.size + 1
    model = tiny_model(nn.TdnnEncoder(WIDTH, (1,))).clone(ctc=ctc, transducer=HEADS.get(head))
    # Once the predictor has read a token, the joint prefers the blank to writing it again.
    joint = {"projection": linear(WIDTH, WIDTH), "prediction": linear(WIDTH, WIDTH, -12)}
    joint |= {"embedding": np.eye(symbols, WIDTH), "predictor": {"taps": np.ones((1, WIDTH))}}
    joint["output"] = linear(WIDTH, symbols + (head == "tdt"))
    joint["output"]["bias"][tokenizer.size] = 8
    variables = {"params": {"ctc": {"projection": linear(WIDTH, symbols)}, "transducer": joint}}
    return Recognizer(Bundle(ModelSpec(model, LabelTransform(), 4), tokenizer, variables))


def say(speech, tokenizer=LETTERS, slowness=1):
    """Audio, and the times of its words. _ is a pause of 10 s, and a comma one of 0.4 s."""
    levels, times = [0] * 5, []
    for word in speech.split():
        if word in "_,":
            levels += [0] * (250 if word == "_" else 10)
            continue
        tokens = np.repeat(tokenizer.encode(word), slowness)
        times.append((len(levels), len(levels) + len(tokens)))
        levels += [*np.add(tokens, 30), 0, 0, *np.add(tokenizer.encode(" "), 30), 0, 0]
    samples = np.outer(levels, np.resize([0.01, -0.01], FRAME)).ravel().astype(np.float32)
    return samples, np.array(times) * FRAME / RATE


def starts_of(result):
    edges = [0, *(time for word in result.words for time in (word.start, word.end))]
    assert edges == sorted(edges) and edges[-1] <= result.duration
    return np.array([word.start for word in result.words])


def assert_near(starts, times):
    np.testing.assert_allclose(starts, times[:, 0], atol=0.045)


@pytest.mark.parametrize("head", ["ctc", *HEADS])
def test_misheard_words_are_placed_between_the_others_and_keep_their_spelling(head):
    samples, times = say("the quick brown fax jumps over a lazy dig and runs _ far")
    text = "“The quick, brown fox” jumps over. A lazy dog — and runs far!"
    result = recognizer_of(head).align(samples, text, RATE)
    assert [word.word for word in result.words] == text.replace("— ", "").split()
    assert_near(starts_of(result), times)
    assert [x.word for x in result.words if x.confidence < 0.9] == ["fox”", "dog"]
    if head == "ctc":  # One letter of three has a logit 12 below the best.
        assert result.words[3].confidence == pytest.approx(np.exp(-12 / 3), abs=1e-3)
    sentences = ["“The quick, brown fox” jumps over.", "A lazy dog — and runs", "far!"]
    assert [segment.text for segment in result.segments] == sentences and result.text == text


def test_times_do_not_drift_over_many_pieces_of_the_same_text():
    samples, times = say(f"{STORY} " * 20)
    assert_near(starts_of(recognizer_of().align(samples, f"{STORY}\n" * 20, RATE)), times)


def test_silence_and_speech_that_the_text_lacks_are_passed_over():
    other = "the fox is quick to jump in the brown river "
    samples, times = say(f"{other * 3} _ _ {STORY} _ {other * 3} {STORY} _ {other}")
    result = recognizer_of().align(samples, f"{STORY} {STORY}", RATE)
    assert_near(starts_of(result), np.concatenate([times[30:47], times[77:94]]))


def test_text_that_is_not_spoken_is_reported_and_moves_nothing(caplog):
    samples, times = say(f"{STORY} , {STORY}")
    result = recognizer_of().align(samples, f"{STORY} {'the page ends ' * 4} {STORY}", RATE)
    assert_near(np.delete(starts_of(result), range(17, 29)), times)
    assert max(word.confidence for word in result.words[17:29]) < 0.3
    assert "do not match the array: 12 words at 6.0 s" in caplog.text


def test_words_that_cannot_be_spelt_take_the_speech_between_their_neighbours(caplog):
    samples, times = say("one we paid forty euros at the cafe in kyiv")
    result = recognizer_of().align(samples, "1. We paid 40 € at the café in Київ", RATE)
    assert_near(starts_of(result), times)
    assert "cannot spell 4 of the words" in caplog.text and "1, 40, €, Київ." in caplog.text


def test_unspaced_scripts_are_timed_by_character():
    samples, times = say("你 好 ok 吗 , ,", slowness=4)
    result = recognizer_of().align(samples, "你好，OK吗？", RATE)
    assert [word.word for word in result.words] == ["你", "好，", "OK", "吗？"]
    assert_near(starts_of(result), times)


def test_a_phoneme_model_aligns_words_through_its_lexicon(caplog):
    samples, times = say("no go so go no so ,", PHONES)
    result = recognizer_of(tokenizer=PHONES).align(samples, "No, go! So so no sew", RATE)
    assert_near(starts_of(result), times)
    assert "estimates: sew." in caplog.text


def test_another_text_gets_low_confidences_and_a_warning(caplog):
    result = recognizer_of().align(
        say(STORY[:52])[0], "we will meet by six, if you pick us up", RATE
    )
    assert len(starts_of(result)) == 10 and "does not match" in caplog.text
    assert np.mean([word.confidence for word in result.words]) < 0.2


@pytest.mark.parametrize("samples", [0, 1, 399])
def test_tiny_audio_takes_only_an_empty_text(samples):
    result = recognizer_of().align(np.zeros(samples), " \n", RATE)
    assert (result.text, result.words, result.duration) == ("", (), samples / RATE)
    with pytest.raises(ZooError, match="too long for the array"):
        recognizer_of().align(np.zeros(samples), "hello", RATE)


@pytest.mark.parametrize(("samples", "text"), [(500, "a"), (16_000, "hello there"), (3200, "12 a")])
def test_words_stay_within_a_short_silence(samples, text):
    result = recognizer_of().align(np.zeros(samples), text, RATE)
    assert len(starts_of(result)) == len(text.split())


def test_a_model_without_a_lattice_is_told_which_can_align():
    with pytest.raises(ZooError, match="CTC or transducer"):
        recognizer_of("neither").align(np.zeros(RATE), "hello", RATE)


def test_the_command_reads_text_as_windows_saves_it(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(zoo, "load", lambda name: recognizer_of())
    soundfile.write(audio := tmp_path / "a talk.wav", say("go on , , , ,")[0], RATE)
    (text := tmp_path / "talk.txt").write_bytes(b"\xef\xbb\xbfGo\r\n\r\n\ton.\r\n")
    line = json.loads(cli("align", audio, text)[1])
    assert list(line) == ["audio", "text", "language", "duration", "segments", "words"]
    assert line["text"] == "Go on."
    rows = [x.split() for x in cli("align", audio, text, "--format", "ctm")[1].splitlines()]
    assert [(x[0], x[2], x[4]) for x in rows] == [
        ("a_talk", "0.200", "Go"),
        ("a_talk", "0.480", "on."),
    ]
    text.write_text("word\n" * 300_000)
    code, _, error = cli("align", audio, text)
    assert code == 1 and "talk.txt has over 1,000,000 characters" in error


def test_a_textgrid_covers_the_recording_and_gives_every_word_some_length():
    words = Word('"So"', 0.5, 0.5, 1), Word("it", 0.5, 1, 1), Word("ends", 2, 2, 1)
    grid = render(Transcript("", None, 2, (Segment(0.5, 2, "all", None, words),)), "textgrid")
    assert re.findall(r'xmin = (\S+)\s+xmax = (\S+)\s+text = "(.*)"', grid) == [
        *[("0", "0.5", ""), ("0.5", "2", "all")],
        *[("0", "0.5", ""), ("0.5", "0.501", '""So""'), ("0.501", "1", "it")],
        *[("1", "1.999", ""), ("1.999", "2", "ends")],
    ]


def test_a_word_beside_a_passage_is_not_paired_with_its_like_in_a_preamble():
    heard = list("axxbxxxapcdefg")
    assert pair_words(list("abcdefg"), heard, np.ones(14)).tolist() == [7, 8, 9, 10, 11, 12, 13]
    assert pair_words(heard, list("abcdefg"), np.ones(7)).tolist() == [-1] * 7 + list(range(7))


@given(st.text("abc", max_size=60), st.text("abc", max_size=30), st.integers(0, 60))
def test_partners_ascend_whichever_side_has_a_further_passage(shared, passage, place):
    longer = shared[:place] + passage + shared[place:]
    for text, heard in ((shared, longer), (longer, shared)):
        partners = pair_words(text, heard, np.arange(len(heard)) % 3)
        paired = partners[partners >= 0].tolist()
        assert paired == sorted(set(paired) & set(range(len(heard)))) and len(paired) == len(shared)


@pytest.mark.parametrize("units", [Bytes(), SentencePieces(30)])
def test_each_word_gets_the_tokens_that_spell_it(units):
    tokenizer = units.build([STORY, "你好"])
    words = ["the", "forest", "你", "好"]
    tokens, places = Speller(LabelTransform(), tokenizer).encode(words)
    assert [tokenizer.decode(tokens[x.start : x.stop]).strip() for x in places] == words


def test_a_floor_under_the_blank_lets_a_path_wait_through_other_speech():
    # Label 0 is best at frame 2. At frame 0 it is worse, but there it spares a hopeless blank.
    chances = np.array([[0.1, 0.9, 1e-9], [1e-9, 1e-9, 1], [0.9, 1e-9, 0.1]])
    logits, batch = np.log(chances)[None], (np.array([3]), np.array([[0]]), np.array([1]))
    for floor, frame in ((-np.inf, 0), (-1.0, 2)):
        path = jax.jit(ctc_best_path)(logits, *batch, blank_floors=np.full((1, 2), floor))
        assert path[0, 0, 0] == frame
