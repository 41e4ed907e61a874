"""The classical systems through the commands, on the example digits."""

import json
import re
import shutil

import numpy as np
import pytest
import soundfile

import zoo
from tests.helpers import digit_rows, logged, noise, read_jsonl, run_zoo, write_jsonl
from zoo.data.manifests import read_manifest

pytestmark = pytest.mark.slow
LEXICON = """zero Z IH1 R OW0
zero(2) Z IY1 R OW0
oh OW1
one W AH1 N
two T UW1
three TH R IY1
four F AO1 R
five F AY1 V
six S IH1 K S
seven S EH1 V AH0 N
eight EY1 T
nine N AY1 N
"""
SMALL = ["Batching.buckets=1", "GmmHmm.mixtures=2", "Recipe.steps=8"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    write_jsonl(folder / "train.jsonl", digit_rows("train")[::4])
    write_jsonl(folder / "dev.jsonl", digit_rows("dev")[:8])
    (folder / "lexicon.txt").write_text(LEXICON)
    return folder


@pytest.fixture(scope="module")
def mono(data):
    zoo.train("an4/gmm_mono", data / "mono", data, bindings=SMALL)
    return data / "mono"


@pytest.fixture(scope="module")
def recognizer(mono):
    zoo.export(mono, mono.with_name("export"))
    return zoo.load(mono.with_name("export"))


@pytest.fixture(scope="module")
def dev(data):
    return list(read_manifest(data / "dev.jsonl"))


def test_a_flat_start_learns_and_its_export_scores_what_training_did(mono, recognizer, dev):
    losses, (error,) = logged(mono), logged(mono, "dev_wer")
    assert all(np.diff(losses[:4]) < 0) and all(np.diff(losses[4:]) < 0)
    assert zoo.evaluation.evaluate(recognizer, dev).score.wer == error < 25
    with pytest.raises(zoo.ZooError, match="cannot be averaged"):
        zoo.export(mono, mono.with_name("mean"), average=2)


def test_the_scale_and_the_penalty_are_tuned_and_followed_through_the_commands(
    cli, mono, data, tmp_path
):
    common = data / "dev.jsonl", "--model", mono, "--length-bonus", -30
    code, out, _ = cli("lm", "tune", *common, "--try", "acoustic-scale=0.0001,0.5", "--json")
    assert code == 0 and json.loads(out)["best"] == {"acoustic_scale": 0.5}
    out = cli("evaluate", *common, "--acoustic-scale", 0.0001, "--output-dir", tmp_path)[1]
    assert out.startswith("WER 100.00%")


def test_an4s_lexicon_goes_beside_its_manifests_and_never_over_an_edited_one(
    cli, speech_data, tmp_path
):
    command = "prepare", "an4", speech_data / "an4", tmp_path, "--split", "test"
    assert cli(*command)[0] == 0
    assert (tmp_path / "lexicon.txt").read_bytes() == (speech_data / "an4/etc/an4.dic").read_bytes()
    (tmp_path / "lexicon.txt").write_text("mine M AY N\n")
    assert cli(*command)[0] == 0 and (tmp_path / "lexicon.txt").read_text() == "mine M AY N\n"


def test_words_and_phones_have_times_in_every_format(cli, mono, dev, tmp_path):
    soundfile.write(audio := tmp_path / "a.wav", zoo.audio.read_audio(dev[0].clip), 16_000)
    (tmp_path / "a.txt").write_text(dev[0].text)
    found = json.loads(
        cli("transcribe", audio, "--model", mono, "--word-timestamps", "--format", "jsonl")[1]
    )
    forms = {
        (x[0].removesuffix("(2)"), *x[1:])
        for x in map(str.split, re.sub(r"(?<=\w)\d", "", LEXICON).splitlines())
    }
    for word in found["words"]:
        assert (word["word"], *(x["phone"] for x in word["phones"])) in forms
        edges = [
            word["start"],
            *(x[key] for x in word["phones"] for key in ("start", "end")),
            word["end"],
        ]
        assert edges[::2] == edges[1::2] and 0 <= edges[0] < edges[-1] <= found["duration"]
    code, out, _ = cli("align", audio, tmp_path / "a.txt", "--model", mono, "--format", "textgrid")
    assert found["words"] and code == 0 and 'name = "phones"' in out


def test_a_long_recording_aligns_as_its_clips_do_around_a_word_that_the_lexicon_lacks(
    recognizer, dev, caplog
):
    clips = [zoo.audio.read_audio(x.clip) for x in dev] * 4
    starts, texts = np.cumsum([0, *map(len, clips)]) / 16_000, [x.text for x in dev] * 4
    alone = [recognizer.align(x.clip, x.text).words for x in dev] * 4
    expected = [
        word.end + start for words, start in zip(alone, starts, strict=False) for word in words
    ]
    text = " ".join(texts).split()
    text[7] = "zebra"
    found = recognizer.align(np.concatenate(clips), " ".join(text), 16_000)
    errors = np.abs(np.array([word.end for word in found.words]) - expected)
    assert starts[-1] > 45 and np.median(errors) < 0.02 and np.percentile(errors, 90) < 0.15
    assert not found.words[7].phones and "lexicon lacks 1 of the words" in caplog.text
    with pytest.raises(zoo.ZooError, match="too long"):
        recognizer.align(dev[0].clip, "seven " * 50)


def test_a_result_depends_on_its_speaker_but_not_on_its_batch(recognizer, dev):
    clips, how = [x.clip for x in dev[:3]], {"word_timestamps": True}
    alone = [recognizer.transcribe(clip, **how) for clip in clips]
    assert recognizer.transcribe(clips, **how) == alone
    assert recognizer.transcribe(clips, speaker=["a", "a", None], **how)[2] == alone[2]
    assert recognizer.transcribe(clips, speaker="a", **how) != alone


def test_a_lexicon_adds_words_and_a_penalty_removes_them(recognizer, dev, tmp_path, caplog):
    (tmp_path / "german.txt").write_text(re.sub(r"(?m)^(\w+)", r"\1x", LEXICON) + "shoe SH UW1\n")
    plain = recognizer.transcribe(dev[0].clip, lm="none").text
    renamed = recognizer.transcribe(dev[0].clip, lm="none", lexicon=tmp_path / "german.txt").text
    assert (
        renamed.split() == [word + "x" for word in plain.split()] != []
        and "phones SH" in caplog.text
    )
    assert recognizer.transcribe(dev[0].clip, length_bonus=-100, acoustic_scale=0.001).text == ""
    with pytest.raises(zoo.ZooError, match="no word in common"):
        recognizer.transcribe(dev[0].clip, lexicon=tmp_path / "german.txt")


@pytest.mark.parametrize(
    "option", [{"hotwords": ["one"]}, {"n_best": 2}, {"speaker": ["a", "b"]}, {"acoustic_scale": 0}]
)
def test_an_option_that_an_hmm_cannot_follow_is_refused(recognizer, dev, option):
    with pytest.raises(zoo.ZooError, match=next(iter(option))):
        recognizer.transcribe([dev[0].clip], **option)


def test_words_that_the_lexicon_lacks_are_listed_and_a_missing_lexicon_is_named(
    cli, data, tmp_path
):
    for name in ("train.jsonl", "dev.jsonl"):
        shutil.copy(data / name, tmp_path)
    command = "train", "an4/dnn_hmm", "--data", tmp_path, "--dry-run"
    assert "needs a pronunciation lexicon" in cli(*command)[2]
    (tmp_path / "lexicon.txt").write_text(LEXICON.replace("nine N AY1 N\n", ""))
    code, out, err = cli(*command)
    assert (
        code == 0 and "lacks these words of the training text: 'nine'" in err and "Left out" in out
    )


def test_dtw_knows_words_from_one_template_each(cli, tmp_path):
    def write(name, tones, stretch):
        times = np.arange(int(1600 * stretch)) / 8000
        word = np.concatenate([np.sin(2 * np.pi * hertz * times) / 3 for hertz in tones])
        samples = np.pad(word, 900) + noise(len(word) + 1800, len(word)) / 1000
        soundfile.write(tmp_path / "recordings" / f"{name}.wav", samples, 8000)

    (tmp_path / "recordings").mkdir()
    for digit, tones in enumerate([(300, 900), (900, 300), (500, 1500, 500)]):
        for take, stretch in {0: 1.4, 5: 0.8, 10: 1}.items():
            write(f"{digit}_ann_{take}", tones, stretch)
    assert cli("prepare", "fsdd", tmp_path, tmp_path / "data")[0] == 0
    assert [x["id"] for x in read_jsonl(tmp_path / "data" / "test.jsonl")] == [
        "0_ann_0",
        "1_ann_0",
        "2_ann_0",
    ]
    assert (
        cli("train", "fsdd/dtw", "--data", tmp_path / "data", "--workdir", tmp_path / "run")[0] == 0
    )
    assert cli("export", tmp_path / "run", tmp_path / "model")[0] == 0
    clips = [tmp_path / "recordings" / f"{n}_ann_0.wav" for n in (2, 0, 1)]
    assert (
        cli("transcribe", *clips, "--model", tmp_path / "model", "--no-speech-detection")[1]
        == "two\nzero\none\n"
    )
    recognizer, gap = zoo.load(tmp_path / "model"), np.zeros(16_000, np.float32)
    several = np.concatenate([x for clip in clips * 2 for x in (zoo.audio.read_audio(clip), gap)])
    stream = recognizer.stream(speech_detection=False)
    stream.feed(several, 16_000)
    whole = recognizer.transcribe(several, sample_rate=16_000, speech_detection=False)
    assert whole.text == stream.finish().text == "two zero one two zero one"


@pytest.mark.long
def test_a_run_on_two_devices_that_was_resumed_is_the_same_run(mono, data, tmp_path):
    settings = [part for x in SMALL for part in ("--set", x)]
    zoo.train("an4/gmm_mono", tmp_path, data, bindings=SMALL, steps=5)
    run_zoo("train", "an4/gmm_mono", "--workdir", tmp_path, *settings, devices=2)
    assert logged(tmp_path) == pytest.approx(logged(mono), rel=1e-4)


@pytest.mark.long
def test_one_command_trains_every_stage_up_to_tandem(data, dev, tmp_path):
    network = [
        "ConformerEncoder.layers=1",
        "ConformerEncoder.width=32",
        "Conv2dSubsampling.channels=4",
    ]
    stages = {
        "gmm_mono": ["Recipe.steps=5"],
        "gmm_triphone": ["Recipe.steps=2", "Triphones.least_frames=30"],
        "dnn_hmm": [
            *network,
            "Recipe.steps=250",
            "AdamW.warmup_steps=10",
            "AdamW.learning_rate=0.01",
            "Batching.seconds=15",
        ],
        "tandem": [*network, "Recipe.steps=2", "TandemHmm.features=12"],
    }
    earlier = ""
    for name, bindings in stages.items():
        lines = [
            f"include 'an4/{name}.gin'",
            f"Recipe.earlier = {earlier!r}",
            "Batching.buckets=1",
            *bindings,
        ]
        (tmp_path / f"{name}.gin").write_text("\n".join(lines))
        earlier = str(tmp_path / f"{name}.gin")
    zoo.train(earlier, tmp_path / "run", data)
    folders = [tmp_path.joinpath("run", *["earlier"] * depth) for depth in range(4)]
    heads = [zoo.load(folder).model.head for folder in folders]
    assert [type(x).__name__ for x in heads] == ["TandemHmm", "DnnHmm", "GmmHmm", "GmmHmm"]
    assert heads[0].outputs == heads[1].states == heads[2].states > heads[3].states
    assert all(logged(folder, "dev_wer")[-1] < 50 for folder in folders)
    zoo.export(folders[0], tmp_path / "model")
    shutil.rmtree(tmp_path / "run")
    assert zoo.load(tmp_path / "model").align(dev[0].clip, dev[0].text).words[0].phones
