"""Data and a workdir at gs://, in a mock of Cloud Storage on loopback."""

import functools

import numpy as np
import pytest
from upath import UPath

from tests.helpers import TINY, logged, read_jsonl, run_zoo
from tests.training.storage_server import Bucket
from zoo import ZooError
from zoo.training import lease


@pytest.fixture
def bucket():
    with Bucket() as server:
        yield server
        server.shutdown()


@pytest.fixture
def run(bucket, tmp_path):
    """Points every client at the bucket, and keeps each from seeking credentials elsewhere."""
    urls = "STORAGE_EMULATOR_HOST", "TENSORSTORE_GCS_HTTP_URL", "CLOUD_STORAGE_EMULATOR_ENDPOINT"
    hosts = "GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"
    tokens = "FSSPEC_GS_TOKEN", "FSSPEC_GCS_TOKEN", "GOOGLE_AUTH_TOKEN_FOR_TESTING"
    return functools.partial(
        run_zoo,
        **dict.fromkeys(urls, f"http://{bucket.address}"),
        **dict.fromkeys(hosts, bucket.address),
        **dict.fromkeys(tokens, "anon"),
        GOOGLE_APPLICATION_CREDENTIALS=str(tmp_path / "none.json"),
        NO_GCE_CHECK="true",
        GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
        TENSORSTORE_GCS_BACKEND="gcs",
        EPATH_USE_TF="false",
    )


@pytest.mark.slow
@pytest.mark.long
def test_shards_a_resumed_run_and_its_export_in_a_bucket(
    bucket, run, few_digits, tiny_run, tmp_path
):
    run("shard", few_digits / "train.jsonl", "gs://zoo/shards")
    command = "train", TINY, "--workdir", "gs://zoo/run"
    run(*command, "--data", "gs://zoo/shards", "--steps", 10)
    bucket.delete("run/checkpoints/10/commit_success.txt")  # As if it was killed in that save.
    assert "Resuming from step 5" in run(*command)[1]
    run("export", "gs://zoo/run", "gs://zoo/model")
    run(
        "evaluate",
        "gs://zoo/shards/dev.jsonl",
        "--model",
        "gs://zoo/model",
        "--output-dir",
        tmp_path,
    )
    assert len(read_jsonl(tmp_path / "hypotheses.jsonl")) == 3

    (tmp_path / "metrics.jsonl").write_bytes(bucket.objects["run/metrics.jsonl"])
    np.testing.assert_allclose(logged(tmp_path), logged(tiny_run), rtol=0.02)  # Shards are 16-bit.
    assert "run/.lock" not in bucket.objects and any("tfevents" in x for x in bucket.objects)
    assert 2 <= sum(name.endswith("/metrics/metrics") for name in bucket.objects) <= 3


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
