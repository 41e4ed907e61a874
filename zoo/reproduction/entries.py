"""Reads the entries: what to run, on what, and what was published."""

import re
import tomllib
import typing
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from typeguard import TypeCheckError, check_type

from zoo.errors import ZooError, unknown
from zoo.evaluation.tables import as_text
from zoo.files import open_text
from zoo.text import get_normalizer
from zoo.training.shipped import ROOT

SHIPPED = ROOT / "reproduce.toml"


@dataclass(frozen=True)
class Training:
    name: str
    config: str
    corpus: str
    splits: list[str] = field(default_factory=list)
    """Those to prepare, if not all."""
    init: "Training | None" = None
    lm: "Training | None" = None
    gigabytes: float = 0
    """Of a model that it downloads."""
    accelerators: bool = False
    """Whether a CPU would never finish it."""

    @property
    def stages(self) -> list["Training"]:
        """All that has to be trained for it, in order, ending with itself."""
        earlier = [x for before in (self.init, self.lm) if before for x in before.stages]
        return list({x.name: x for x in [*earlier, self]}.values())


@dataclass(frozen=True)
class Entry:
    name: str
    corpus: str
    split: str
    utterances: int
    """In the whole split. With any other number, a result is not comparable."""
    normalizer: str
    model: str | None = None
    recipe: Training | None = None
    options: dict = field(default_factory=dict)
    """Of `evaluate`, such as the search."""
    published: float | None = None
    source: str = ""
    gigabytes: float = 0
    has_run: bool = False
    """Whether the project has measured it."""

    @property
    def stages(self) -> list[Training]:
        return self.recipe.stages if self.recipe else []


def read_entries(path: Path = SHIPPED) -> dict[str, Entry]:
    """A file of the user's own may name the shipped recipes too."""
    content, recipes, entries = _read(path), dict[str, Training](), {}
    try:
        for name, stated in (_read(SHIPPED)["recipes"] | content.pop("recipes", {})).items():
            config = stated.get("config", name)
            config = str(path.parent / config) if config.endswith(".gin") else config
            stated = _linked(stated, recipes, "init", "lm") | {"config": config}
            recipes[name] = _built(Training, name, stated)
        for group, shared in content.items():
            for name, own in shared.pop("entries").items():
                entry = _built(Entry, f"{group}/{name}", _linked(shared | own, recipes, "recipe"))
                if (entry.model is None) == (entry.recipe is None):
                    raise ZooError(f"{entry.name} needs either a model or a recipe.")
                get_normalizer(entry.normalizer)
                entries[entry.name] = entry
    except ZooError as error:
        raise ZooError(f"{path}: {error}") from None
    except (AttributeError, KeyError, TypeError):
        raise ZooError(
            f"{path} must have tables [GROUP.entries], and may have [recipes]."
        ) from None
    return entries


def chosen(names: Sequence[str]) -> list[Entry]:
    shipped, entries = read_entries(), dict[str, Entry]()
    for name in names:
        found = {x: own for x, own in shipped.items() if name in (x, x.partition("/")[0])}
        if not (found := read_entries(Path(name)) if name.endswith(".toml") else found):
            raise unknown(
                "entry or group", name, {*shipped, *(x.partition("/")[0] for x in shipped)}
            )
        entries |= found
    return list(entries.values())


def listing() -> str:
    return as_text(
        [
            {
                "Entry": entry.name,
                "Split": entry.split,
                "Published": "" if entry.published is None else f"{entry.published:g}",
                "Status": "measured" if entry.has_run else "not yet run",
                "Source": entry.source,
            }
            for entry in read_entries().values()
        ]
    )


def _read(path: Path) -> dict[str, Any]:
    with open_text(path) as file:
        try:
            return tomllib.loads(file.read())
        except tomllib.TOMLDecodeError as error:
            raise ZooError(f"{path} is not valid TOML: {error}.") from None


def _linked(stated: dict[str, Any], recipes: dict[str, Training], *keys: str) -> dict[str, Any]:
    for name in (stated[key] for key in keys if key in stated and stated[key] not in recipes):
        raise unknown("recipe", name, recipes)
    return stated | {key: recipes[stated[key]] for key in keys if key in stated}


def _built(kind: Any, name: str, stated: dict[str, Any]) -> Any:
    if not all(re.fullmatch(r"\w[\w.-]*", part) for part in name.split("/")):
        raise ZooError(
            f"The name {name!r} becomes a folder's, so it takes letters, digits and - _ ."
        )
    types = typing.get_type_hints(kind)
    for key, value in stated.items():
        if key == "name" or key not in types:
            raise unknown(f"key of {name}", key, types.keys() - {"name"})
        try:
            check_type(value, types[key])
        except TypeCheckError:
            raise ZooError(f"The {key} of {name} cannot be {value!r}.") from None
    needed = [x.name for x in fields(kind)[1:] if x.default is x.default_factory]
    if lacking := [key for key in needed if key not in stated]:
        raise ZooError(f"{name} needs {' and '.join(lacking)}.")
    return kind(name, **stated)
