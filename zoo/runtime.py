"""The devices at hand, and the caches kept between runs."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
import platformdirs
from jax.sharding import AxisType, Mesh, PartitionSpec

Tensor = Any
"""A NumPy array on the host, or a JAX array on the devices."""
AXES = ("data", "fsdp", "tensor")
ROWS = PartitionSpec(AXES[:2])
"""Splits an array's first axis over the mesh."""
Remat = Literal["auto", "none", "products", "layers"]


class Tracing(NamedTuple):
    """How a model is turned into a program. None of it belongs to the model."""

    platform: str | None = None
    """What to choose kernels and precision for, if not the devices at hand."""
    remat: Remat = "auto"
    part: Any = 0
    """Which part of an accumulated batch this is."""
    plain: bool = False
    """No fused kernels or tiles, so that the arithmetic can be counted."""


_TRACING = ContextVar("tracing", default=Tracing())  # noqa: B039 (it is immutable)
tracing = _TRACING.get


@contextmanager
def traced_with(**settings: Any) -> Iterator[None]:
    """JAX's caches know nothing of these, so use it around a function that is new to them."""
    token = _TRACING.set(tracing()._replace(**settings))
    try:
        yield
    finally:
        _TRACING.reset(token)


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
    is_cluster = jax.distributed.is_initialized() and jax.default_backend() == "gpu"
    if is_cluster and not os.environ.get("ZOO_CACHE"):
        return  # GPU hosts tune kernels together, so all of them or none must find a program.
    if jax.config.values["jax_compilation_cache_dir"] is None and (folder := cache_folder()):
        jax.config.update("jax_compilation_cache_dir", str(folder / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@contextmanager
def timed_compilations() -> Iterator[list[float]]:
    """Collects the seconds of each lowering, and of each compilation or fetch from the cache."""
    seconds: list[float] = []

    def listen(event: str, duration_secs: float, **_: Any) -> None:
        if event.endswith(("jaxpr_to_mlir_module_duration", "backend_compile_duration")):
            seconds.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seconds
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def on_cpu() -> bool:
    return (tracing().platform or jax.default_backend()) == "cpu"


def data_mesh(devices: list[jax.Device]) -> Mesh:
    """A mesh that gives each device some rows of every batch."""
    return named_mesh(np.reshape(np.array(devices), (-1, 1, 1)))


def named_mesh(devices: np.ndarray) -> Mesh:
    return Mesh(devices, AXES, axis_types=(AxisType.Auto,) * len(AXES))


def is_spread() -> bool:
    """Whether what is being traced is left to XLA to partition over several devices."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.auto_axes == AXES and mesh.size > 1


def by_rows(x: jax.Array) -> jax.Array:
    """Keeps activations with their rows, so that it is sharded weights that XLA gathers."""
    return jax.lax.with_sharding_constraint(x, ROWS) if is_spread() else x


def gathered(weight: jax.Array) -> jax.Array:
    """For a small sharded weight, to which XLA would otherwise bring the activations."""
    return jax.lax.with_sharding_constraint(weight, PartitionSpec()) if is_spread() else weight


def per_device(function: Callable[..., Any], inputs: Any, output: Any = ROWS) -> Callable[..., Any]:
    """Has each device run a kernel or a loop on its own rows, which XLA cannot arrange."""
    if not is_spread():
        return function
    return jax.shard_map(function, in_specs=inputs, out_specs=output, check_vma=False)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
