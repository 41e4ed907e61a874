"""One contender in a process of its own. It runs once per line of stdin, and replies in JSON."""

import importlib
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

Task = dict[str, Any]
Run = Callable[[], Any]


class Contender(NamedTuple):
    name: str
    function: str
    """`module.function` in this package: takes a Task, loads its model, and returns a Run."""
    settings: Task
    uses_jax: bool = False
    """Whether a peer runs in our own environment."""
    peers: str = ""
    """If not, the argument for `scripts/peers` that gives its own."""

    @property
    def is_ours(self) -> bool:
        return self.name.startswith("zoo")


def load(function: str, task: Task) -> Run:
    module, name = function.split(".")
    return getattr(importlib.import_module(f"benchmarks.{module}"), name)(task)


def whole_process(task: Task) -> Run:
    """Another contender's start-up, loading and one run, as a script of its own would pay them."""
    program = (
        f"from benchmarks.worker import *; print(json.dumps(load({task['inner']!r}, {task!r})()))"
    )
    return lambda: json.loads(subprocess.check_output([sys.executable, "-c", program]))


def _peak_memory() -> dict[str, float | None]:
    whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    host = max(resource.getrusage(who).ru_maxrss for who in whose)
    device = None
    if jax := sys.modules.get("jax"):
        device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    elif (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        device = torch.cuda.max_memory_allocated()
    unit = 1 if sys.platform == "darwin" else 1024
    return {"host_mb": host * unit / 1e6, "device_mb": device and device / 1e6}


def _count_compilation(seconds: list[float]) -> None:
    """Collects the time that JAX spends on lowering and compiling."""
    if jax := sys.modules.get("jax"):
        events = ("jaxpr_to_mlir_module_duration", "backend_compile_duration")
        jax.monitoring.register_event_duration_secs_listener(
            lambda event, duration, **_: seconds.append(duration * event.endswith(events))
        )


def main() -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    began, compiling = time.perf_counter(), [0.0]
    run = load(sys.argv[1], json.loads(sys.stdin.readline()))
    _count_compilation(compiling)
    loaded = _peak_memory()["host_mb"]
    print(json.dumps({"seconds": time.perf_counter() - began}), file=replies)
    for _ in sys.stdin:
        began = time.perf_counter()
        output = run()
        reply = {"seconds": time.perf_counter() - began, "compiling": sum(compiling)}
        reply["loaded_mb"] = loaded or 0
        print(json.dumps(reply | _peak_memory() | {"output": output}), file=replies)


if __name__ == "__main__":
    main()
