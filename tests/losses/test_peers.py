import functools
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.helpers import noise
from zoo import losses

LOSSES = {
    "ctc": losses.ctc_loss,
    "rnnt": losses.rnnt_loss,
    "tdt": functools.partial(losses.tdt_loss, durations=(0, 1, 2, 4)),
}


def problem(kind):
    logits = 2 * noise((3, 90, 24) if kind == "ctc" else (3, 90, 21, 24))
    labels = np.random.default_rng(0).integers(1, 20, (3, 20))
    return logits, {
        "lengths": np.array([90, 51, 12]),
        "labels": labels,
        "counts": np.array([20, 7, 1]),
    }


def test_the_rnnt_loss_and_its_gradient_are_those_recorded_from_torchaudio_2_11():
    logits, inputs = problem("rnnt")
    found, pull_back = jax.vjp(jax.jit(lambda x: losses.rnnt_loss(x, *inputs.values(), 0)), logits)
    slopes = np.sum(pull_back(np.ones(3, np.float32))[0] * noise(logits.shape, 1), (1, 2, 3))
    np.testing.assert_allclose(found, [369.9547, 231.0783, 49.9598], rtol=1e-5)
    np.testing.assert_allclose(slopes, [-2.0143, 10.9481, -3.1408], atol=5e-3)


@pytest.mark.slow
@pytest.mark.peers
@pytest.mark.parametrize("kind", LOSSES)
def test_loss_and_gradient_match_pytorch_torchaudio_and_transformers(kind, peers, tmp_path):
    logits, inputs = problem(kind)
    np.savez(path := tmp_path / "arrays.npz", logits=logits, **inputs)
    reference = subprocess.run([peers, Path(__file__).with_name("reference.py"), kind, path])
    if reference.returncode == 77:
        pytest.skip("PyPI's torchaudio does not load beside a PyTorch built without CUDA")
    reference.check_returncode()
    found, pull_back = jax.vjp(jax.jit(lambda x: LOSSES[kind](x, *inputs.values(), 0)), logits)
    expected = np.load(path)
    np.testing.assert_allclose(found, expected["loss"], rtol=1e-5)
    # transformers' gradient is NaN at the nodes that no path reaches.
    known = np.isfinite(expected["gradient"])
    gradient = np.asarray(pull_back(np.ones(3, np.float32))[0])
    assert known.mean() > 0.5
    np.testing.assert_allclose(gradient[known], expected["gradient"][known], atol=3e-4)
