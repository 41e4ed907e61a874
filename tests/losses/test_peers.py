import functools
import os
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.helpers import noise
from zoo import losses

pytestmark = [pytest.mark.slow, pytest.mark.peers]
LOSSES = {
    "ctc": (losses.ctc_loss, "ZOO_PEERS"),
    "rnnt": (losses.rnnt_loss, "ZOO_TORCHAUDIO"),
    "tdt": (functools.partial(losses.tdt_loss, durations=(0, 1, 2, 4)), "ZOO_PEERS"),
}


@pytest.mark.parametrize("kind", LOSSES)
def test_loss_and_gradient_match_pytorch_torchaudio_and_transformers(kind, tmp_path):
    loss, variable = LOSSES[kind]
    if not (python := os.environ.get(variable)):
        pytest.skip(f"{variable} does not name the peer's Python (see scripts/peers)")
    logits = 2 * noise((3, 90, 24) if kind == "ctc" else (3, 90, 21, 24))
    inputs = {
        "lengths": np.array([90, 51, 12]),
        "labels": np.random.default_rng(0).integers(1, 20, (3, 20)),
        "counts": np.array([20, 7, 1]),
    }
    np.savez(path := tmp_path / "arrays.npz", logits=logits, **inputs)
    subprocess.run([python, Path(__file__).with_name("reference.py"), kind, path], check=True)
    found, pull_back = jax.vjp(jax.jit(lambda x: loss(x, *inputs.values(), 0)), logits)
    expected = np.load(path)
    np.testing.assert_allclose(found, expected["loss"], rtol=1e-5)
    # transformers' gradient is NaN at the nodes that no path reaches.
    known = np.isfinite(expected["gradient"])
    gradient = np.asarray(pull_back(np.ones(3, np.float32))[0])
    assert known.mean() > 0.5
    np.testing.assert_allclose(gradient[known], expected["gradient"][known], atol=3e-4)
