"""An export: a self-contained folder with the model's description, tokenizer and weights."""

from pathlib import Path
from typing import Any

from zoo.errors import ZooError
from zoo.files import atomically
from zoo.storage.bundle import Bundle, read_spec, write_spec
from zoo.storage.trees import read_variables, write_tree


def write_export(folder: Path, bundle: Bundle, **notes: Any) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ZooError(f"{folder} already exists. Remove it, or export to another folder.")
    with atomically(folder.resolve()) as partial:
        write_spec(partial, bundle.spec, **notes)
        bundle.tokenizer.save(partial)
        write_tree(partial / "weights", bundle.variables)


def read_export(folder: Path) -> Bundle:
    spec, tokenizer = read_spec(folder)
    return Bundle(spec, tokenizer, read_variables(folder / "weights", spec.model))
