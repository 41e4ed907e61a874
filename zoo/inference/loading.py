"""From a model's name to a Recognizer, and from a workdir to an export.

Orbax and the Hub's client are slow to import, so each is imported only for its kind of model.
"""

import dataclasses
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from zoo.components import setting_names
from zoo.defaults import DEFAULT_MODEL
from zoo.errors import ZooError, unknown
from zoo.files import PathLike, as_path
from zoo.inference.recognizer import Recognizer
from zoo.inference.search_options import NO_LM
from zoo.models.speech_model import Dtype
from zoo.pretrained import family_of, read_pretrained, write_pretrained
from zoo.search.settings import Search, changed
from zoo.storage.bundle import SPEC_FILE, Bundle, LmBundle, not_a_recognizer


def load(model: PathLike = DEFAULT_MODEL, *, dtype: Dtype | None = None) -> Recognizer:
    """Loads a Hugging Face name (`NAME@REVISION`) or folder, an export, or a workdir (`DIR@STEP`).

    `dtype` replaces the model's own setting for its matrix products.
    """
    if dtype not in (None, *typing.get_args(Dtype)):
        raise unknown("dtype", str(dtype), typing.get_args(Dtype))
    bundle = read_model(str(model))
    if dtype is not None:
        spec = dataclasses.replace(bundle.spec, model=bundle.spec.model.with_dtype(dtype))
        bundle = bundle._replace(spec=spec)
    return Recognizer(bundle, str(model))


def export(
    workdir: PathLike,
    out: PathLike,
    *,
    step: int | None = None,
    average: int | None = None,
    format: Literal["zoo", "hf"] = "zoo",
    lm: PathLike | Literal[False] | None = None,
    **search: Any,
) -> list[int]:
    """Writes a self-contained model, and returns the steps whose weights it averaged.

    The format "hf" is the one that transformers loads, for a fine-tuned model. `lm` and the
    fields of `zoo.search.Search` replace the workdir's, as the model's own search.
    """
    from zoo.storage.checkpoints import choose_steps, read_workdir
    from zoo.storage.exports import write_export

    if format not in ("zoo", "hf"):
        raise unknown("format", format, ("zoo", "hf"))
    steps = choose_steps(as_path(workdir), step, average)
    bundle = read_workdir(as_path(workdir), steps)
    neural_lm, lm = None, False if lm in NO_LM else lm
    if lm is not None or search:
        if format == "hf" or isinstance(bundle, LmBundle):
            raise ZooError("Only a recogniser in the format zoo carries an LM and search settings.")
        bundle = _with_search(bundle, lm, search)
        neural_lm = read_own(str(lm)) if lm else None
    if format == "hf":
        write_pretrained(as_path(out), bundle)
    else:
        write_export(as_path(out), bundle, typing.cast(LmBundle | None, neural_lm), steps=steps)
    return steps


def _with_search(bundle: Bundle, lm: Any, settings: dict[str, Any]) -> Bundle:
    for name in settings.keys() - (known := setting_names(Search)):
        raise unknown("setting for an export", name, ["lm", *known])
    dropped = {"length_bonus": 0.0} if lm is False else {}
    spec = dataclasses.replace(bundle.spec, search=changed(bundle.spec.search, dropped | settings))
    path = bundle.lm if lm is None else as_path(lm).expanduser() if lm else None
    bundle = bundle._replace(spec=spec, lm=path)
    Recognizer(bundle).transcribe([])  # Checks that they fit.
    return bundle


def locate(name: str) -> tuple[Path, int | None]:
    """The folder and the step of `WORKDIR@STEP`. Any other name is all folder."""
    folder, (before, _, after) = as_path(name).expanduser(), name.rpartition("@")
    if folder.exists() or not (before and as_path(before).expanduser().is_dir()):
        return folder, None
    if not after.isdecimal():
        raise ZooError(f"In {name}, a step number has to follow the @.")
    return as_path(before).expanduser(), int(after)


def read_model(name: str) -> Bundle:
    """Anything that `load` takes, with its weights still on the host."""
    if isinstance(bundle := read_any(name), LmBundle):
        raise not_a_recognizer(name)
    return bundle


def read_any(name: str) -> Bundle | LmBundle:
    """The same, or a language model that was trained here."""
    return read_own(name) or read_pretrained(checkpoint_folder(name, family_of))


def read_own(name: str) -> Bundle | LmBundle | None:
    """A workdir or an export, if the name is that of one."""
    folder, step = locate(name)
    if step is not None or ((folder / "checkpoints").is_dir() and (folder / SPEC_FILE).exists()):
        from zoo.storage.checkpoints import choose_steps, read_workdir

        bundle = read_workdir(folder, steps := choose_steps(folder, step))
        revision = f"steps {', '.join(map(str, steps))}"
        return bundle._replace(revision=revision) if isinstance(bundle, Bundle) else bundle
    if (folder / SPEC_FILE).exists():
        from zoo.storage.exports import read_export

        return read_export(folder)
    return None


def checkpoint_folder(name: str, check: Callable[[Path], object]) -> Path:
    """That of a Hugging Face checkpoint. `check` may refuse its config.json before a download."""
    if not (folder := locate(name)[0]).exists():
        from zoo.pretrained.hub import download

        folder = download(name, check)
    if not (folder / "config.json").exists():
        raise ZooError(
            f"{name} is not a model: it holds neither an export's {SPEC_FILE}, nor the config.json "
            "that goes with a checkpoint's safetensors."
        )
    return folder
