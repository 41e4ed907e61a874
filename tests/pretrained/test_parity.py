"""Logits and greedy text beside transformers at batch 1. One process of it serves all the tests."""

import json
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
import soundfile

import zoo
from tests.helpers import DIGITS, HELLO
from tests.pretrained.small import KINDS, LMS, write_checkpoint, write_lm_settings, write_settings
from zoo.audio import read_audio
from zoo.inference.neural_lms import read_neural_lm
from zoo.pretrained import read_pretrained, write_pretrained

pytestmark = [pytest.mark.slow, pytest.mark.peers]
UNGUARDED = {"speech_detection": False, "fallback": False}


@pytest.fixture(scope="module")
def reference(peers, tmp_path_factory):
    out, pipe = tmp_path_factory.mktemp("reference") / "out.npz", subprocess.PIPE
    command = [peers, Path(__file__).with_name("reference.py")]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

        def run(model, clips, **options):
            request = {"model": model, "clips": clips, "out": out, **options}
            print(json.dumps(request, default=str), file=process.stdin, flush=True)
            assert process.stdout.readline() == "written\n"
            return dict(np.load(out))

        yield run


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for number in range(2):
        samples = read_audio(DIGITS / "audio" / f"dev-00{number}.ogg")
        soundfile.write(folder / f"{number}.wav", samples, 16_000)
    return [HELLO, *sorted(folder.iterdir())]


def agreement(recognizer, expected, clips, **options):
    """Checks the logits of the first clip, and returns the share of equal texts."""
    samples = read_audio(clips[0])
    inputs = samples[None], np.array([len(samples)]), expected.get("tokens0")
    outputs = jax.jit(recognizer.model.apply)(recognizer.params, *inputs)
    (head,) = (x for x in ("decoder", "ctc", "transducer", "states") if f"{x}0" in expected)
    found = outputs[head] if head == "decoder" else outputs[head][:, : outputs["lengths"][0]]
    np.testing.assert_allclose(found, expected[f"{head}0"], atol=1e-3, rtol=1e-4)
    if head == "states":
        np.testing.assert_allclose(recognizer.encode(clips[1]), expected["states1"][0], atol=1e-3)
        return 1
    ours = [x.text for x in recognizer.transcribe(clips, batch_size=4, **UNGUARDED, **options)]
    return np.mean([a == b for a, b in zip(ours, json.loads(str(expected["texts"])), strict=True)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_small_random_checkpoint(kind, reference, clips, tmp_path):
    expected = reference(write_settings(tmp_path, kind), clips, randomize=True)
    assert agreement(zoo.load(tmp_path, dtype="float32"), expected, clips) == 1
    assert "states0" in expected or all(json.loads(str(expected["texts"])))


@pytest.mark.parametrize("kind", LMS)
def test_a_small_random_language_model(kind, reference, tmp_path):
    texts = ["So I said no", "Café a", "b"]
    expected = reference(write_lm_settings(tmp_path, kind), texts, randomize=True)
    lm = read_neural_lm(tmp_path)
    logits = jax.jit(lm.model.apply)(lm.variables, expected["tokens"])
    np.testing.assert_allclose(logits, expected["logits"], atol=1e-4)
    np.testing.assert_allclose(lm.score(["SO I SAID NO", *texts[1:]]), expected["scores"], 1e-4)
    assert not lm.can_step
    with pytest.raises(zoo.ZooError, match="language model, not a recogniser"):
        zoo.load(tmp_path)


def test_whisper_tiny_on_librispeech(whisper, whisper_folder, reference, speech_data):
    clips = sorted((speech_data / "librispeech").rglob("*.flac"))[::16]
    assert agreement(whisper, reference(whisper_folder, clips), clips) == 1


def test_an_english_only_whisper_with_a_prompt(reference):
    name, prompt = "openai/whisper-tiny.en", "HELLO, AND WELCOME TO THE ZOO."
    expected = reference(name, [HELLO], prompt=prompt)
    assert agreement(zoo.load(name, dtype="float32"), expected, [HELLO], prompt=prompt) == 1


@pytest.mark.parametrize(
    ("kind", "config"),
    [("Wav2Vec2ForCTC", "lora"), ("HubertModel", "new_head"), ("ParakeetForTDT", "new_head")],
)
def test_transformers_loads_a_fine_tuned_model(
    kind, config, reference, clips, few_digits, tmp_path
):
    base, bindings = write_checkpoint(tmp_path / "base", kind), ["Batching.buckets = 1"]
    zoo.train(
        f"finetune/{config}", tmp_path / "run", few_digits, init=base, steps=2, bindings=bindings
    )
    zoo.export(tmp_path / "run", tmp_path / "hf", format="hf")
    expected = reference(tmp_path / "hf", clips)
    assert agreement(zoo.load(tmp_path / "run", dtype="float32"), expected, clips) == 1


def test_transformers_loads_an_exported_whisper(whisper, whisper_folder, reference, tmp_path):
    write_pretrained(tmp_path, read_pretrained(whisper_folder))
    assert agreement(whisper, reference(tmp_path, [HELLO]), [HELLO]) == 1
