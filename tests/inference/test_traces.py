import jax.numpy as jnp
import numpy as np
import pytest

from zoo import nn
from zoo.inference import traces
from zoo.search import Beam


@pytest.fixture
def run(tmp_path, monkeypatch):
    """As a new process would. Returns how often the function has been traced."""
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path))
    traced = []

    def run(*settings, size=3):
        def function(x):
            traced.append(1)
            return {"twice": 2 * jnp.asarray(x["a"])}

        assert (
            traces.kept(function, *settings)({"a": np.ones(size, np.float32)})["twice"].sum()
            == 2 * size
        )
        return len(traced)

    return run


def test_a_program_is_traced_once_for_each_setting_shape_and_source(run, monkeypatch):
    assert [
        run(nn.CtcHead(5)),
        run(nn.CtcHead(5)),
        run(nn.CtcHead(6)),
        run(nn.CtcHead(5), size=4),
    ] == [1, 1, 2, 3]
    assert [run(Beam(2)), run(Beam(2)), run(Beam(3))] == [4, 4, 5]
    monkeypatch.setattr(traces, "_installation", lambda: "edited")
    assert run(Beam(2)) == 6


def test_code_from_outside_the_package_is_never_kept(run, tmp_path):
    class Own(nn.CtcHead):
        pass

    assert [run((Own(5),)), run((Own(5),))] == [1, 2] and not list(tmp_path.glob("traces/*"))


def test_a_damaged_file_is_made_again(run, tmp_path):
    run()
    (path,) = tmp_path.glob("traces/*")
    path.write_bytes(path.read_bytes()[:40])
    assert [run(), run()] == [2, 2]
