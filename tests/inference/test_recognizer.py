import functools
import itertools

import jax
import numpy as np
import pytest

import zoo
from tests.helpers import HELLO, noise, tiny_model
from zoo import AudioError, ZooError
from zoo.audio import read_audio
from zoo.inference.formats import output_names
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import Characters, LabelTransform


@pytest.fixture(scope="module")
def babbler():
    """Random weights, which write different letters for different audio."""
    model = tiny_model(dtype="float32", normalization="utterance")
    spec = ModelSpec(model, LabelTransform(), 4.0, ("en",))
    variables = jax.jit(model.initialize)(jax.random.key(0))
    recognizer = zoo.Recognizer(Bundle(spec, Characters().build(["abcde"]), variables))
    recognizer.transcribe_each = functools.partial(
        recognizer.transcribe_each, speech_detection=False
    )
    return recognizer


def test_results_come_in_input_order_whatever_the_batch(babbler):
    clips = [
        noise(length, length) for length in np.random.default_rng(0).integers(4000, 150_000, 13)
    ]
    alone = [babbler.transcribe(clip, sample_rate=16_000) for clip in clips]
    assert babbler.transcribe(clips, sample_rate=16_000, batch_size=2) == alone
    assert [result.duration for result in alone] == [len(clip) / 16_000 for clip in clips]
    assert len({result.text for result in alone}) == 13


def test_a_file_its_floats_and_its_integers_agree(babbler):
    floats = read_audio(HELLO)
    forms = [HELLO, str(HELLO), floats, (floats * 32768).astype(np.int16), jax.numpy.array(floats)]
    assert len(set(babbler.transcribe(forms, sample_rate=16_000, batch_size=2))) == 1


@pytest.mark.parametrize("samples", [noise(0), noise(1), noise(399), np.zeros(99_000)])
def test_scraps_and_silence_give_empty_text(babbler, samples):
    result = babbler.transcribe(samples, sample_rate=16_000)
    assert (result.text, result.segments) == ("", ())


def test_a_bad_file_is_named_and_the_rest_are_finished(babbler):
    with pytest.raises(AudioError, match=r"missing\.wav") as caught:
        babbler.transcribe([HELLO, "missing.wav", HELLO])
    first, failure, last = caught.value.results
    assert first == last and first.text and isinstance(failure, AudioError)


def test_an_endless_supply_of_audio_is_read_only_a_little_ahead(babbler):
    taken = itertools.count()
    supply = (noise(8000) for _ in taken)
    next(babbler.transcribe_each(supply, sample_rate=16_000, batch_size=2))
    assert next(taken) < 90


def test_new_lengths_compile_nothing(babbler):
    babbler.transcribe([noise(20_000), noise(50_000)], sample_rate=16_000, batch_size=1)
    clips, events = [noise(length) for length in range(4000, 64_000, 300)], []
    jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
    assert len(babbler.transcribe(clips, sample_rate=16_000, batch_size=1)) == 200
    assert not [name for name in events if "compile" in name]
    babbler.transcribe(clips[:32], sample_rate=16_000, batch_size=32)
    assert [name for name in events if "compile" in name]


def test_model_and_params_are_plain_flax(babbler):
    samples = read_audio(HELLO)
    outputs = jax.jit(babbler.model.apply)(babbler.params, samples[None], np.array([len(samples)]))
    np.testing.assert_allclose(babbler.encode(HELLO), outputs["states"][0], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "needs its sample_rate"),
        ({"task": "translate"}, "Whisper models can"),
        ({"language": "de"}, "Whisper models can"),
        ({"language": ["en", "en"]}, "2 languages"),
        ({"batch_size": 0}, "batch size"),
        ({"prompt": "Orbax"}, "Whisper models can"),
        ({"beam_size": 2, "n_best": 3}, "cannot give the 3 best"),
        ({"lm_weight": 0.5}, "no language model"),
        ({"internal_lm_weight": 0.2}, "RNN-T, RNA and TDT do"),
        ({"hotwords": "Orbax"}, "give phrases as a list"),
        ({"lm": "missing.arpa"}, "Cannot read missing.arpa"),
        ({"beam_size": 0}, "beam_size must be from 1"),
        ({"word_timestamp": True}, "word_timestamps"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_an_error(babbler, options, reason):
    with pytest.raises(ZooError, match=reason):
        babbler.transcribe(noise(8000), **options)


def test_a_single_input_is_never_taken_apart(babbler):
    done = []
    (result,) = babbler.transcribe_each(str(HELLO), on_progress=done.append)
    assert done == [result.duration]
    with pytest.raises(ZooError, match="not bytes"):
        babbler.transcribe(HELLO.read_bytes())


def test_inputs_of_one_name_get_separate_outputs():
    names = output_names(["a/x.wav", "b/x.wav", "b/x.mp3", "b/y.wav"])
    assert names == ["a/x", "b/x.wav", "b/x.mp3", "y"]


def test_times_stay_exact_after_an_hour(babbler):
    clip, hour = noise(40_000), np.zeros(3600 * 16_000, np.int16)
    clip = (clip * 3000).astype(np.int16)
    result = babbler.transcribe(
        np.concatenate([hour, clip]), sample_rate=16_000, word_timestamps=True
    )
    assert result.words and all(3600 <= x.start <= x.end <= 3602.5 for x in result.words)
