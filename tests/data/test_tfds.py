import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import TINY, digit_rows, logged, run_zoo
from zoo.audio import read_audio
from zoo.data import read_manifest

pytestmark = [pytest.mark.slow, pytest.mark.long]


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs the tfds extra")
def test_datasets_built_here_in_both_formats_train_together(tmp_path):
    environment = {"TFDS_DATA_DIR": str(tmp_path / "tfds")}
    builder = Path(__file__).with_name("tfds_digits.py")
    subprocess.run(
        [sys.executable, builder],
        env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
    )
    data = "--data", "tfds:digits/tfrecord:3", "--data", "tfds:digits/array_record:1.0.0"
    _, log = run_zoo(
        "train",
        TINY,
        "--workdir",
        tmp_path / "run",
        *data,
        "--set=Batching.buckets=1",
        **environment,
    )
    assert (
        "is 75.0% of what is heard" in log
        and logged(tmp_path / "run")[-1] < logged(tmp_path / "run")[0]
    )
    rows = digit_rows("train")[:8]
    for manifest in (folders := list((tmp_path / "run" / "tfds").glob("*/train.jsonl"))):
        packed = {(x.text, x.speaker): x for x in read_manifest(manifest)}
        assert len(folders) == 2 and len(packed) == 8
        for number, row in enumerate(rows):
            found = read_audio(packed[row["text"], str(number)].clip)
            np.testing.assert_allclose(found, read_audio(row["audio"]), atol=2**-14)
