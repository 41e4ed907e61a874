"""What can be known of a pod without one: sharding rules, lowering, and the compiler's plan."""

import math

import jax
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, PartitionSpec

import zoo
from tests.helpers import TINY, digit_rows, run_zoo, tiny_model, write_jsonl
from zoo import ZooError, nn
from zoo.data.plan import Shape
from zoo.runtime import AXES, traced_with
from zoo.training import Mesh, Recipe, read_config, shipped_configs
from zoo.training.estimates import bytes_per_device, stand_ins
from zoo.training.flops import model_flops
from zoo.training.mesh import Layout
from zoo.training.programs import Programs

LARGE = [name for name in shipped_configs() if name.startswith(("pretrain/", "librispeech/"))]


def programs_of(name, *sizes):
    model, shape = stand_ins(recipe := read_config(name))
    return Programs(recipe, model, Layout(AbstractMesh(sizes, AXES, (AxisType.Auto,) * 3))), shape


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("name", LARGE)
def test_the_sharded_step_lowers_for_accelerators(name, platform):
    with traced_with(platform=platform):
        programs, shape = programs_of(name, 2, 16, 2)
        text = programs.trace(shape).lower(lowering_platforms=(platform,)).as_text()
    assert "mhlo.num_partitions = 64" in text and "xbf16>" in text
    assert ("tpu_custom_call" in text) == (platform == "tpu")


@pytest.mark.slow
@pytest.mark.long
def test_the_2b_step_compiles_for_256_devices_of_16_gb():
    found = zoo.training.estimate("pretrain/bestrq_2b", 256)
    assert 1.9e9 < found.parameters < 2.1e9 and found.memory < 16e9
    assert found.state == pytest.approx(16 * found.parameters / 256, rel=0.03)
    assert 1 < found.flops / (6 * found.parameters * found.rows * 800) < 1.2
    assert "Devices: 256 (data 1, fsdp 256, tensor 1)\nBatch: 1024 rows of 32 s" in str(found)
    assert found.collectives["all-gather"][1] < found.parameters / 8  # A layer, never the model.


@pytest.mark.slow
@pytest.mark.long
def test_data_parallel_devices_exchange_nothing_but_sums():
    """XLA copies the whole batch to every device for an operation that it cannot partition."""
    bindings = [
        "SpeechModel.front_end = @Mfcc()",
        "SpeechModel.encoder = @TransformerEncoder()",
        "TransformerEncoder.positions = 'convolutional'",
        "SpeechModel.transducer = @TransducerHead()",
        "TransducerHead.band = 3",
        "SpeechModel.decoder = @TransformerDecoder()",
        "Supervised.guidance_weight = 1",
    ]
    assert list(zoo.training.estimate(TINY, 4, bindings=bindings).collectives) == ["all-reduce"]


def test_the_state_shrinks_with_the_mesh_and_tensor_pairs_are_split_both_ways():
    programs, _ = programs_of("pretrain/bestrq_600m", 1, 1, 1)
    whole = bytes_per_device(programs.like)
    for sizes, parts in (((4, 1, 1), 1), ((2, 8, 1), 8), ((1, 256, 1), 256), ((1, 16, 4), 64)):
        layout = Layout(AbstractMesh(sizes, AXES))
        state = layout.shardings(programs.like)
        shards = jax.tree.map(
            lambda x, s: 4 * math.prod(s.shard_shape(x.shape)), programs.like, state
        )
        assert sum(jax.tree.leaves(shards)) == pytest.approx(whole / parts, rel=0.1)
    attention = state.variables["params"]["encoder"]["layers"]["attention"]
    assert attention["query"]["kernel"].spec == PartitionSpec(None, "fsdp", "tensor")
    assert attention["output"]["kernel"].spec == PartitionSpec(None, "tensor", "fsdp")


class Device:
    def __init__(self, number, platform, each):
        self.id, self.platform, self.device_kind = number, platform, "a stand-in"
        self.process_index, self.slice_index = number // 2, number % (8 // each)
        self.coords, self.core_on_chip = (number // 2 % 2, number // 4, 0), 0


def test_only_the_data_axis_crosses_slices(monkeypatch):
    monkeypatch.setattr("zoo.training.mesh.named_mesh", lambda devices: devices)
    devices = Mesh(fsdp=-1, tensor=2).build([Device(n, "tpu", 4) for n in range(8)])
    slices = np.vectorize(lambda device: device.slice_index)(devices)
    assert slices.tolist() == [[[0, 0], [0, 0]], [[1, 1], [1, 1]]]
    devices = Mesh(fsdp=-1, slices=4).build([Device(n, "gpu", 8) for n in range(8)])
    assert [{x.process_index for x in part.flat} for part in devices] == [{0}, {1}, {2}, {3}]


def test_a_mesh_that_does_not_fit_and_a_pod_config_on_a_cpu_are_refused(cli, few_digits, tmp_path):
    with pytest.raises(ZooError, match="multiply to the number of devices"):
        zoo.train(TINY, tmp_path, few_digits, bindings=["Mesh.fsdp = 3"])
    code, _, err = cli("train", "pretrain/hubert_base", "--data", few_digits, "--workdir", tmp_path)
    assert code == 1 and "--allow-cpu" in err and not list(tmp_path.iterdir())


def test_flops_are_those_of_the_closed_form():
    model = tiny_model(nn.TransformerEncoder(32, 3, 2, 64), nn.FrameStacking(4))
    recipe, frames = Recipe(model, 1), 100
    layer = 4 * 32 * 32 + 2 * 32 * 64 + 2 * frames * 32
    passes = 1 * 4 * 257 * 20 + 2 * 80 * 32 + 3 * (3 * layer + 32 * 6)  # Mel, input, the rest.
    found = model_flops(recipe, model, model.shapes(), Shape(5, frames * 640, 3))
    assert found == pytest.approx(2 * 5 * frames * passes, rel=0.01)


@pytest.mark.slow
@pytest.mark.long
def test_a_dry_run_reports_and_writes_nothing(tmp_path):
    rows = digit_rows("train")[:13]
    write_jsonl(tmp_path / "train.jsonl", [*rows, rows[0] | {"id": "lost", "audio": "lost.wav"}])
    write_jsonl(tmp_path / "dev.jsonl", [digit_rows("dev")[0] | {"text": "ñ"}])
    out, err = run_zoo(
        "train",
        TINY,
        "--data",
        tmp_path,
        "--workdir",
        tmp_path / "run",
        "--dry-run",
        "--set=Batching.buckets=1",
    )
    assert not (tmp_path / "run").exists() and "dev text: 'ñ'" in err
    for line in ("Left out: 1 that have no audio file", "Loss on 26 examples", "decoded: 1"):
        assert line in out
