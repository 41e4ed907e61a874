"""Reads safetensors into a model's variables by a map of names, leaving nothing out."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
import safetensors
from flax import traverse_util

from zoo.errors import ZooError, some
from zoo.files import read_json
from zoo.models import SpeechModel, Variables

LEAVES = {"kernel": "weight", "scale": "weight", "embedding": "weight", "bias": "bias"}


def read_weights(
    folder: Path,
    model: SpeechModel,
    modules: Mapping[str, str],
    absent: Callable[[str], bool],
    tied: Mapping[str, str],
) -> Variables:
    """Fills every weight of `model` from PyTorch's tensors.

    `modules` maps our module paths to theirs, where `{}` is the number of a stacked layer.
    Tensors for which `absent` holds are zero in their model. Those in `tied` must equal another.
    """
    tensors = _open(folder)
    unused = set(tensors)

    def read(name: str, shape: tuple[int, ...], is_kernel: bool) -> np.ndarray:
        if name not in tensors:
            if absent(name):
                return np.zeros(shape, np.float32)
            raise ZooError(f"The checkpoint in {folder} lacks the tensor {name}.")
        unused.discard(name)
        tensor = tensors[name].get_tensor(name)
        if is_kernel:  # From [out, in, *taps] to [taps * in, out].
            tensor = np.moveaxis(tensor, (1, 0), (-2, -1)).reshape(-1, len(tensor))
        if tensor.shape != shape:
            raise ZooError(f"The shape of {name} in {folder} does not fit its config.json.")
        return tensor

    weights = {}
    for path, leaf in traverse_util.flatten_dict(model.shapes()["params"]).items():
        name, is_kernel = f"{modules['/'.join(path[:-1])]}.{LEAVES[path[-1]]}", path[-1] == "kernel"
        weights[path] = _aligned(leaf.shape)
        for number, layer in enumerate(weights[path] if "{}" in name else [weights[path]]):
            layer[...] = read(name.format(number), layer.shape, is_kernel)
    for copy in unused & tied.keys():
        if np.array_equal(*(tensors[name].get_tensor(name) for name in (copy, tied[copy]))):
            unused.remove(copy)
    if unused:
        raise ZooError(f"The checkpoint in {folder} has unknown tensors: {some(sorted(unused))}.")
    return {"params": traverse_util.unflatten_dict(weights)}


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """A float32 array on a 64-byte boundary, which JAX on a CPU takes over without a copy."""
    size = 4 * int(np.prod(shape))
    space = np.empty(size + 64, np.uint8)
    return space[-space.ctypes.data % 64 :][:size].view(np.float32).reshape(shape)


def _open(folder: Path) -> dict[str, Any]:
    """The open file that holds each tensor."""
    names = {"model.safetensors"}
    if not (folder / "model.safetensors").exists():
        if not (index := folder / "model.safetensors.index.json").exists():
            raise ZooError(
                f"{folder} has no model.safetensors. Pickled .bin weights are never read: "
                "load the model in transformers and call save_pretrained to convert them."
            )
        names = set(read_json(index)["weight_map"].values())
    try:
        files = [safetensors.safe_open(folder / name, "np") for name in sorted(names)]
    except (safetensors.SafetensorError, OSError) as error:
        raise ZooError(f"The weights in {folder} are damaged or incomplete: {error}") from None
    return {tensor: file for file in files for tensor in file.keys()}  # noqa: SIM118
