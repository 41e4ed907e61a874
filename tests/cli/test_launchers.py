"""The launchers, with stand-ins for the clusters' commands that run everything here."""

import os
import shutil
import subprocess
import time

import pytest

from tests.helpers import ROOT

ARGUMENTS = ["quickstart", "--set", "Hubert.labeller='a b; $HOME `id`'"]
STAND_INS = {
    "bin/sbatch": 'echo "$@" >submitted; SLURM_JOB_ID=7 bash',
    "bin/srun": 'shift; "$@"',
    "bin/squeue": "echo $STATE",
    "bin/scontrol": 'echo "$@" >requeued',
    "bin/gcloud": 'cd "$WORKER"; [[ $4 == scp ]] && exec cp "$5" .; bash -c "${8#--command=}"',
    "bin/zoo": 'printf "%s\\n" "$@" >"$WORKER/partial"; mv "$WORKER"/{partial,arguments}; exit 143',
    "scripts/environment": 'echo "$PWD"',
    "scripts/zoo": 'exec zoo "$@"',
}


@pytest.fixture
def launch(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name, text in STAND_INS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (worker := tmp_path / "worker").mkdir()

    def run(*command, **settings):
        settings |= {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "WORKER": str(worker)}
        return subprocess.run(command, cwd=tmp_path, env=os.environ | settings).returncode

    return run


@pytest.mark.parametrize("state", ["RUNNING", "COMPLETING"])
def test_slurm_gets_the_arguments_whole_and_requeues_unless_cancelled(launch, tmp_path, state):
    assert launch("scripts/launch-slurm", "2", "8", *ARGUMENTS, STATE=state) == 143
    assert "--nodes=2 --ntasks-per-node=8" in (tmp_path / "submitted").read_text()
    assert (tmp_path / "worker/arguments").read_text().splitlines() == ["train", *ARGUMENTS]
    assert (tmp_path / "requeued").exists() == (state == "RUNNING")


@pytest.mark.skipif(not shutil.which("flock"), reason="needs Linux, as a TPU's workers have")
def test_a_tpu_worker_gets_the_code_and_the_arguments_whole(launch, tmp_path):
    author = "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for command in (["init", "-q"], ["add", "scripts"], [*author, "commit", "-qm", "Start"]):
        assert launch("git", *command) == 0
    assert launch("scripts/launch-tpu", "pod", "zone", *ARGUMENTS) == 0
    deadline, path = time.monotonic() + 30, tmp_path / "worker/arguments"
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert path.read_text().splitlines() == ["train", *ARGUMENTS]
