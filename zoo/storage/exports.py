"""An export: a self-contained folder with the model's description, tokenizer and weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.files import copy, new_folder
from zoo.lm import read_arpa, write_arpa
from zoo.storage.bundle import (
    NGRAM_FILE,
    SOURCE,
    Bundle,
    LmBundle,
    bundled,
    copy_settings,
    read_any_spec,
    write_spec,
)
from zoo.storage.trees import read_variables, write_tree


def write_export(
    folder: Path, bundle: Bundle | LmBundle, neural_lm: LmBundle | None = None, **notes: Any
) -> None:
    """A recogniser takes along the neural LM, or else the ARPA file that its bundle names."""
    with new_folder(folder) as partial:
        spec = bundle.spec
        if isinstance(bundle, Bundle):
            spec = replace(bundle.spec, lm="lm" if neural_lm else NGRAM_FILE if bundle.lm else None)
            if bundle.source is not None:
                copy_settings(bundle.source, partial / SOURCE)
            if neural_lm is not None:
                write_export(partial / "lm", neural_lm)
            elif bundle.lm is not None and bundle.lm.suffix.lower() == ".gz":
                copy(bundle.lm, partial / NGRAM_FILE)
            elif bundle.lm is not None:
                write_arpa(partial / NGRAM_FILE, read_arpa(bundle.lm))
        write_spec(partial, spec, **notes)
        bundle.tokenizer.save(partial)
        write_tree(partial / "weights", bundle.variables)


def read_export(folder: Path) -> Bundle | LmBundle:
    spec, tokenizer = read_any_spec(folder)
    return bundled(folder, spec, tokenizer, read_variables(folder / "weights", spec))
