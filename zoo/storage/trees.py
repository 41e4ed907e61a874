"""Trees of arrays in Orbax's format, free of the devices and the path that they were saved from."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from jax.sharding import NamedSharding, PartitionSpec

from zoo.errors import ZooError
from zoo.models import Variables
from zoo.runtime import data_mesh
from zoo.storage.bundle import LmSpec, ModelSpec


@contextmanager
def failure_as(message: str) -> Iterator[None]:
    """Orbax reports a full disk or a damaged file as any kind of exception."""
    try:
        yield
    except Exception as error:
        reason = re.split(r"\n| \[source locations| index: \(", str(error))[0][:400]
        raise ZooError(f"{message}: {reason}") from error


def write_tree(path: Path, tree: Any) -> None:
    with failure_as("The weights could not be saved"), ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(path.absolute(), tree)


def read_tree(path: Path, like: Any, alone: bool = False) -> Any:
    """Arrays with the structure, shapes and shardings of `like`. Unless `alone`, all hosts call."""
    options = ocp.options.MultiprocessingOptions()
    if alone and jax.process_count() > 1:
        options = ocp.options.MultiprocessingOptions(
            host := jax.process_index(), {host}, f"host{host}"
        )
    with (
        failure_as(f"{path} is damaged, or belongs to another model"),
        ocp.StandardCheckpointer(multiprocessing_options=options) as checkpointer,
    ):
        return checkpointer.restore(str(path.absolute()), like)


def read_variables(path: Path, spec: ModelSpec | LmSpec) -> Variables:
    like = spec.model.shapes()
    if isinstance(spec, ModelSpec) and spec.lora is not None:
        like = jax.eval_shape(spec.lora.add, like, jax.random.key(0))
    sharding = NamedSharding(data_mesh(jax.local_devices()[:1]), PartitionSpec())
    like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), like)
    return jax.device_get(read_tree(path, like, alone=True))
