"""Keeps a second trainer out of a workdir: by a file lock, or in a bucket by a renewed lease."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from zoo.errors import ZooError
from zoo.files import is_remote

log = logging.getLogger(__name__)
RENEWED_SECONDS, LAPSED_SECONDS = 10.0, 60.0


@contextmanager
def lease(workdir: Path) -> Iterator[None]:
    path, taken = workdir / ".lock", ZooError(f"Another trainer is running in {workdir}.")
    if not is_remote(workdir):
        workdir.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(path).acquire(blocking=False)
        except filelock.Timeout:
            raise taken from None
        with lock:
            yield
        return
    if not _take(path, owner := uuid.uuid4().hex.encode()):
        raise taken
    done = threading.Event()
    (renewing := threading.Thread(target=_renew, args=(path, owner, done), daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        renewing.join()
        path.unlink(missing_ok=True)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def _take(path: Path, owner: bytes) -> bool:
    """A lease has lapsed if it stays the same for a while, so no two clocks are compared."""
    if held := _read(path):
        log.info("%s is held. Waiting up to %.0f s to see if it is in use.", path, LAPSED_SECONDS)
        deadline = time.monotonic() + LAPSED_SECONDS
        while time.monotonic() < deadline and (now := _read(path)):
            if now != held:
                return False
            time.sleep(RENEWED_SECONDS / 10)
    path.write_bytes(owner)
    time.sleep(RENEWED_SECONDS / 5)  # Of two that start together, the later write stands.
    return _read(path) == owner


def _renew(path: Path, owner: bytes, done: threading.Event) -> None:
    while not done.wait(RENEWED_SECONDS):
        with suppress(Exception):  # A failed request is made again next time.
            if (held := _read(path)) and not held.startswith(owner):
                log.error("Another trainer has taken over %s.", path.parent)
                os._exit(1)  # Saving on the way out would damage its run.
            path.write_bytes(owner + uuid.uuid4().hex.encode())
