import os
import sys
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from tests.helpers import TINY, digit_rows, downloaded, write_jsonl

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
if jax.__version_info__ < (0, 11):  # Most of the tests' time is compiling, and this cuts a third.
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")


@pytest.fixture(autouse=True)
def quick_tests_are_not_optimized(request):
    jax.config.update("jax_disable_most_optimizations", "slow" not in request.keywords)


@pytest.fixture(scope="session", autouse=True)
def compilations_are_kept():
    from zoo.runtime import keep_compilations

    keep_compilations()


@pytest.fixture(scope="session")
def speech_data():
    if not (folder := os.environ.get("ZOO_TEST_DATA")):
        pytest.skip("ZOO_TEST_DATA does not name a folder of speech data")
    return Path(folder)


@pytest.fixture(scope="session")
def peers():
    if not (python := os.environ.get("ZOO_PEERS")):
        pytest.skip("ZOO_PEERS does not name a Python with transformers (see scripts/peers)")
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # PyTorch's threads spin while a core is busy.
    return python


@pytest.fixture(scope="session")
def few_digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few digits 数字")
    write_jsonl(folder / "train.jsonl", digit_rows("train")[:13])
    write_jsonl(folder / "dev.jsonl", digit_rows("dev")[:3])
    return folder


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory, few_digits):
    """A finished workdir. Copy it before changing it."""
    import zoo

    workdir = tmp_path_factory.mktemp("tiny_run")
    zoo.train(TINY, workdir, few_digits)
    return workdir


@pytest.fixture(scope="session")
def whisper_folder():
    return downloaded("openai/whisper-tiny")


@pytest.fixture(scope="session")
def whisper(whisper_folder):
    import zoo

    return zoo.load(whisper_folder, dtype="float32")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process. Returns its exit code, stdout and stderr."""
    import logging

    from zoo.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["zoo", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    yield run
    logging.getLogger("zoo").handlers, logging.getLogger("zoo").propagate = [], True
