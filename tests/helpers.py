import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
HELLO = ROOT / "examples" / "hello.flac"
DIGITS = ROOT / "examples" / "digits"
TINY = ROOT / "tests" / "tiny.gin"


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def tone(hertz, seconds=1.0, rate=16_000):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def relative_error(found, expected):
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    return error if np.isfinite(error) else np.inf


def tiny_model(encoder=None, subsampling=None, front_end=None, **settings):
    from zoo import audio, models, nn

    return models.SpeechModel(
        front_end or audio.LogMel(mels=20),
        subsampling or nn.Conv2dSubsampling(channels=4),
        encoder or nn.ConformerEncoder(16, 2, 2, 32, 7),
        nn.CtcHead(5),
        **settings,
    )


def downloaded(name):
    from zoo.errors import ZooError
    from zoo.pretrained.hub import download

    try:
        return download(name)
    except ZooError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def digit_rows(split):
    rows = read_jsonl(DIGITS / f"{split}.jsonl")
    return [row | {"audio": str(DIGITS / row["audio"])} for row in rows]


def start_zoo(*arguments, devices=1, **environment):
    """The command in a process of its own, on virtual CPU devices."""
    return subprocess.Popen(
        [sys.executable, "-m", "zoo", *map(str, arguments)],
        env=os.environ
        | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.001)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def logged(workdir, name="loss"):
    return [line[name] for line in read_jsonl(workdir / "metrics.jsonl") if name in line]


def index_of(folder, *corpora, labeller=None, filters=None, hold_out=False):
    """Each corpus is a list of manifest rows."""
    from zoo.data import Filters
    from zoo.data.catalog import Catalog
    from zoo.data.index import Index
    from zoo.data.indexing import build_index, draw_samples
    from zoo.data.labelling import Labeller
    from zoo.text import Characters

    paths = [write_jsonl(folder / f"corpus{n}" / "train.jsonl", x) for n, x in enumerate(corpora)]
    labeller = labeller or Labeller(
        str.lower, Characters().build(["abcdefghijklmnopqrstuvwxyz "]), 3.6
    )
    catalogs = [Catalog.of(path, path.with_name("scratch")) for path in paths]
    samples = draw_samples(catalogs, [1 / len(paths)] * len(paths))
    build_index(folder / "index", samples, labeller, 16_000, filters or Filters(), hold_out)
    return Index(folder / "index", paths, labeller)


def run_zoo(*arguments, **environment):
    process = start_zoo(*arguments, **environment)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out, err
