"""The parts that a config or an export may name, and their checked form as JSON.

A component is a frozen dataclass or a Flax module. Its class name is its key in stored files, so
loading one looks names up in this registry and never imports or runs anything that a file names.
"""

import dataclasses
import importlib
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple, TypeVar

from zoo.errors import ZooError

T = TypeVar("T")
REGISTRY: dict[str, type] = {}


class Range(NamedTuple):
    description: str
    holds: Callable[[Any], bool]


Size = Annotated[int, Range("at least 1", lambda value: value >= 1)]
Count = Annotated[int, Range("at least 0", lambda value: value >= 0)]
Positive = Annotated[float, Range("above 0", lambda value: 0 < value < float("inf"))]
Fraction = Annotated[float, Range("at least 0 and below 1", lambda value: 0 <= value < 1)]
Probability = Annotated[float, Range("from 0 to 1", lambda value: 0 <= value <= 1)]
Weight = Annotated[float, Range("at least 0", lambda value: 0 <= value < float("inf"))]
Sizes = Annotated[tuple[int, ...], Range("at least 1 each", lambda xs: min(xs, default=1) >= 1)]


def component(cls: type[T]) -> type[T]:
    """Registers a dataclass or Flax module, so that configs can name it and exports store it."""
    if REGISTRY.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise ZooError(f"There already is a component named {cls.__name__}.")
    REGISTRY[cls.__name__] = cls
    return cls


def import_components(module: str) -> None:
    """Imports a module that the user has named, for the components that it registers."""
    try:
        importlib.import_module(module)
    except (ImportError, TypeError) as error:
        raise ZooError(f"Cannot import {module}: {error}. Is it on PYTHONPATH?") from None


def setting_names(part: Any) -> list[str]:
    """A component's fields, less the two that Flax adds."""
    return [
        field.name for field in dataclasses.fields(part) if field.name not in ("parent", "name")
    ]


def to_json(value: Any) -> Any:
    """A tree of components as plain data, with every field written out."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {name: to_json(getattr(value, name)) for name in setting_names(value)}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, tuple | list):
        return [to_json(item) for item in value]
    return value


def from_json(value: Any) -> Any:
    """Builds the tree that `to_json` described, checking each field's type and range."""
    if isinstance(value, list | tuple):
        return tuple(from_json(item) for item in value)
    if not isinstance(value, dict):
        return value
    fields = dict(value)
    key = str(fields.pop("type", None))
    if key not in REGISTRY:
        raise ZooError(
            f"Unknown component {key!r}. If it is your own, import its module first: "
            "zoo --import MODULE COMMAND ..."
        )
    hints = typing.get_type_hints(REGISTRY[key], include_extras=True)
    for name, field in fields.items():
        if name not in setting_names(REGISTRY[key]):
            raise ZooError(f"{key} has no setting {name!r}.")
        fields[name] = from_json(field)
        _check(f"{key}.{name}", fields[name], hints[name], hints)
    for needed in dataclasses.fields(REGISTRY[key]):
        if needed.name not in fields and needed.default is needed.default_factory:  # Both missing.
            raise ZooError(f"{key}.{needed.name} has to be set.")
    return REGISTRY[key](**fields)


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Describes where two trees from `to_json` differ."""
    if isinstance(old, dict) and isinstance(new, dict) and old["type"] == new["type"]:
        for name in new:
            yield from differences(old.get(name), new[name], f"{new['type']}.{name}")
    elif old != new:
        before, after = (side["type"] if isinstance(side, dict) else side for side in (old, new))
        yield f"{path} was {before!r} and is now {after!r}"


def _check(name: str, value: Any, hint: Any, siblings: dict[str, Any]) -> None:
    import typeguard

    every_item = typeguard.CollectionCheckStrategy.ALL_ITEMS
    if value is not None and len(options := typing.get_args(hint)) == 2 and type(None) in options:
        hint = options[0] if typing.get_origin(options[0]) is Annotated else hint
    plain, *ranges = typing.get_args(hint) if typing.get_origin(hint) is Annotated else (hint,)
    if (callable(value) and not dataclasses.is_dataclass(value)) or isinstance(value, type):
        raise ZooError(f"{name} needs an instance: write @{value.__name__}() with brackets.")
    try:
        typeguard.check_type(value, plain, collection_check_strategy=every_item)
        if isinstance(value, bool) and plain is not bool:
            raise typeguard.TypeCheckError("")
    except typeguard.TypeCheckError:
        expected = plain.__name__ if isinstance(plain, type) else str(plain).replace("typing.", "")
        found = type(value).__name__ if dataclasses.is_dataclass(value) else repr(value)
        fitting = [
            x for x, other in siblings.items() if x != "parent" and _is_part_for(value, other)
        ]
        hint = f" That goes in {name.partition('.')[0]}.{fitting[0]}." if fitting else ""
        raise ZooError(f"{name} must be {expected}, not {found}.{hint}") from None
    for limit in ranges:
        if not limit.holds(value):
            raise ZooError(f"{name} must be {limit.description}, not {value!r}.")


def _is_part_for(value: Any, hint: Any) -> bool:
    kinds = *typing.get_args(hint), hint
    return dataclasses.is_dataclass(value) and any(x in kinds for x in type(value).__mro__)
