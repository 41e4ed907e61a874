import functools
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.helpers import noise
from zoo import losses

pytestmark = [pytest.mark.slow, pytest.mark.peers]
LOSSES = {
    "ctc": losses.ctc_loss,
    "rnnt": losses.rnnt_loss,
    "tdt": functools.partial(losses.tdt_loss, durations=(0, 1, 2, 4)),
}


@pytest.mark.parametrize("kind", LOSSES)
def test_loss_and_gradient_match_pytorch_torchaudio_and_transformers(kind, peers, tmp_path):
    logits = 2 * noise((3, 90, 24) if kind == "ctc" else (3, 90, 21, 24))
    inputs = {
        "lengths": np.array([90, 51, 12]),
        "labels": np.random.default_rng(0).integers(1, 20, (3, 20)),
        "counts": np.array([20, 7, 1]),
    }
    np.savez(path := tmp_path / "arrays.npz", logits=logits, **inputs)
    subprocess.run([peers, Path(__file__).with_name("reference.py"), kind, path], check=True)
    found, pull_back = jax.vjp(jax.jit(lambda x: LOSSES[kind](x, *inputs.values(), 0)), logits)
    expected = np.load(path)
    np.testing.assert_allclose(found, expected["loss"], rtol=1e-5)
    # transformers' gradient is NaN at the nodes that no path reaches.
    known = np.isfinite(expected["gradient"])
    gradient = np.asarray(pull_back(np.ones(3, np.float32))[0])
    assert known.mean() > 0.5
    np.testing.assert_allclose(gradient[known], expected["gradient"][known], atol=3e-4)
