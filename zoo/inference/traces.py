"""Keeps traced programs between runs, since JAX's own cache saves only their compiling.

For a short clip on a CPU, tracing takes longer than transcribing.
"""

import dataclasses
import functools
import hashlib
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import flax
import jax

from zoo.files import atomically
from zoo.runtime import cache_folder, tracing


class Unknown(Exception):
    """A program has parts from outside this package, whose code may change unseen."""


def kept(function: Callable[..., Any], *settings: Any) -> Callable[..., Any]:
    """`jax.jit(function)`, for a function that these settings describe in full."""
    jitted, programs, lock = jax.jit(function), dict[Any, Any](), threading.Lock()
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        return jitted

    def run(*inputs: Any) -> Any:
        leaves, tree = jax.tree.flatten(inputs)
        shapes = tuple((x.shape, x.dtype.name, x.weak_type) for x in map(jax.typeof, leaves))
        with lock:
            if (tree, shapes) not in programs:
                path = _path(settings, tree, shapes)
                programs[tree, shapes] = path and _program(function, leaves, tree, path)
        program = programs[tree, shapes]
        return jitted(*inputs) if program is None else program(*leaves)

    return run


def _program(function: Callable[..., Any], leaves: list[Any], tree: Any, path: Path) -> Any:
    """It takes the leaves of the inputs. None if JAX cannot export it."""
    try:
        stored, structure = pickle.loads(path.read_bytes())
        exported = jax.export.deserialize(stored)
    except Exception:  # Whatever is wrong with the file, it is made again.
        structures = []

        def flat(*leaves: Any) -> list[Any]:
            outputs, structure = jax.tree.flatten(function(*tree.unflatten(leaves)))
            structures.append(structure)
            return outputs

        try:
            exported, structure = jax.export.export(jax.jit(flat))(*leaves), structures[0]
        except (ValueError, NotImplementedError):  # Any fault of the function's own comes again.
            return None
        with suppress(OSError), atomically(path) as partial:
            partial.write_bytes(pickle.dumps((exported.serialize(), structure)))
    return jax.jit(lambda *leaves: structure.unflatten(exported.call(*leaves)))


def _path(*parts: Any) -> Path | None:
    if not (jax.config.values["jax_enable_compilation_cache"] and (folder := cache_folder())):
        return None
    try:
        described = _described((*parts, tracing()))
    except Unknown:
        return None
    key = _installation(), sorted(jax.config.values.items()), described
    return folder / "traces" / hashlib.sha256(repr(key).encode()).hexdigest()


def _described(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, jax.tree_util.PyTreeDef):
        return _described((value.node_data(), value.children()))
    if isinstance(value, tuple | list):
        return [_described(type(value)), *map(_described, value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (x.name for x in dataclasses.fields(value) if x.name != "parent")
        return [_described(type(value)), *((x, _described(getattr(value, x))) for x in names)]
    name = f"{getattr(value, '__module__', '')}.{getattr(value, '__qualname__', '<')}"
    if not name.startswith(("zoo.", "builtins.")) or "<" in name or hasattr(value, "__self__"):
        raise Unknown
    return name


@functools.cache
def _installation() -> Any:
    """Any edit to this package's source, or another JAX or Flax, changes it."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    source = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
    return source, jax.__version__, jax.lib.__version__, flax.__version__
