"""Joins the processes of a run through `jax.distributed`, and lets them agree between steps."""

import itertools
import json
import os
from collections.abc import Callable
from typing import TypeVar

import jax
from jax._src.distributed import global_state

from zoo.errors import ZooError

T = TypeVar("T")
STATED = ("JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID")
COUNTED = ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "MEGASCALE_NUM_SLICES")
PATIENCE_MS = 7 * 86_400_000
"""The first host may be packing a corpus. One that dies is noticed by its heartbeat instead."""
_exchanges = itertools.count()


def join_hosts() -> None:
    """Does nothing on a lone host. It has to come before any use of the devices."""
    if jax.distributed.is_initialized():
        return
    address, count, number = (os.environ.get(name, "") for name in STATED)
    is_cluster = (
        any(os.environ.get(name, "1") not in ("", "1") for name in COUNTED)
        or "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
        or os.environ.get("ZOO_DISTRIBUTED") == "1"
    )
    try:
        if count or number or (address and not is_cluster):
            if not (
                address and count.isdecimal() and number.isdecimal() and int(number) < int(count)
            ):
                raise ValueError(
                    f"set {STATED[0]} to HOST:PORT, {STATED[1]}, and {STATED[2]} from 0"
                )
            is_loopback = address.startswith(("127.", "localhost:", "[::1]"))
            jax.distributed.initialize(
                address,
                int(count),
                int(number),
                cluster_detection_method="deactivate",
                coordinator_bind_address=address if is_loopback else None,
            )
        elif is_cluster:
            jax.distributed.initialize()
        elif jax.process_count() > 1:  # A TPU's runtime joins its hosts, but cannot save with them.
            raise ValueError("set ZOO_DISTRIBUTED=1 on each")
    except (RuntimeError, ValueError) as error:
        raise ZooError(f"Cannot join the other hosts: {str(error).rstrip('.')}.") from None


def is_first_host() -> bool:
    return jax.process_index() == 0


def on_every_host(action: Callable[[], T]) -> list[T]:
    """Each host's result, which is plain data. If one fails, all do, so none is left waiting."""
    if jax.process_count() == 1:
        return [action()]
    client, name = global_state.client, f"zoo/{next(_exchanges)}"
    assert client is not None
    failure = None
    try:
        reply = json.dumps({"result": action()})
    except Exception as error:
        failure, reply = error, json.dumps({"error": f"On host {jax.process_index()}: {error}"})
    client.key_value_set(own := f"{name}/{jax.process_index()}", reply)
    keys = (f"{name}/{host}" for host in range(jax.process_count()))
    replies = [json.loads(client.blocking_key_value_get(key, PATIENCE_MS)) for key in keys]
    client.wait_at_barrier(name, PATIENCE_MS)
    client.key_value_delete(own)
    if errors := [x["error"] for x in replies if "error" in x]:
        raise failure or ZooError(errors[0])
    return [x["result"] for x in replies]


def on_first_host(action: Callable[[], T]) -> T:
    return on_every_host(lambda: action() if is_first_host() else None)[0]  # type: ignore[return-value]
