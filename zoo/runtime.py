"""The devices at hand, and the caches kept between runs."""

import os
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.sharding import AxisType, Mesh, PartitionSpec

Tensor = Any
"""A NumPy array on the host, or a JAX array on the devices."""
ROWS = PartitionSpec("data")
"""Splits an array's first axis over the mesh."""


def cache_folder() -> Path | None:
    """`ZOO_CACHE` or the user's cache folder; None if that cannot be written."""
    folder = Path(os.environ.get("ZOO_CACHE") or platformdirs.user_cache_dir("speech-zoo"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def keep_compilations() -> None:
    """Turns on JAX's persistent compilation cache, unless the user has set one up."""
    if jax.config.values["jax_compilation_cache_dir"] is None and (folder := cache_folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def data_mesh(devices: list[jax.Device]) -> Mesh:
    """A mesh that gives each device some rows of every batch."""
    return Mesh(devices, ("data",), axis_types=(AxisType.Auto,))


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
