"""Moves weights between a model's variables and PyTorch's tensors, leaving nothing out."""

import itertools
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax import traverse_util
from safetensors.numpy import save_file

from zoo.errors import ZooError, some
from zoo.models import SpeechModel, Variables
from zoo.nn import LanguageModel
from zoo.pretrained.checkpoint import WEIGHTS, Checkpoint

LEAVES = {
    **dict.fromkeys(["kernel", "scale", "embedding"], "weight"),
    "bias": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}
PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}
WEIGHT_NORM = (
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
    ("weight_g", "weight_v"),
)
"""PyTorch's newer and older names for a kernel's lengths and directions."""
NOTHING = "(?!)"
COPIERS, TILE = 4, 128


class Layout(NamedTuple):
    names: Mapping[str, str]
    """From our modules, or single weights, to theirs. `{}` is the number of a stacked layer."""
    taps: Mapping[str, tuple[int, ...]]
    """The extent of each of our modules that is a convolution in theirs."""
    zero: str = NOTHING
    """A pattern for the tensors that are zero if their model lacks them."""
    ignored: str = NOTHING
    """A pattern for their tensors that play no part in recognition."""
    unwritten: str = NOTHING
    """A pattern for our weights that make no difference, and that their model has no place for."""
    tied: Mapping[str, str] = {}
    """Tensors that have to equal another, if they are there."""
    weight_normed: str = ""
    """Their module whose kernel is stored as lengths and directions."""
    prefix: str = ""
    """What a checkpoint without a head leaves off its names."""


def prefixed(ours: str, theirs: str, names: Mapping[str, str]) -> dict[str, str]:
    return {f"{ours}/{key}": f"{theirs}.{value}" for key, value in names.items()}


def read_weights(
    checkpoint: Checkpoint, model: SpeechModel | LanguageModel, layout: Layout
) -> Variables:
    stored, folder = checkpoint.files, checkpoint.folder
    unused = {name for name in stored if not re.search(layout.ignored, name)}

    def take(name: str) -> np.ndarray | None:
        name = name if name in stored else name.removeprefix(layout.prefix)
        unused.discard(name)
        return checkpoint.tensor(name) if name in stored else None

    def read(name: str) -> np.ndarray | None:
        if name == f"{layout.weight_normed}.weight":
            for pair in WEIGHT_NORM:
                lengths, directions = (take(f"{layout.weight_normed}.{part}") for part in pair)
                if lengths is not None and directions is not None:
                    return directions.astype(np.float32) / _lengths(directions) * lengths
        return take(name)

    shapes = traverse_util.flatten_dict(model.shapes())
    weights = {path: _aligned(leaf.shape) for path, leaf in shapes.items()}

    def fill(path: tuple[str, ...], name: str, weight: np.ndarray) -> None:
        if (tensor := read(name)) is None:
            if not re.search(layout.zero, name):
                raise ZooError(f"The checkpoint in {folder} lacks the tensor {name}.")
            return
        if path[-1] == "kernel" and tensor.ndim > 1:  # From [out, in, *taps] to [taps * in, out].
            tensor = np.moveaxis(tensor, (1, 0), (-2, -1)).reshape(-1, len(tensor))
        if tensor.shape != weight.shape:
            raise ZooError(f"The shape of {name} in {folder} does not fit its config.json.")
        _copy(tensor, weight)

    with ThreadPoolExecutor(COPIERS) as executor:
        list(executor.map(lambda each: fill(*each), _paired(weights, layout)))
    for copy in unused & layout.tied.keys():
        if np.array_equal(checkpoint.tensor(copy), checkpoint.tensor(layout.tied[copy])):
            unused.remove(copy)
    if unused:
        raise ZooError(f"The checkpoint in {folder} has unknown tensors: {some(sorted(unused))}.")
    return traverse_util.unflatten_dict(weights)


def write_weights(folder: Path, variables: Variables, layout: Layout) -> None:
    tensors = {}
    for path, name, weight in _paired(traverse_util.flatten_dict(variables), layout):
        if path[-1] == "kernel":
            taps = layout.taps.get("/".join(path[1:-1]), ())
            weight = np.moveaxis(weight.reshape(*taps, -1, weight.shape[-1]), (-2, -1), (1, 0))
        if name == f"{layout.weight_normed}.weight":
            lengths, name = (f"{layout.weight_normed}.{part}" for part in WEIGHT_NORM[0])
            tensors[lengths] = _lengths(weight)
        if path[-1] == "variance":
            tensors[name.replace("running_var", "num_batches_tracked")] = np.zeros((), np.int64)
        if not re.search(layout.unwritten, name):
            tensors[name] = weight
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    save_file(tensors, folder / WEIGHTS, {"format": "pt"})


def _paired(
    weights: dict[tuple[str, ...], Any], layout: Layout
) -> Iterator[tuple[tuple[str, ...], str, np.ndarray]]:
    """Each of their tensors: our path, their name, and our array or its layer."""
    for path, weight in weights.items():
        module = "/".join(path[1:-1])
        name = (
            layout.names.get(f"{module}/{path[-1]}") or f"{layout.names[module]}.{LEAVES[path[-1]]}"
        )
        for number, layer in enumerate(weight if "{}" in name else [weight]):
            yield path, name.format(number), layer


def _copy(tensor: np.ndarray, weight: np.ndarray) -> None:
    """A transposed matrix goes tile by tile, since going down its columns misses the cache."""
    if tensor.ndim != 2 or tensor.flags.c_contiguous:
        weight[...] = tensor
        return
    for row, column in itertools.product(*(range(0, size, TILE) for size in tensor.shape)):
        tile = slice(row, row + TILE), slice(column, column + TILE)
        weight[tile] = tensor[tile].copy("K")


def _lengths(kernel: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(kernel, dtype=np.float64).sum((0, 1), keepdims=True)).astype(
        np.float32
    )


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros in float32 on a 64-byte boundary, which JAX on a CPU takes over without a copy."""
    size = 4 * int(np.prod(shape))
    space = np.zeros(size + 64, np.uint8)
    return space[-space.ctypes.data % 64 :][:size].view(np.float32).reshape(shape)
