import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import zoo
from tests.helpers import DIGITS, HELLO
from zoo import ZooError
from zoo.storage.checkpoints import CheckpointWriter, choose_steps, read_workdir, saved_steps
from zoo.storage.exports import read_export


def flat(bundle):
    return np.concatenate([x.ravel() for x in jax.tree.leaves(bundle.variables)])


@pytest.fixture
def exported(tiny_run, tmp_path):
    zoo.export(tiny_run, tmp_path / "model")
    return tmp_path / "model"


def test_an_export_is_the_mean_and_needs_nothing_else(tiny_run, tmp_path):
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    steps = zoo.export(workdir, tmp_path / "model", average=2)
    first, second = (flat(read_workdir(workdir, [step])) for step in steps)
    shutil.rmtree(workdir)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    assert np.abs(first - second).max() > 1e-4
    np.testing.assert_allclose(flat(read_export(moved)), (first + second) / 2, atol=1e-7)


def test_by_default_only_checkpoints_near_the_best_are_averaged(tmp_path):
    writer = CheckpointWriter(tmp_path, keep_best=9)
    for step, error in {10: 10.5, 50: 30, 60: 12, 70: 10, 80: 11}.items():
        writer.save(step, error, {"variables": {"x": jax.numpy.ones(1)}})
    writer.close()
    assert choose_steps(tmp_path) == [60, 70, 80]
    assert choose_steps(tmp_path, average=2) == [10, 70]
    for options in ({"step": 11}, {"average": 6}, {"step": 10, "average": 1}):
        with pytest.raises(ZooError):
            choose_steps(tmp_path, **options)


def test_a_workdir_loads_at_a_step(tiny_run):
    step = saved_steps(tiny_run)[0]
    found = zoo.load(f"{tiny_run}@{step}", dtype="float32").params["params"]["ctc"]
    expected = read_workdir(tiny_run, [step]).variables["params"]["ctc"]
    np.testing.assert_array_equal(found["projection"]["kernel"], expected["projection"]["kernel"])


def test_an_export_is_never_overwritten(tiny_run, exported):
    with pytest.raises(ZooError, match="already exists"):
        zoo.export(tiny_run, exported)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda header: header.update(format_version=2), "format version 2"),
        (lambda header: header["spec"]["model"].update(type="os.system"), "Unknown component"),
        (lambda header: header["spec"]["model"]["encoder"].update(width=32), "another model"),
    ],
)
def test_an_export_that_cannot_be_trusted_is_refused(exported, change, reason):
    header = json.loads((exported / "model.json").read_text())
    change(header)
    (exported / "model.json").write_text(json.dumps(header))
    with pytest.raises(ZooError, match=reason):
        zoo.load(exported)


def test_truncated_weights_are_refused(exported):
    largest = max((x for x in (exported / "weights").rglob("d/*")), key=lambda x: x.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    with pytest.raises(ZooError, match="damaged"):
        zoo.load(exported)


VERSION_1 = Path(__file__).with_name("version_1")


@pytest.mark.parametrize("name", ["export", "workdir"])
def test_a_model_of_format_version_1_computes_what_it_did_then(name):
    states = zoo.load(VERSION_1 / name, dtype="float32").encode(HELLO)
    np.testing.assert_allclose(states, np.load(VERSION_1 / "hello_states.npy"), atol=1e-3)


def test_a_workdir_of_format_version_1_resumes(tmp_path):
    workdir = shutil.copytree(VERSION_1 / "workdir", tmp_path / "run")
    zoo.train(workdir / "resolved.gin", workdir, DIGITS, steps=21)
    assert saved_steps(workdir)[-1] == 21
