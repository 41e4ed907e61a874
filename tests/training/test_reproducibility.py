import resource
import shutil
import time

import jax
import numpy as np
import pytest

from tests.helpers import TINY, read_jsonl, run_zoo, start_zoo
from zoo.storage.checkpoints import read_workdir, saved_steps

pytestmark = pytest.mark.slow


def losses(workdir):
    return [line["loss"] for line in read_jsonl(workdir / "metrics.jsonl") if "loss" in line]


def weights(workdir):
    return np.concatenate(
        [x.ravel() for x in jax.tree.leaves(read_workdir(workdir, [20]).variables)]
    )


@pytest.fixture(scope="module")
def command(few_digits):
    return "train", TINY, "--data", few_digits, "--workdir"


@pytest.fixture(scope="module")
def uninterrupted(command, tmp_path_factory):
    run_zoo(*command, workdir := tmp_path_factory.mktemp("uninterrupted"))
    return workdir


@pytest.mark.long
def test_four_devices_give_the_losses_of_one_and_hand_over_to_one(command, uninterrupted, tmp_path):
    _, log = run_zoo(*command, tmp_path, "--steps", 13, devices=4)
    assert "devices: 4" in log
    run_zoo(*command, tmp_path)
    np.testing.assert_allclose(losses(tmp_path), losses(uninterrupted), rtol=1e-4)


@pytest.mark.long
def test_a_run_killed_in_a_save_resumes_to_the_same_weights(command, uninterrupted, tmp_path):
    run_zoo(*command, tmp_path, "--steps", 7, "--set", "Monitoring.workers=0")
    process = start_zoo(*command, tmp_path)
    while not list((tmp_path / "checkpoints").glob("15*")) and process.poll() is None:
        time.sleep(0.001)
    process.kill()
    process.communicate()
    assert 7 < saved_steps(tmp_path)[-1] < 20
    run_zoo(*command, tmp_path)
    assert losses(tmp_path) == losses(uninterrupted)
    np.testing.assert_array_equal(weights(tmp_path), weights(uninterrupted))


def test_thirteen_clips_give_the_same_thirteen_results_on_four_devices(uninterrupted, few_digits):
    clips = [row["audio"] for row in read_jsonl(few_digits / "train.jsonl")]
    arguments = "transcribe", *clips, "--model", uninterrupted, "--format", "jsonl"
    one, four = (run_zoo(*arguments, devices=devices)[0] for devices in (1, 4))
    assert one == four and len(one.splitlines()) == 13


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_save_that_fails_is_an_error_and_keeps_the_last_checkpoint(
    command, uninterrupted, tmp_path, monkeypatch
):
    workdir = shutil.copytree(uninterrupted, tmp_path / "run")
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES", str(2**30))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # The limit would truncate both caches.
    process = start_zoo(*command, workdir, "--steps", 21)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))  # As a full disk would.
    _, log = process.communicate()
    assert process.returncode == 1 and "Error: A checkpoint could not be saved" in log
    np.testing.assert_array_equal(weights(workdir), weights(uninterrupted))
