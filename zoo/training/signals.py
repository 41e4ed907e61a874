"""What a running trainer can be asked from outside: to save and stop, or to trace some steps."""

import logging
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

import jax
from jax.experimental import multihost_utils

from zoo.files import copy
from zoo.training.metrics import BOARD

log = logging.getLogger(__name__)
PROFILED_STEPS = 5


@contextmanager
def _watching(number: int) -> Iterator[threading.Event]:
    """Only the main thread can, so in any other the event stays unset."""
    arrived = threading.Event()

    def note(*_: Any) -> None:
        if arrived.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        arrived.set()

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(number, note)
            stack.callback(signal.signal, number, before or signal.SIG_DFL)
        yield arrived


@contextmanager
def preemption() -> Iterator[Any]:
    """Yields a test for every step. After a SIGTERM to any host, it holds on all at one step.

    On a lone host, so does a first Ctrl-C, which is raised once that step is saved.
    """
    if jax.distributed.is_initialized():
        yield multihost_utils.reached_preemption_sync_point
    else:
        with _watching(signal.SIGTERM) as stopped, _watching(signal.SIGINT) as interrupted:
            yield lambda step: stopped.is_set() or interrupted.is_set()
        if interrupted.is_set():
            log.info("Saved the last step. Run it again to resume.")
            raise KeyboardInterrupt


@contextmanager
def profiling(workdir: Path, first: int | None) -> Iterator[Any]:
    """Yields what to call before every step. A trace starts at `first`, or on SIGUSR1."""
    end = 0

    def before(step: int, pending: Any) -> None:
        nonlocal end
        if step == end:
            jax.block_until_ready(pending)
            trace.close()
        if step >= end and (step == first or asked.is_set()):
            asked.clear()
            end, scratch = step + PROFILED_STEPS, trace.enter_context(tempfile.TemporaryDirectory())
            log.info("Tracing from step %d, into %s.", step, workdir / BOARD / "plugins/profile")
            trace.callback(copy, Path(scratch), workdir / BOARD)
            trace.enter_context(jax.profiler.trace(scratch))

    with _watching(signal.SIGUSR1) as asked, ExitStack() as trace:
        yield before


def exit_after_saving(step: int) -> NoReturn:
    log.info("Stopped by SIGTERM, and saved step %d. Run it again to resume.", step)
    raise SystemExit(128 + signal.SIGTERM)
