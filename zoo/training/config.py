"""gin, at the edge: builds a Recipe once, and rejects bindings that gin would pass over."""

import functools
import tokenize
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gin
from gin import config_parser

from zoo.components import REGISTRY, from_json, import_components, setting_names, to_json
from zoo.errors import ZooError, unknown
from zoo.files import PathLike, open_text
from zoo.training.recipe import Recipe
from zoo.training.shipped import ROOT, shipped_configs

Key = tuple[str, str, str]
"""A binding's scope, component and setting."""


class Binding(NamedTuple):
    key: Key
    value: Any
    place: str
    included: bool


def read_config(config: PathLike, bindings: Sequence[str] = ()) -> Recipe:
    """Builds a .gin file or a shipped config, with `bindings` such as "AdamW.beta2 = 0.99" on top.

    A binding that nothing uses is an error, unless it only comes from an included file.
    """
    path = Path(config)
    if (
        not path.is_file()
        and not (path := ROOT / f"{str(config).removesuffix('.gin')}.gin").is_file()
    ):
        raise unknown("config", str(config), shipped_configs())
    gin.clear_config()
    try:
        tree = _apply(list(_parse_file(path, ())))
        if bindings:
            tree = _apply([x for text in bindings for x in _parse(text, f"--set {text}", (path,))])
    finally:
        gin.clear_config()
    return from_json(tree)


def write_config(recipe: Recipe) -> str:
    """The recipe as a config, with every setting written out."""
    sections: list[str] = []
    uses: Counter[str] = Counter()

    def write(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(write, value))}]"
        if not isinstance(value, dict):
            return repr(value)
        kind = value["type"]
        uses[kind] += 1
        name, place = kind if uses[kind] == 1 else f"use{uses[kind]}/{kind}", len(sections)
        lines = [f"{name}.{key} = {write(item)}\n" for key, item in value.items() if key != "type"]
        sections.insert(place, "".join(lines))
        return f"@{name}()"

    write(to_json(recipe))
    modules = sorted({REGISTRY[kind].__module__ for kind in uses} - {"__main__"})
    imports = "".join(f"import {name}\n" for name in modules if not name.startswith("zoo."))
    return "\n".join(filter(None, [imports, *sections]))


@functools.cache
def _configurable(name: str) -> Any:
    """gin builds plain descriptions, which are checked before any class sees them."""

    def describe(**settings: Any) -> dict[str, Any]:
        return {"type": name, **settings}

    describe.__name__ = name
    return gin.external_configurable(describe, name, module="zoo")


def _apply(bindings: list[Binding]) -> dict[str, Any]:
    for binding in bindings:
        scope, name, setting = binding.key
        if setting:
            gin.bind_parameter(binding.key, binding.value)
        else:
            gin.bind_parameter((f"{scope}/{name}".lstrip("/"), "gin.macro", "value"), binding.value)
    gin.config._OPERATIVE_CONFIG.clear()  # The only record of what a call has used.
    try:
        tree = _configurable("Recipe")()
    except (TypeError, RecursionError) as error:
        macro = str(error).partition("in scope '")[2].partition("'")[0]
        raise ZooError(
            f"The macro %{macro} is not defined, or a binding refers to itself."
        ) from None
    used = set(gin.config._OPERATIVE_CONFIG)
    for (scope, name, setting), _, place, included in bindings:
        if setting:
            found = any(
                n == f"zoo.{name}" and f"{s}/".startswith(scope and f"{scope}/") for s, n in used
            )
        else:
            found = (f"{scope}/{name}".lstrip("/"), "gin.macro") in used
        if not found and not included:
            hint = f" To set it, bind it to something: SETTING = @{name}()." if setting else ""
            raise ZooError(
                f"{place}: nothing in this recipe uses {f'{scope}/{name}'.lstrip('/')}.{hint}"
            )
    return tree


def _parse_file(path: Path, parents: tuple[Path, ...]) -> Iterator[Binding]:
    if path.resolve() in map(Path.resolve, parents):
        raise ZooError(f"{path} includes itself.")
    with open_text(path) as file:
        text = file.read()
    for binding in _parse(text, str(path), (*parents, path)):
        yield binding._replace(included=True) if parents else binding


def _parse(text: str, origin: str, files: tuple[Path, ...]) -> Iterator[Binding]:
    def read() -> Iterator[Any]:  # Making the parser reads a token, so that too can fail.
        yield from config_parser.ConfigParser(text.strip(" "), gin.config.ParserDelegate())

    statements = read()
    while True:
        for name in REGISTRY:  # An import may have added components.
            _configurable(name)
        try:
            statement = next(statements, None)
        except (SyntaxError, tokenize.TokenError, ValueError) as error:
            line = (
                f", line {error.lineno}" if isinstance(error, SyntaxError) and "\n" in text else ""
            )
            reason = getattr(error, "msg", str(error)).splitlines()[0].rstrip(".")
            reason = "Cannot read the value" if "malformed node" in reason else reason
            hint = (
                ""
                if "configurable" in reason
                else " Write Part.setting = value, with text in quotes."
            )
            raise ZooError(f"{origin}{line}: {reason}.{hint}") from None
        if statement is None:
            return
        place = f"{origin}, line {statement.location.line_num}" if "\n" in text else origin
        try:
            yield from _interpret(statement, place, files)
        except ZooError as error:
            raise ZooError(f"{place}: {error}") from None


def _interpret(statement: Any, place: str, files: tuple[Path, ...]) -> Iterator[Binding]:
    if isinstance(statement, config_parser.IncludeStatement):
        paths = (
            folder / statement.filename for folder in (files[-1].parent, ROOT, ROOT.parent, Path())
        )
        found = [path for path in paths if path.is_file()]
        if not found:
            raise ZooError(f"There is no {statement.filename} to include.")
        # A file may include the shipped config of its own name.
        yield from _parse_file(min(found, key=lambda path: path.samefile(files[-1])), files)
    elif isinstance(statement, config_parser.ImportStatement):
        import_components(statement.module)
    elif isinstance(statement, config_parser.BindingStatement):
        scope, name, setting = statement.scope, statement.selector, statement.arg_name
        if setting and name not in REGISTRY:
            raise unknown("component", name, REGISTRY)
        if setting and setting not in setting_names(REGISTRY[name]):
            raise unknown(f"setting of {name}", setting, setting_names(REGISTRY[name]))
        yield Binding((scope, name, setting), statement.value, place, included=False)
