"""An export: a self-contained folder with the model's description, tokenizer and weights."""

from pathlib import Path
from typing import Any

from zoo.files import new_folder
from zoo.storage.bundle import (
    SOURCE,
    Bundle,
    LmBundle,
    bundled,
    copy_settings,
    read_any_spec,
    write_spec,
)
from zoo.storage.trees import read_variables, write_tree


def write_export(folder: Path, bundle: Bundle | LmBundle, **notes: Any) -> None:
    with new_folder(folder) as partial:
        write_spec(partial, bundle.spec, **notes)
        bundle.tokenizer.save(partial)
        if isinstance(bundle, Bundle) and bundle.source is not None:
            copy_settings(bundle.source, partial / SOURCE)
        write_tree(partial / "weights", bundle.variables)


def read_export(folder: Path) -> Bundle | LmBundle:
    spec, tokenizer = read_any_spec(folder)
    return bundled(folder, spec, tokenizer, read_variables(folder / "weights", spec))
