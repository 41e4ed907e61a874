"""zoo stream, zoo evaluate --streaming and zoo compare."""

import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from rich.console import Console

from tests.helpers import TINY, run_zoo, write_jsonl
from tests.inference.test_streams import (
    LETTERS,
    RATE,
    SPEECH,
    bursts,
    loudness_model,
    recognizer_of,
    run,
    speller,
)
from zoo import nn
from zoo.storage.bundle import Bundle
from zoo.storage.exports import write_export

SAMPLES = bursts(0.1, 0.4, 1.6, seconds=2)
RAW = "--model model --no-speech-detection"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, recognizer = tmp_path_factory.mktemp("streaming"), loudness_model()
    write_export(folder / "model", Bundle(recognizer._spec, LETTERS, recognizer.params))
    soundfile.write(folder / "a.wav", SAMPLES, RATE)
    words = [{"word": "aa", "start": 0.1, "end": 0.5}, {"word": "a", "start": 1.6, "end": 1.7}]
    rows = [{"id": x, "audio": "a.wav", "text": "aa a", "words": words} for x in "abc"]
    write_jsonl(folder / "test.jsonl", rows)
    write_jsonl(
        folder / "untimed.jsonl", [{"id": x, "audio": f"{x}.wav", "text": "aaa"} for x in "ba"]
    )
    return folder


@pytest.fixture
def command(files, cli, monkeypatch):
    monkeypatch.chdir(files)
    return lambda line: cli(*line.split())


def test_a_file_gives_a_line_for_each_utterance_or_for_each_update_with_news(command):
    assert command(f"stream a.wav {RAW} --endpoint-ms 500")[:2] == (0, "aa\na\n")
    assert command(f"transcribe a.wav {RAW} --chunk-ms 160")[1] == "aaa\n"
    lines = list(map(json.loads, command(f"stream a.wav {RAW} --format jsonl")[1].splitlines()))
    found = [(x["text"], x["stable"], round(x["time"], 2), x["final"]) for x in lines]
    assert found == [
        ("a", "a", 0.16, False),
        ("aa", "aa", 0.48, False),
        ("aaa", "aaa", 1.76, False),
        ("aaa", "aaa", 2, True),
    ]
    assert lines[-1]["words"][0]["word"] == "aaa"


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ((SAMPLES * 2**15).astype("<i2").tobytes() + b"\0", "", "aaa\n"),
        (
            np.repeat(SAMPLES, 6).astype("<f4").tobytes(),
            "--encoding f32le --channels 3 --sample-rate 32000",
            "aaa\n",
        ),
        (b"", "", "\n"),
        (b"RIFF" + bytes(99), "", None),
    ],
    ids=["16 bits", "floats", "nothing", "a header"],
)
def test_stdin_takes_raw_samples(command, monkeypatch, tmp_path, content, options, expected):
    (tmp_path / "pipe").write_bytes(content)
    with (tmp_path / "pipe").open() as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        code, out, err = command(f"stream - {RAW} {options}")
    assert (code, out) == (0, expected) if expected else code == 1 and "not raw samples" in err


def test_a_terminal_shows_the_text_while_it_grows(command, monkeypatch):
    monkeypatch.setattr("zoo.progress.console", Console(stderr=True, force_terminal=True))
    code, out, err = command(f"stream a.wav {RAW}")
    assert (code, out) == (0, "aaa\n") and {"a", "aa"} <= set(re.findall("a+", err))


@pytest.mark.slow
def test_a_stream_takes_hotwords_an_n_best_list_and_a_second_pass(command, files):
    recognizer = recognizer_of(decoder=speller(nn.AdditiveAttention(8)))
    write_export(files / "two", Bundle(recognizer._spec, LETTERS, recognizer.params))
    soundfile.write(files / "speech.wav", SPEECH[:9000], RATE, "FLOAT")
    (files / "hotwords.txt").write_text("dab\n")
    options = "--beam-size 4 --n-best 2 --hotwords hotwords.txt --second-pass --no-speech-detection"
    *partial, last = map(
        json.loads, command(f"stream speech.wav --model two {options}")[1].splitlines()
    )
    how = {"beam_size": 4, "n_best": 2, "hotwords": ["dab"], "second_pass": True}
    expected = run(recognizer, SPEECH[:9000], **how)[0].n_best
    assert [x["score"] for x in last["n_best"]] == pytest.approx(
        [x.score for x in expected], abs=1e-3
    )
    assert partial and not any(x["stable"] for x in partial) and len(expected) == 2


@pytest.mark.slow
def test_text_comes_while_the_pipe_is_open_and_ctrl_c_finishes_it(files):
    line = [sys.executable, "-m", "zoo", "stream", "-", *RAW.split(), "--format", "jsonl"]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(line, cwd=files, **pipes) as process:
        os.write(process.stdin.fileno(), (SAMPLES[:5000] * 2**15).astype("<i2").tobytes())
        assert json.loads(process.stdout.readline())["stable"] == "a"
        process.send_signal(signal.SIGINT)
        assert json.loads(process.stdout.readline())["final"] and process.wait() == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stream b.wav --model model", "no file b.wav"),
        ("stream a.wav --model model --sample-rate 8000", "describe stdin"),
        ("stream a.wav --model model --n-best 2 --format txt", "jsonl"),
        ("evaluate test.jsonl --model model --output-dir x --second-pass", "Add --streaming"),
        ("compare model", "no results.json"),
    ],
)
def test_a_mistake_is_named(command, line, message):
    code, _, err = command(line)
    assert code == 1 and message in err


def test_evaluation_reports_the_latency_and_runs_are_compared_and_drawn(command, files):
    evaluate = f"evaluate test.jsonl {RAW} --output-dir"
    code, out, _ = command(f"{evaluate} short --streaming --endpoint-ms 500 --batch-size 2")
    results = json.loads((files / "short" / "results.json").read_text())
    delays = [
        results["streaming"][x]["algorithmic"]["median"]
        for x in ("first_token", "stable_text", "final")
    ]
    assert (code, results["wer"], delays) == (0, 0, [62.5, 22.5, 62.5])
    assert "Stable text" in out and "first token" in (files / "short" / "report.html").read_text()
    assert command(f"{evaluate} offline")[0] == 0
    code, out, _ = command("compare short offline --plot latency.svg")
    assert code == 0 and [x.split()[:2] for x in out.splitlines()[1:3]] == [
        ["short", "0.00"],
        ["offline", "100.00"],
    ]
    assert "short (160 ms)" in (files / "latency.svg").read_text()


def test_an_unreadable_clip_is_named_and_the_rest_are_timed_by_alignment(command, files):
    code, _, err = command(f"evaluate untimed.jsonl {RAW} --output-dir untimed --streaming")
    results = json.loads((files / "untimed" / "results.json").read_text())
    assert code == 1 and "b.wav" in err and (results["wer"], results["unreadable"]) == (50, ["b"])
    assert results["streaming"]["final"]["count"] == 1


@pytest.mark.long
def test_a_dynamic_chunk_run_streams_its_offline_text_on_two_devices(few_digits, tmp_path):
    bindings = (
        "SpeechModel.streaming = @Streaming()",
        "Streaming.offline_share = 0.3",
        "Streaming.lookahead = 1",
    )
    settings = [part for x in bindings for part in ("--set", x)]
    run_zoo(
        "train",
        TINY,
        "--data",
        few_digits,
        "--workdir",
        tmp_path / "run",
        "--steps",
        2,
        *settings,
        devices=2,
    )
    texts = []
    for name, options in {"streams": ["--streaming", "--batch-size", 3], "whole": []}.items():
        how = (
            "--model",
            tmp_path / "run",
            "--chunk-ms",
            320,
            "--no-speech-detection",
            "--beam-size",
            2,
        )
        run_zoo(
            "evaluate",
            few_digits / "dev.jsonl",
            "--output-dir",
            tmp_path / name,
            *how,
            *options,
            devices=2,
        )
        texts.append((tmp_path / name / "hypotheses.jsonl").read_text())
    assert texts[0] == texts[1] and json.loads(texts[0].splitlines()[0])["text"]
