"""How a run is laid over its devices, and the rules that shard its state."""

import functools
import math
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import NamedSharding, PartitionSpec

from zoo.components import Range, Size, component
from zoo.data.batch import Batch
from zoo.data.pipeline import Share
from zoo.errors import ZooError
from zoo.runtime import ROWS, Remat, named_mesh

BY_OUTPUTS, BY_INPUTS = ("query", "key", "value", "expand"), ("output", "contract")
"""The tensor axis splits the first layer of a pair one way and the second the other way, so that
only their result is summed over devices (Shoeybi et al., 2019)."""


@component
@dataclass(frozen=True)
class Mesh:
    """None of this changes what is learnt, so all of it may change when a run resumes."""

    data: Size | None = None
    """Copies of the state in a slice. None takes the devices that are left."""
    fsdp: Annotated[int, Range("at least 1, or -1", lambda size: size >= 1 or size == -1)] = 1
    """Devices that share out one copy, each with rows of its own. -1 takes those that are left."""
    tensor: Size = 1
    """Devices that share out each layer's work on the same rows."""
    slices: Size | None = None
    """Groups of devices joined by a slower network. None takes what the hardware reports."""
    accumulation: Size = 1
    """Runs each batch in this many parts, one after another."""
    remat: Remat = "auto"
    allow_cpu: bool = True

    def build(self, devices: list[jax.Device]) -> jax.sharding.Mesh:
        """Only the data axis crosses from slice to slice."""
        reported = {getattr(device, "slice_index", 0) for device in devices}
        is_tpu = devices[0].platform == "tpu"  # GPUs report each machine as a slice.
        slices = self.slices or (len(reported) if is_tpu else 1)
        each = len(devices) // slices
        fsdp = self.fsdp if self.fsdp > 0 else each // self.tensor // (self.data or 1)
        shape = self.data or each // self.tensor // max(fsdp, 1), fsdp, self.tensor
        if slices * math.prod(shape) != len(devices):
            raise ZooError(
                f"Mesh.data ({self.data or 'the rest'}), fsdp ({self.fsdp}), "
                f"tensor ({self.tensor}) and slices ({slices}) have to multiply to the number of "
                f"devices, {len(devices)}."
            )
        if not is_tpu:  # Neighbours in this order share a machine.
            ordered = sorted(devices, key=lambda device: (device.process_index, device.id))
            return named_mesh(np.array(ordered).reshape(-1, *shape[1:]))
        if slices != len(reported):
            raise ZooError(f"Mesh.slices is {slices}, but there are {len(reported)}.")
        split: dict[str, Any] = {"devices": devices, "allow_split_physical_axes": True}
        if slices == 1:
            return named_mesh(mesh_utils.create_device_mesh(shape, **split))
        return named_mesh(mesh_utils.create_hybrid_device_mesh(shape, (slices, 1, 1), **split))


@dataclass(frozen=True)
class Layout:
    """Where a run's state and batches lie."""

    mesh: Any
    parts: int = 1

    @property
    def whole(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def rows(self) -> NamedSharding:
        """Of a batch, which has an axis of parts before that of its rows."""
        return NamedSharding(self.mesh, PartitionSpec(None, *ROWS))

    @property
    def shards(self) -> int:
        return self.mesh.size // self.mesh.shape["tensor"]

    @functools.cached_property
    def share(self) -> Share:
        places = self.rows.addressable_devices_indices_map((1, self.shards)).values()
        own = {place[1].start or 0 for place in places if place}
        return Share(self.parts, self.shards, sorted(own))

    def shardings(self, tree: Any) -> Any:
        """For weights, or for any tree that holds copies of them under the same names."""

        def sharding(path: Any, x: Any) -> NamedSharding:
            names = [getattr(step, "key", "") for step in path]
            return NamedSharding(self.mesh, _rule(names, x.shape, self.mesh.shape))

        return jax.tree.map_with_path(sharding, tree)

    def place(self, batch: Batch) -> Batch:
        """This host's rows, as their part of the global batch."""
        times = self.shards // len(self.share.own)

        def placed(x: np.ndarray) -> jax.Array:
            x = x.reshape(self.parts, -1, *x.shape[1:])
            shape = self.parts, x.shape[1] * times, *x.shape[2:]
            return jax.make_array_from_process_local_data(self.rows, x, shape)

        return jax.tree.map(placed, batch)

    def batch_like(self, shape: Any) -> Batch:
        rows = -(-shape.rows // (self.parts * self.shards)) * self.shards

        def like(x: np.ndarray) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(
                (self.parts, rows, *x.shape[1:]), x.dtype, sharding=self.rows
            )

        return jax.tree.map(like, Batch.empty(shape._replace(rows=0)))


def _rule(names: list[str], shape: tuple[int, ...], sizes: dict[str, int]) -> PartitionSpec:
    """An axis that does not divide stays whole, and so does one that is scanned over."""
    spec: list[str | None] = [None] * len(shape)
    if "layers" in names and len(names) > 1:
        layer, weight = names[-2:]
        split = -1 if layer in BY_OUTPUTS and weight in ("kernel", "bias") else None
        split = -2 if layer in BY_INPUTS and weight == "kernel" else split
        if split and sizes["tensor"] > 1 and shape[split] % sizes["tensor"] == 0:
            spec[split] = "tensor"
    first = int("layers" in names or len(shape) > 2)
    free = [n for n in range(first, len(shape)) if not spec[n] and shape[n] % sizes["fsdp"] == 0]
    if free and sizes["fsdp"] > 1:
        spec[max(free, key=shape.__getitem__)] = "fsdp"
    return PartitionSpec(*spec)
