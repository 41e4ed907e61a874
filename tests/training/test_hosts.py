"""Two real processes on loopback, with two devices each, beside one process with one."""

import signal

import numpy as np
import pytest

import zoo
from tests.helpers import (
    TINY,
    digit_rows,
    free_port,
    logged,
    start_zoo,
    wait_for,
    write_jsonl,
)
from tests.training.test_reproducibility import weights
from zoo.storage.checkpoints import saved_steps

pytestmark = [pytest.mark.slow, pytest.mark.long]
SETTINGS = f"""
include '{TINY}'
Batching.buckets = 1
Batching.seconds = 16
Monitoring.evaluate_every = 20
Monitoring.save_every = 5
AdamW.ema = 0.9
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Five clips of mixed length, one of them corrupt, and one dev clip for the two hosts."""
    folder, rows = tmp_path_factory.mktemp("data"), digit_rows("train")[:5]
    (folder / "corrupt.flac").write_text("not audio")
    write_jsonl(folder / "train.jsonl", [*rows[:4], rows[4] | {"audio": "corrupt.flac"}])
    write_jsonl(folder / "dev.jsonl", digit_rows("dev")[:1])
    (folder / "config.gin").write_text(SETTINGS)
    return folder


@pytest.fixture(scope="module")
def alone(data):
    zoo.train(data / "config.gin", data / "alone", data)
    return data / "alone"


@pytest.fixture
def start(data, tmp_path):
    started = []

    def start_two(*bindings, steps=20):
        shared = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{free_port()}", "JAX_NUM_PROCESSES": "2"}
        command = ["train", data / "config.gin", "--data", data, "--workdir", tmp_path]
        command += [f"--steps={steps}", *(f"--set={binding}" for binding in bindings)]
        started.extend(start_zoo(*command, devices=2, JAX_PROCESS_ID=n, **shared) for n in "01")
        return started[-2:]

    yield start_two
    for process in started:
        process.kill()


def finish(hosts, code=0):
    logs = [host.communicate(timeout=400)[1] for host in hosts]
    assert [host.returncode for host in hosts] == [code, code], logs
    return logs


def assert_same_run(workdir, alone):
    np.testing.assert_allclose(logged(workdir)[:20], logged(alone), rtol=2e-4)
    assert logged(workdir, "skipped_clips")[:20] == logged(alone, "skipped_clips")
    assert logged(alone, "skipped_clips")[-1] == 20


def test_data_parallel_hosts_give_the_run_of_one_and_refuse_a_change_together(
    start, alone, tmp_path
):
    assert all("hosts: 2, devices: 4. Mesh: data 4" in log for log in finish(start()))
    assert_same_run(tmp_path, alone)
    assert logged(tmp_path, "dev_cer") == logged(alone, "dev_cer")
    assert all("holds another run" in log for log in finish(start("AdamW.beta1=0.5"), code=1))


def test_fsdp_hosts_killed_in_a_save_resume_to_the_uninterrupted_result(start, alone, tmp_path):
    hosts = start("Mesh.fsdp=4")
    wait_for(lambda: list((tmp_path / "checkpoints").glob("15*")), hosts[1])
    hosts[1].kill()
    hosts[0].kill()  # As a launcher does, or else JAX, once it misses the other's heartbeat.
    assert [host.wait() for host in hosts] == [-signal.SIGKILL] * 2
    assert saved_steps(tmp_path)[-1] in (10, 15)
    finish(start("Mesh.fsdp=4"))
    assert_same_run(tmp_path, alone)
    assert np.median(np.abs(weights(tmp_path) - weights(alone))) < 1e-6


def test_tensor_parallel_hosts_both_save_on_one_sigterm_and_hand_over(start, alone, data, tmp_path):
    mesh = "Mesh.fsdp=2", "Mesh.tensor=2", "Mesh.accumulation=2", "Mesh.remat='layers'"
    hosts = start(*mesh, steps=100_000)
    wait_for(lambda: (tmp_path / "checkpoints" / "5").exists(), hosts[0])
    hosts[1].terminate()
    assert all("Stopped by SIGTERM" in log for log in finish(hosts, code=143))
    assert 5 < saved_steps(tmp_path)[-1] == len(logged(tmp_path))
    zoo.train(data / "config.gin", tmp_path)
    assert_same_run(tmp_path, alone)
