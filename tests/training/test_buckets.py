"""Data and a workdir at gs://, in an emulator of Cloud Storage on loopback."""

import json
from urllib.request import urlopen

import numpy as np
import pytest
from gcp_storage_emulator.server import create_server
from upath import UPath

from tests.helpers import TINY, free_port, logged, read_jsonl, run_zoo
from zoo import ZooError
from zoo.training import lease


@pytest.fixture
def emulator(tmp_path):
    """The environment that points every client at it, and keeps each from seeking credentials."""
    server = create_server("127.0.0.1", port := free_port(), in_memory=True, default_bucket="zoo")
    server.start()
    urls = "STORAGE_EMULATOR_HOST", "TENSORSTORE_GCS_HTTP_URL", "CLOUD_STORAGE_EMULATOR_ENDPOINT"
    yield dict.fromkeys(urls, f"http://127.0.0.1:{port}") | {
        **dict.fromkeys(
            ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"], f"127.0.0.1:{port}"
        ),
        **dict.fromkeys(
            ["FSSPEC_GS_TOKEN", "FSSPEC_GCS_TOKEN", "GOOGLE_AUTH_TOKEN_FOR_TESTING"], "anon"
        ),
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "none.json"),
        "NO_GCE_CHECK": "true",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "TENSORSTORE_GCS_BACKEND": "gcs",
        "EPATH_USE_TF": "false",
    }
    server.stop()


@pytest.mark.slow
@pytest.mark.long
def test_shards_a_resumed_run_and_its_export_in_a_bucket(emulator, few_digits, tiny_run, tmp_path):
    run_zoo("shard", few_digits / "train.jsonl", "gs://zoo/shards", **emulator)
    command = "train", TINY, "--workdir", "gs://zoo/run"
    run_zoo(*command, "--data", "gs://zoo/shards", "--steps", 10, **emulator)
    assert "Resuming from step 10" in run_zoo(*command, **emulator)[1]
    run_zoo("export", "gs://zoo/run", "gs://zoo/model", **emulator)
    dev = "gs://zoo/shards/dev.jsonl"
    run_zoo("evaluate", dev, "--model", "gs://zoo/model", "--output-dir", tmp_path, **emulator)
    assert len(read_jsonl(tmp_path / "hypotheses.jsonl")) == 3

    def fetch(path):
        with urlopen(f"{emulator['STORAGE_EMULATOR_HOST']}/{path}") as reply:
            return reply.read()

    (tmp_path / "metrics.jsonl").write_bytes(fetch("zoo/run/metrics.jsonl"))
    np.testing.assert_allclose(logged(tmp_path), logged(tiny_run), rtol=0.02)  # Shards are 16-bit.
    names = [x["name"] for x in json.loads(fetch("storage/v1/b/zoo/o?prefix=run/"))["items"]]
    assert "run/.lock" not in names and any("tfevents" in name for name in names)
    assert 2 <= sum(name.endswith("/metrics/metrics") for name in names) <= 3


def test_a_lease_in_use_is_refused_and_a_lapsed_one_is_taken_over(monkeypatch):
    monkeypatch.setattr(lease, "RENEWED_SECONDS", 0.05)
    monkeypatch.setattr(lease, "LAPSED_SECONDS", 30)
    workdir = UPath("memory://bucket/run")
    with (
        lease.lease(workdir),
        pytest.raises(ZooError, match="Another trainer"),
        lease.lease(workdir),
    ):
        pass
    monkeypatch.setattr(lease, "LAPSED_SECONDS", 0.2)
    (workdir / ".lock").write_bytes(b"a trainer that was killed")
    with lease.lease(workdir):
        assert b"killed" not in (workdir / ".lock").read_bytes()
    assert not (workdir / ".lock").exists()
