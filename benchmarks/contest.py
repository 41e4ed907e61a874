"""Runs contenders in turn, round after round, so that a machine's moods fall on all alike."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.worker import Contender, Run, Task

_DESCRIBE = "import jax; d = jax.devices(); print(d[0].platform, len(d), 'x', d[0].device_kind)"


class Case(NamedTuple):
    task: Task
    contenders: list[Contender]
    audio_seconds: float
    judge: Callable[[Any, Any], str]
    """Describes a contender's output, given ours too."""
    arithmetic: str | None = None
    """The contender's function that counts the floating-point operations of a run."""


@dataclass(frozen=True)
class Machine:
    description: str
    threads: int
    scratch: Path

    @classmethod
    def here(cls, scratch: Path) -> "Machine":
        devices = subprocess.check_output([sys.executable, "-c", _DESCRIBE], text=True).strip()
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
        return cls(f"{devices}, {cores} cores", cores, scratch)

    @property
    def gpu(self) -> bool:
        return self.description.startswith("gpu")

    def run_once(self, function: str, task: Task, name: str = "peer") -> Any:
        with self._start(Contender(f"{name}: {function}", function, {}), task) as (_, run):
            return run()["output"]

    def race(self, contenders: list[Contender], task: Task, repeats: int) -> list[dict[str, Any]]:
        """For each contender: its loading time, its warm-up run, and the timed runs."""
        with ExitStack() as stack:
            started = [stack.enter_context(self._start(one, task)) for one in contenders]
            rounds = [[run() for _, run in started] for _ in range(1 + repeats)]
        return [
            {"name": contender.name, "load": load, "warm_up": runs[0], "runs": runs[1:]}
            for contender, (load, _), *runs in zip(contenders, started, *rounds, strict=True)
        ]

    @contextmanager
    def _start(self, contender: Contender, task: Task) -> Iterator[tuple[float, Run]]:
        python = sys.executable
        if not (contender.is_ours or contender.uses_jax):
            script = Path(__file__).parents[1] / "scripts" / "peers"
            python = subprocess.check_output([script, contender.peers], text=True).strip()
        environment = os.environ | {
            "OMP_NUM_THREADS": str(self.threads),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "JAX_COMPILATION_CACHE_DIR": str(self.scratch / "xla"),  # Empty, so compiling shows.
            "ZOO_CACHE": str(self.scratch / "cache"),
            "PYTHONDONTWRITEBYTECODE": "",  # The peers are installed without bytecode.
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
        }
        command = [python, "-m", "benchmarks.worker", contender.function]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=environment
        ) as worker:

            def ask(request: Task | None = None) -> Any:
                assert worker.stdin and worker.stdout
                print(json.dumps(request), file=worker.stdin, flush=True)
                if not (reply := worker.stdout.readline()):
                    sys.exit(f"{contender.name} failed: see its error above.")
                return json.loads(reply)

            shared = {"gpu": self.gpu, "threads": self.threads}
            yield ask(task | shared | contender.settings)["seconds"], ask
