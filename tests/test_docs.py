"""The guides run as they are written, and the manual's links and names are right."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import zoo
from tests.helpers import HELLO, ROOT, free_port, logged, noise
from zoo.cli import app
from zoo.storage.checkpoints import saved_steps

PAGES = [
    ROOT / "README.md",
    ROOT / "examples" / "README.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]


def follow(guide, folder, **variables):
    """Returns what its commands print."""
    page = (ROOT / "docs" / "guides" / f"{guide}.md").read_text()
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    (folder / "examples").symlink_to(ROOT / "examples")
    done = subprocess.run(
        ["bash", "-e", "-c", script.replace("29513", str(free_port()))],
        cwd=folder,
        env=os.environ
        | variables
        | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.guide
def test_the_guide_to_your_own_audio(whisper_folder, tmp_path):
    follow("own-audio", tmp_path)
    runs = tmp_path / "runs"
    for folder in "subtitles", "tuned-subtitles":
        assert len(list((runs / folder).glob("*.srt"))) == 3
        assert re.search(
            r"00:00:00,\d+ --> 00:00:0[1-4].*welcome",
            (runs / folder / "hello.srt").read_text(),
            re.S,
        )
    assert logged(runs / "tuned", "dev_wer")[-1] < logged(runs / "tuned", "dev_wer")[0]

    # Tuning on untimed clips has not worn away long recordings, or silence.
    hello, quiet = zoo.audio.read_audio(HELLO), 1e-3 * noise(31 * 16_000)
    clips = [np.concatenate([hello, quiet, hello]), quiet]
    spoken, silent = zoo.load(runs / "tuned").transcribe(clips, sample_rate=16_000, language="en")
    assert (
        spoken.text.lower().count("welcome") == 2
        and spoken.segments[-1].end > 36
        and not silent.text
    )


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.guide
def test_the_guide_to_pretraining(tmp_path):
    said = follow("pretraining", tmp_path)
    stopped = re.findall(r"Stopped by SIGTERM, and saved step (\d+)", said)
    assert len(stopped) == 2 and f"Resuming from step {stopped[0]}." in said and "hosts: 2" in said
    assert [saved_steps(tmp_path / "runs" / x)[-1] for x in ("pretrain", "pretrain-ctc")] == [
        30,
        20,
    ]


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.guide
def test_the_guide_to_reproducing(whisper_folder, speech_data, tmp_path):
    said = follow("reproducing", tmp_path, CORPORA=str(speech_data))
    assert re.search(r"7\.54 .*not comparable: --limit 4", said) and re.search(
        r"WER \S+ points", said
    )
    models = [
        x.read_text() for x in (tmp_path / "runs" / "study" / "runs").glob("an4/*/model.json")
    ]
    assert sorted("LstmEncoder" in x for x in models) == [False, True]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_has_its_target(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], name


def test_the_reference_names_the_whole_api():
    words = {*re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text())}
    methods = (x for x in vars(zoo.Recognizer) if x[0] != "_" and x != "warns_of_loops")
    assert {*zoo.__all__, *zoo.evaluation.__all__, *zoo.losses.__all__, *methods} - words == set()


def test_every_command_and_option_has_help():
    commands = [typer.main.get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert command.help and [x.name for x in command.params if not x.help] == [], command.name
    assert len(commands) > 15
