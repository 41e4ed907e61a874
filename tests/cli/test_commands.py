import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from rich.console import Console

from tests.helpers import (
    DIGITS,
    HELLO,
    ROOT,
    digit_rows,
    read_jsonl,
    run_zoo,
    start_zoo,
    write_jsonl,
)


@pytest.mark.slow
@pytest.mark.long
def test_the_quick_start_learns_the_digits(cli, tmp_path):
    run, model, results = tmp_path / "run", tmp_path / "model", tmp_path / "results"
    assert cli("train", "quickstart", "--data", DIGITS, "--workdir", run)[:2] == (0, "")
    assert cli("export", run, model)[0] == 0
    assert cli("evaluate", DIGITS / "test.jsonl", "--model", model, "--output-dir", results)[0] == 0
    summary = json.loads((results / "results.json").read_text())
    assert summary["wer"] < 10 and summary["utterances"] == 60
    _, out, _ = cli("score", DIGITS / "test.jsonl", results / "hypotheses.jsonl", "--json")
    assert json.loads(out).items() <= summary.items()


def test_models_lists_configs_and_families(cli):
    code, out, _ = cli("models")
    assert code == 0 and "an4/conformer_ctc" in out and "whisper" in out and "base/" not in out


def test_one_bad_file_is_named_and_the_rest_are_finished(cli, tiny_run, tmp_path):
    arguments = "transcribe", HELLO, "lost.wav", HELLO, "--model", tiny_run, "--format", "jsonl"
    code, out, err = cli(*arguments)
    first, lost, last = map(json.loads, out.splitlines())
    assert code == 1 and "lost.wav" in err and "error" in lost and first == last
    assert first.keys() == {"audio", "text", "language", "duration", "segments"}
    assert cli(*arguments, "--output-dir", tmp_path)[:2] == (1, "")
    assert (
        read_jsonl(tmp_path / "hello.jsonl") == [first] and not (tmp_path / "lost.jsonl").exists()
    )


def test_an_unreadable_clip_counts_against_an_evaluation(cli, tiny_run, tmp_path):
    rows = [digit_rows("dev")[0], {"id": "lost", "audio": "lost.wav", "text": "one two"}]
    manifest = write_jsonl(tmp_path / "test.jsonl", rows)
    code, _, err = cli("evaluate", manifest, "--model", tiny_run, "--output-dir", tmp_path)
    summary = json.loads((tmp_path / "results.json").read_text())
    assert code == 1 and "lost.wav" in err
    assert summary["unreadable"] == ["lost"] and summary["deletions"] >= 2


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["transcribe", "lost.wav"], "lost.wav"),
        (["transcribe", HELLO, "--model", "./no/such/folder"], "no/such/folder"),
        (["transcribe", HELLO, "--model", DIGITS], "not a model"),
        (["transcribe", HELLO, HELLO, "--format", "srt"], "--output-dir"),
        (["train", "quikstart", "--workdir", "run"], "quickstart"),
        (["train", "quickstart", "--workdir", "run"], "--data"),
        (["train", "quickstart", "--workdir", "run", "--data", "lost"], "train.jsonl"),
        (
            ["train", "quickstart", "--workdir", "run", "--set", "ConformerEncoder.heads=5"],
            "5 heads",
        ),
        (["export", "run", "model"], "no checkpoint"),
        (["prepare", "timit", ".", "out"], "librispeech"),
        (["score", "lost.txt", "lost.txt"], "lost.txt"),
        (["evaluate", DIGITS / "dev.jsonl", "--output-dir", "x", "--normalizer", "x"], "basic"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_nothing(
    cli, arguments, named, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    code, out, err = cli(*arguments)
    assert (code, out) == (1, "") and named in err and len(err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_scoring_does_not_import_jax():
    program = "import sys, zoo, zoo.cli; zoo.evaluation.score; zoo.data.read_transcripts; "
    subprocess.run([sys.executable, "-c", program + "assert 'jax' not in sys.modules"], check=True)


def test_transcribing_does_not_import_what_only_training_needs():
    program = "import sys, zoo; zoo.load; assert not {'grain', 'orbax', 'librosa'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.slow
@pytest.mark.long
def test_a_model_with_an_outside_encoder_and_head_needs_its_module_named(
    few_digits, tmp_path, monkeypatch
):
    page = (ROOT / "docs" / "end-to-end.md").read_text().partition("## Adding an encoder")[2]
    source, config = re.findall(r"```\w*\n(.*?)```", page, re.DOTALL)
    (tmp_path / "my_parts.py").write_text(source)
    (tmp_path / "my.gin").write_text(config)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), os.pathsep)
    run_zoo("train", tmp_path / "my.gin", "--data", few_digits, "--workdir", tmp_path, "--steps", 1)
    assert "--import" in start_zoo("export", tmp_path, tmp_path / "model").communicate()[1]
    run_zoo("--import", "my_parts", "export", tmp_path, tmp_path / "model")
    assert "MlpEncoder" in (tmp_path / "model" / "model.json").read_text()
    assert (tmp_path / "resolved.gin").read_text().startswith("import my_parts\n")


def test_in_a_terminal_training_shows_a_bar_with_time_left(cli, tiny_run, tmp_path, monkeypatch):
    terminal = Console(stderr=True, force_terminal=True, width=120, _environ={"TERM": "xterm"})
    monkeypatch.setattr("zoo.progress.console", terminal)
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    code, out, err = cli("train", workdir / "resolved.gin", "--workdir", workdir, "--steps", 21)
    assert (code, out) == (0, "") and re.search(r"21/21.*\d:\d\d:\d\d.* left", err)
