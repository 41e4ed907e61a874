import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import zoo
from tests.helpers import DIGITS, HELLO, noise
from zoo import ZooError
from zoo.audio import read_audio
from zoo.inference.whisper_engine import WhisperEngine
from zoo.pretrained.checkpoint import Checkpoint
from zoo.pretrained.vocabularies import stored_tokenizer
from zoo.text import get_normalizer
from zoo.text.labels import in_script

pytestmark = pytest.mark.slow
basic = get_normalizer("basic")
GREETING = "hello and welcome to the speech recognition model zoo"


def test_the_example_is_transcribed_and_its_language_found(whisper):
    result = whisper.transcribe(HELLO)
    assert (basic(result.text), result.language) == (GREETING, "en")
    assert result.language_probabilities["en"] > 0.9 and result.no_speech_probability < 0.2
    assert whisper.encode(HELLO).shape == (np.ceil(result.duration * 50), 384)


def test_batch_mates_and_filler_rows_change_nothing(whisper):
    clips = [DIGITS / "audio" / "dev-000.ogg", HELLO, DIGITS / "audio" / "dev-001.ogg"]
    assert whisper.transcribe(clips) == whisper.transcribe(clips, batch_size=1)


@pytest.mark.long
def test_a_hotword_changes_its_own_word_and_puts_none_into_noise(whisper):
    hiss = zoo.audio.Samples(0.1 * noise(32_000), 16_000)
    clips, lists = [HELLO, hiss], [{"Zu": 5}, {"Orbax": 5}]
    spoken, silent = whisper.transcribe(clips, hotwords=lists, n_best=2, language="en")
    assert basic(spoken.text) == "hello and welcome to the speech recognition model zu"
    assert spoken.n_best[0].hotwords == 10 and not silent.text


def test_a_beam_after_a_prompt_follows_its_style_and_keeps_the_times(whisper):
    prompt = "Welcome to the Speech-Recognition Model Zoo!"
    plain = whisper.transcribe(HELLO, word_timestamps=True)
    result = whisper.transcribe(HELLO, word_timestamps=True, prompt=prompt, beam_size=3)
    assert result.text == f"Hello and w{prompt[1:]}" != plain.text
    assert (
        np.median(
            [abs(a.start - b.start) for a, b in zip(result.words[:6], plain.words, strict=False)]
        )
        < 0.05
    )


def test_chinese_keeps_to_one_script_and_split_characters_stay_whole(whisper, speech_data):
    clip = speech_data / "fleurs" / "fleurs-zh-1883.wav"
    simplified, traditional = whisper.transcribe([clip] * 2, language=[None, "zh-TW"], batch_size=1)
    assert simplified.text == in_script(traditional.text, "simplified") != traditional.text
    tokens = whisper.tokenizer.encode(text := "魑魅 and 🙂")
    bits = list(whisper.tokenizer.spell([*tokens, tokens[0]]))
    assert "".join(bit for bit, _ in bits) == text and len(bits[0][1]) > 1


def test_an_older_tokenizer_in_three_files_is_the_same(whisper, whisper_folder, tmp_path):
    for name in ("vocab.json", "merges.txt", "added_tokens.json"):
        shutil.copy(whisper_folder / name, tmp_path)
    tokenizer, text = stored_tokenizer(Checkpoint(tmp_path)), " Grüße, 世界!"
    assert tokenizer.encode(text) == whisper.tokenizer.encode(text)
    assert tokenizer.added_tokens() == whisper.tokenizer.added_tokens()


def test_speech_past_a_minute_is_found_and_silence_gives_nothing(whisper):
    hello = read_audio(HELLO)
    samples = np.concatenate([hello, np.zeros(85 * 16_000), hello])
    result = whisper.transcribe(samples, sample_rate=16_000, batch_size=1, word_timestamps=True)
    assert basic(result.text) == f"{GREETING} {GREETING}"
    first, second = np.split(np.array([x.start for x in result.words]), 2)
    assert np.median(second - first) == pytest.approx(85 + len(hello) / 16_000, abs=0.04)


def test_each_file_gets_its_own_language_even_after_silence(whisper, speech_data):
    codes = ["de", "es", "fr"]
    clips = [read_audio(speech_data / "fleurs" / f"fleurs-{code}-000.ogg") for code in codes]
    clips[1] = np.concatenate([np.zeros(40 * 16_000), clips[1]])
    assert [x.language for x in whisper.transcribe(clips, sample_rate=16_000)] == codes
    english = whisper.transcribe(clips[0], sample_rate=16_000, language="de-DE", task="translate")
    assert english.language == "de" and "the" in basic(english.text).split()


def test_noise_gives_no_text_and_sampled_text_follows_the_seed(whisper):
    def text(**options):
        return whisper.transcribe(
            0.1 * noise(48_000), sample_rate=16_000, language="en", **options
        ).text

    assert text() == ""
    assert text(speech_detection=False, seed=1) == text(speech_detection=False, seed=1) != ""


def test_a_language_that_the_checkpoint_lacks_is_an_error(whisper):
    assert len(whisper.languages) == 99
    with pytest.raises(ZooError, match="no language 'yue'"):
        whisper.transcribe(HELLO, language="yue")


@pytest.fixture
def copy(whisper_folder, tmp_path):
    """A checkpoint's folder without its weights, and the weights."""
    for name in ("config.json", "generation_config.json", "tokenizer.json"):
        shutil.copy(whisper_folder / name, tmp_path)
    return tmp_path, load_file(whisper_folder / "model.safetensors")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x: x.pop("model.encoder.layers.2.fc1.bias"), r"lacks .*layers\.2\.fc1\.bias"),
        (lambda x: x.update(adapter=np.ones(1)), "unknown tensors: adapter"),
        (lambda x: x.update({"proj_out.weight": np.ones(1)}), "unknown tensors: proj_out"),
        (lambda x: x.update({"model.encoder.conv1.bias": np.ones(1)}), "does not fit"),
    ],
)
def test_no_weight_is_left_random_or_unused(copy, change, reason):
    folder, tensors = copy
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(ZooError, match=reason):
        zoo.load(folder)


def test_sharded_half_precision_weights_load_and_pickles_do_not(copy):
    folder, tensors = copy
    (folder / "pytorch_model.bin").touch()
    with pytest.raises(ZooError, match="never read"):
        zoo.load(folder)
    files = {name: f"model-{len(name) % 2}-of-2.safetensors" for name in tensors}
    for file in set(files.values()):
        save_file(
            {k: x.astype(np.float16) for k, x in tensors.items() if files[k] == file}, folder / file
        )
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    assert basic(zoo.load(folder).transcribe(HELLO).text) == GREETING


def test_packed_clips_share_a_window_and_each_keeps_its_own_words(
    whisper, whisper_folder, cli, monkeypatch
):
    hello, windows, listen = read_audio(HELLO), [], WhisperEngine.listen
    monkeypatch.setattr(
        WhisperEngine, "listen", lambda *x: windows.append(np.count_nonzero(x[3])) or listen(*x)
    )
    clips = [0.05 * hello, 0.01 * noise(16_000), hello]
    found = whisper.transcribe(
        clips, sample_rate=16_000, language="en", pack=True, word_timestamps=True
    )
    assert [basic(x.text) for x in found] == [GREETING, "", GREETING] and windows == [1, 1]
    assert found[0].words[-1].start == pytest.approx(found[2].words[-1].start, abs=0.25)
    code, _, err = cli("transcribe", HELLO, "--model", whisper_folder, "--pack")
    assert code == 1 and "needs a language" in err


@pytest.mark.long
def test_two_processes_sample_the_same_fallback(whisper_folder):
    program = f"""
import itertools, zoo
from zoo.inference import whisper_engine as engine
engine.TEMPERATURES, later = (0.0, 1.0), itertools.count()
engine.Attempt.rank = lambda _: (False, next(later))  # So the sampled attempt is made, and wins.
recognizer = zoo.load({str(whisper_folder)!r})
for seed in 0, 1:
    print(recognizer.transcribe({str(HELLO)!r}, seed=seed, speech_detection=False).text)
"""
    first, second = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(2))
    assert first == second and len({*first.splitlines()}) == 2
