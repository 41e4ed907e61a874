import shutil

import filelock
import jax
import numpy as np
import pytest

import zoo
from tests.helpers import TINY, digit_rows, logged, read_jsonl, write_jsonl
from zoo import ZooError
from zoo.audio import LogMel, read_audio
from zoo.data.sources import DataSource
from zoo.storage.checkpoints import CheckpointWriter, choose_steps, saved_steps
from zoo.text import Characters
from zoo.training.workdir import claim


@pytest.fixture
def workdir(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "moved")


def test_a_run_leaves_its_config_metrics_and_tensorboard_events(tiny_run):
    lines = read_jsonl(tiny_run / "metrics.jsonl")
    assert [line["step"] for line in lines if "loss" in line] == list(range(1, 21))
    assert [line["step"] for line in lines if "dev_wer" in line] == [5, 10, 15, 20]
    assert lines[-2]["loss"] < lines[0]["loss"]
    for name in ("padding", "input_wait", "mfu"):
        assert all(0 < share < 1 for share in logged(tiny_run, name))
    assert zoo.training.read_config(tiny_run / "resolved.gin") == zoo.training.read_config(TINY)
    assert b"dev_wer" in next((tiny_run / "tensorboard").iterdir()).read_bytes()


def test_global_statistics_are_those_of_the_training_data(tiny_run, few_digits):
    clips = [read_audio(row["audio"]) for row in read_jsonl(few_digits / "train.jsonl")]
    joined = np.concatenate(clips)[None]
    features = LogMel(mels=20)(joined, np.array([joined.size]))[0][0]
    statistics = zoo.load(tiny_run).params["statistics"]["normalize"]
    np.testing.assert_allclose(statistics["mean"][:17], features.mean(0)[:17], atol=0.6)
    np.testing.assert_allclose(statistics["variance"][:17], features.var(0)[:17], rtol=0.2)


def test_a_moved_run_goes_past_its_schedule_with_its_data_recalled(workdir):
    zoo.train(
        TINY,
        workdir,
        steps=22,
        bindings=["Monitoring.log_every = 50", "Monitoring.profile_at = 22"],
    )
    assert list(workdir.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
    lines = [line for line in read_jsonl(workdir / "metrics.jsonl") if "loss" in line]
    assert [line["step"] for line in lines] == list(range(1, 23))
    assert lines[-1]["learning_rate"] == pytest.approx(3e-5)


def test_another_run_is_refused_and_nothing_is_lost(workdir, few_digits, tmp_path):
    before = (workdir / "run.json").read_text(), saved_steps(workdir)
    with pytest.raises(ZooError, match=r"ConformerEncoder\.width was 16 and is now 32"):
        zoo.train(TINY, workdir, bindings=["ConformerEncoder.width = 32"])
    with pytest.raises(ZooError, match=r"Recipe\.seed"):
        zoo.train(TINY, workdir, seed=1)
    for split in ("train", "dev"):
        write_jsonl(tmp_path / f"{split}.jsonl", digit_rows(split)[:2])
    with pytest.raises(ZooError, match="other data"):
        zoo.train(TINY, workdir, tmp_path)
    with pytest.raises(ZooError, match="other data"):
        zoo.train(TINY, workdir, f"{few_digits}:2")
    with filelock.FileLock(workdir / ".lock"), pytest.raises(ZooError, match="Another trainer"):
        zoo.train(TINY, workdir)
    assert ((workdir / "run.json").read_text(), saved_steps(workdir)) == before


def test_a_folder_with_someone_elses_files_is_left_alone(few_digits, tmp_path):
    (tmp_path / "metrics.jsonl").write_text("mine")
    with pytest.raises(ZooError, match="not a workdir"):
        zoo.train(TINY, tmp_path, few_digits)


def test_the_latest_checkpoint_stays_beside_the_best(tmp_path):
    writer = CheckpointWriter(tmp_path, keep_best=2)
    for step, error in enumerate([50, 10, 30, 10, 20, 90], 1):
        writer.save(step, error, {"variables": {"x": jax.numpy.ones(1)}})
    writer.close()
    assert saved_steps(tmp_path) == [2, 4, 6]


def test_a_permanent_checkpoint_outlives_its_run_and_an_unscored_one_does_not(tmp_path):
    for steps in (
        [(1, 90, True), (2, None, False), (3, 10, False)],
        [(4, 20, False), (5, None, False)],
    ):
        writer = CheckpointWriter(tmp_path, keep_best=1)
        for step, error, permanent in steps:
            writer.save(step, error, {"variables": {"x": jax.numpy.ones(1)}}, permanent=permanent)
        writer.close()
    assert saved_steps(tmp_path) == [1, 3, 5] and choose_steps(tmp_path) == [3]


@pytest.mark.slow
def test_a_run_of_steps_that_are_not_finite_stops_with_no_bad_checkpoint(few_digits, tmp_path):
    with pytest.raises(ZooError, match="not finite"):
        bindings = [
            "AdamW.learning_rate = 1e30",
            "Batching.buckets = 1",
            "Monitoring.evaluate_every = 99",
        ]
        zoo.train(TINY, tmp_path, few_digits, steps=40, bindings=bindings)
    assert read_jsonl(tmp_path / "metrics.jsonl")[-1]["skipped_steps"] == 20
    assert not saved_steps(tmp_path)


@pytest.mark.slow
def test_a_given_tokenizer_is_used_and_faulty_clips_are_reported(tmp_path, caplog):
    (broken := tmp_path / "broken.wav").write_text("not audio")
    rows = digit_rows("train")[:4]
    rows[0]["audio"], rows[1]["text"], rows[2]["text"] = str(broken), "ñ", "one " * 60
    write_jsonl(tmp_path / "train.jsonl", rows)
    first, second, *_ = digit_rows("dev")
    write_jsonl(tmp_path / "dev.jsonl", [first, second | {"text": None}])
    Characters().build(["abcdefghijklmnopqrstuvwxyz "]).save(tmp_path / "run")
    zoo.train(TINY, tmp_path / "run", tmp_path, steps=3, bindings=["Batching.buckets = 1"])
    assert zoo.load(tmp_path / "run").tokenizer.size == 27
    for reported in (
        "broken.wav",
        "training text: 'ñ'",
        "more tokens than frames",
        "Dev clips not",
    ):
        assert reported in caplog.text


@pytest.mark.slow
def test_chinese_pieces_train_a_transformer_scored_by_character(tmp_path, caplog):
    for split in ("train", "dev"):
        rows = [
            row | {"text": "一二三，四。", "language": "zh-CN"} for row in digit_rows(split)[:3]
        ]
        write_jsonl(tmp_path / f"{split}.jsonl", rows)
    bindings = [
        "Recipe.units = @SentencePieces()",
        "SpeechModel.encoder = @TransformerEncoder()",
        "TransformerEncoder.layers = 1",
        "Batching.buckets = 1",
    ]
    with caplog.at_level("INFO", "zoo"):
        zoo.train(TINY, tmp_path / "run", tmp_path, steps=1, bindings=bindings)
    assert "dev CER" in caplog.text and (tmp_path / "run" / "sentencepiece.model").exists()
    assert zoo.load(tmp_path / "run").languages == ("zh",)


def test_a_run_recalls_its_init_but_refuses_another_model_in_its_config(
    tiny_run, few_digits, tmp_path
):
    def origin(configured, init=None, data=(few_digits,)):
        recipe = zoo.training.read_config("finetune/full", [f"Pretrained.model = '{configured}'"])
        with claim(tmp_path, recipe, [DataSource(str(x)) for x in data], None, init) as run:
            return run.recipe.model.model

    assert origin("some/model", init="other/model") == "other/model"
    assert origin("some/model", data=()) == "other/model"
    shutil.copytree(tiny_run / "checkpoints", tmp_path / "checkpoints")
    assert origin("some/model") == origin("other/model") == "other/model"
    with pytest.raises(ZooError, match="was 'other/model' and is now 'third/model'"):
        origin("third/model")
