import resource
import shutil

import jax
import numpy as np
import pytest

from tests.helpers import TINY, logged, read_jsonl, run_zoo, start_zoo, wait_for
from zoo.storage.checkpoints import read_workdir, saved_steps

pytestmark = pytest.mark.slow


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
def test_a_run_stopped_and_then_killed_in_a_save_resumes_to_the_same_weights(
    command, uninterrupted, tmp_path
):
    process = start_zoo(*command, tmp_path, "--set", "Monitoring.workers=0")
    wait_for(lambda: (tmp_path / "tensorboard").exists(), process)
    process.terminate()
    assert "Stopped by SIGTERM" in process.communicate()[1] and process.returncode == 143
    assert saved_steps(tmp_path) == [len(logged(tmp_path))]
    process = start_zoo(*command, tmp_path)
    wait_for(lambda: list((tmp_path / "checkpoints").glob("15*")), process)
    process.kill()
    process.communicate()
    assert 7 < saved_steps(tmp_path)[-1] < 20
    run_zoo(*command, tmp_path)
    assert logged(tmp_path) == logged(uninterrupted)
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
