"""An export: a self-contained folder with the model's description, tokenizer and weights."""

from pathlib import Path
from typing import Any

from zoo.files import new_folder
from zoo.storage.bundle import SOURCE, Bundle, copy_settings, read_spec, source_in, write_spec
from zoo.storage.trees import read_variables, write_tree


def write_export(folder: Path, bundle: Bundle, **notes: Any) -> None:
    with new_folder(folder) as partial:
        write_spec(partial, bundle.spec, **notes)
        bundle.tokenizer.save(partial)
        if bundle.source is not None:
            copy_settings(bundle.source, partial / SOURCE)
        write_tree(partial / "weights", bundle.variables)


def read_export(folder: Path) -> Bundle:
    spec, tokenizer = read_spec(folder)
    return Bundle(spec, tokenizer, read_variables(folder / "weights", spec), source_in(folder))
