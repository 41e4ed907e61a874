"""What a result was measured with."""

import hashlib
import json
import os
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

from zoo.components import to_json
from zoo.files import as_path, checksum
from zoo.inference import Recognizer

PACKAGES = (
    "speech-zoo",
    "jax",
    "jaxlib",
    "flax",
    "numpy",
    "soxr",
    "opencc",
    "cn2an",
    "whisper-normalizer",
)
FILE_OPTIONS = ("lm", "rescore_lm", "lexicon", "hotwords")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def provenance(recognizer: Recognizer, options: dict[str, Any]) -> dict[str, Any]:
    weights = hashlib.sha256()
    for array in jax.tree.leaves(recognizer.params):
        weights.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    given = {
        name: options[name]
        for name in FILE_OPTIONS
        if isinstance(options.get(name), str | os.PathLike)
    }
    files = {name: as_path(x).expanduser() for name, x in given.items()}
    return {
        "model": recognizer.name,
        "revision": recognizer.revision,
        "weights_sha256": weights.hexdigest(),
        "model_search": to_json(recognizer.search),
        "options": json.loads(json.dumps(options, default=str)),
        "files_sha256": {name: _checksum(x) for name, x in files.items() if x.exists()},
        "versions": versions(),
        "device": jax.devices()[0].device_kind,
    }


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {x: metadata.version(x) for x in PACKAGES}


def peak_memory() -> dict[str, int]:
    """Of this process so far, in megabytes."""
    peaks = {}
    if sys.platform != "win32":
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peaks["host"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    for device in jax.local_devices():
        if used := (device.memory_stats() or {}).get("peak_bytes_in_use"):
            peaks["device"] = max(used, peaks.get("device", 0))
    return {name: round(size / 1e6) for name, size in peaks.items()}


def _checksum(path: Path) -> str:
    if not path.is_dir():
        return checksum(path)
    return digest([checksum(x) for x in sorted(path.rglob("*")) if x.is_file()])
