"""`zoo train --dry-run --devices N`: compiles the step for a mesh that is not there."""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from rich.filesize import decimal

from zoo.classical import ClassicalHead
from zoo.data.manifests import Utterance
from zoo.data.plan import GRAIN, Shape
from zoo.errors import ZooError
from zoo.files import PathLike
from zoo.models import SpeechModel
from zoo.runtime import round_up, traced_with
from zoo.storage.bundle import ModelSpec
from zoo.text import Bytes, LabelTransform, SentencePieces
from zoo.training.clustering import with_teacher
from zoo.training.config import read_config, write_config
from zoo.training.finetuning import read_base
from zoo.training.flops import model_flops
from zoo.training.mesh import Layout
from zoo.training.programs import Programs
from zoo.training.recipe import Pretrained, Recipe
from zoo.training.run import recipe_of
from zoo.training.stages import sized

MOST_DEVICES = 4096
PIECES_A_SECOND, LETTERS_A_SECOND = 6, 20
"""Of fast English speech."""
_COLLECTIVE = re.compile(
    r"= (.*?) (all-gather|all-reduce|reduce-scatter|all-to-all|collective-permute)(?:-start)?\("
)


class Estimate(NamedTuple):
    """Sizes are in bytes, for one device."""

    mesh: dict[str, int]
    rows: int
    seconds: float
    parameters: int
    state: int
    batch: int
    working: int
    flops: float
    collectives: dict[str, tuple[int, int]]
    """How many of each kind the program has, and the size of the largest result."""

    @property
    def memory(self) -> int:
        return self.state + self.batch + self.working

    def __str__(self) -> str:
        axes = ", ".join(f"{name} {size}" for name, size in self.mesh.items())
        devices = math.prod(self.mesh.values())
        state, batch, working, memory = (
            decimal(x, precision=2) for x in (self.state, self.batch, self.working, self.memory)
        )
        kinds = [
            f"{count} {name} (up to {decimal(size)})"
            for name, (count, size) in self.collectives.items()
        ]
        return (
            f"Devices: {devices} ({axes})\n"
            f"Batch: {self.rows} rows of {self.seconds:g} s\n"
            f"Parameters: {self.parameters:,}\n"
            f"Memory per device: {memory} (state {state}, batch {batch}, working {working})\n"
            f"FLOPs per step: {self.flops:.3g} ({self.flops / devices:.3g} per device)\n"
            f"Collectives: {', '.join(kinds) or 'none'}\n"
            "This is an estimate by XLA's CPU compiler. An accelerator's will differ."
        )


def estimate(
    config: PathLike | Recipe,
    devices: int,
    *,
    init: PathLike | None = None,
    bindings: Sequence[str] = (),
) -> Estimate:
    """For the batch of the longest clips. It runs in a process with that many virtual devices."""
    if not 1 <= devices <= MOST_DEVICES:
        raise ZooError(f"The number of devices must be from 1 to {MOST_DEVICES}, not {devices}.")
    recipe = recipe_of(config, bindings)
    if not recipe.hears or recipe.fusion or isinstance(recipe.head, ClassicalHead):
        raise ZooError(
            "--devices estimates no language model, fused model, HMM or DTW. Use --dry-run alone."
        )
    if init is not None and isinstance(recipe.model, Pretrained):
        recipe = recipe.starting_from(str(init))
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    settings["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "recipe.gin")).write_text(write_config(recipe), encoding="utf-8")
        command = [sys.executable, "-m", __name__, str(path)]
        done = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE)
    if done.returncode:
        raise ZooError(f"The compiler ended with code {done.returncode}. It may need more memory.")
    if isinstance(reply := json.loads(done.stdout.splitlines()[-1]), str):
        raise ZooError(reply)
    return Estimate(*reply)


def stand_ins(recipe: Recipe) -> tuple[SpeechModel, Shape]:
    """The model and its largest batch, as far as they can be known without data."""
    units, in_pieces = recipe.units, isinstance(recipe.units, SentencePieces)
    vocabulary = (
        units.size if isinstance(units, SentencePieces) else 256 if isinstance(units, Bytes) else 64
    )
    if isinstance(recipe.model, SpeechModel):
        spec = ModelSpec(with_teacher(recipe.model)[0], LabelTransform(), 0)
    elif isinstance(recipe.model, Pretrained) and recipe.model.model:
        spec = read_base(recipe.model).spec
    else:
        raise ZooError("This config fine-tunes a model. Name one with --init.")
    if not isinstance(recipe.model, Pretrained) or recipe.model.head == "new":
        spec = sized(recipe, spec, vocabulary, [Utterance("", Path(), language="en")])
    model, batching, rate = spec.model, recipe.batching, spec.model.front_end.sample_rate
    longest = math.ceil(batching.max_seconds * rate / min(batching.speeds))
    samples = model.window or round_up(longest, GRAIN)
    tokens = math.ceil(samples / rate * (PIECES_A_SECOND if in_pieces else LETTERS_A_SECOND))
    if model.decoder is not None and model.decoder.most_tokens:
        tokens = min(tokens, model.decoder.most_tokens - 1)
    return model, Shape(batching.rows(samples / rate), samples, tokens)


def _compile(recipe: Recipe) -> Estimate:
    layout = Layout(recipe.mesh.build(jax.devices()), recipe.mesh.accumulation)
    model, shape = stand_ins(recipe)
    programs = Programs(recipe, model, layout)
    with traced_with(platform="gpu"):  # bfloat16 and whole convolutions, but no fused attention.
        lowered = programs.trace(shape).lower()
    compiled = lowered.compile({"xla_backend_optimization_level": 0})  # It will never run.
    collectives: dict[str, tuple[int, int]] = {}
    for results, name in _COLLECTIVE.findall(compiled.as_text()):
        arrays = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", results)
        size = sum(
            int(bits or 8) // 8 * math.prod(json.loads(f"[{sizes}]")) for bits, sizes in arrays
        )
        count, largest = collectives.get(name, (0, 0))
        collectives[name] = count + 1, max(largest, size)
    batch = layout.batch_like(shape)
    return Estimate(
        dict(layout.mesh.shape),
        math.prod(batch.real.shape),
        shape.samples / model.front_end.sample_rate,
        sum(x.size for x in jax.tree.leaves(programs.like.variables["params"])),
        bytes_per_device(programs.like),
        bytes_per_device(batch),
        compiled.memory_analysis().temp_size_in_bytes,
        model_flops(recipe, model, programs.like.variables, shape),
        dict(sorted(collectives.items())),
    )


def bytes_per_device(tree: Any) -> int:
    leaves = jax.tree.leaves(tree)
    return sum(
        math.prod(x.sharding.shard_shape(x.shape)) * np.dtype(x.dtype).itemsize for x in leaves
    )


if __name__ == "__main__":
    try:
        print(json.dumps(_compile(read_config(sys.argv[1]))))
    except ZooError as error:
        print(json.dumps(str(error)))
