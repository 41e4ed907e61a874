"""The earlier HMM that a later one starts from: its lexicon, its alignments and its network."""

import dataclasses
from typing import Any

import numpy as np

from zoo.classical import DnnHmm, Hmm, TandemHmm
from zoo.errors import ZooError
from zoo.files import is_remote
from zoo.inference.loading import read_own
from zoo.models import SpeechModel
from zoo.storage.bundle import Bundle
from zoo.storage.checkpoints import saved_steps
from zoo.text import PronouncedWords, Units
from zoo.text.lexicon import LEXICON_FILE
from zoo.training.workdir import EARLIER, Run


def aligner_name(run: Run) -> str | None:
    """The HMM that `--init` named, or else the workdir's own earlier stage if that is there."""
    head, start = run.recipe.head, run.recipe.warm_start
    if not isinstance(head, Hmm):
        return None
    named = read_own(start.model) if start and start.model else None
    if isinstance(named, Bundle) and isinstance(named.spec.model.head, Hmm):
        return start.model  # type: ignore[union-attr]
    if start and start.model and not isinstance(head, DnnHmm):
        raise ZooError(f"{start.model} is not an HMM, so it cannot align the data for this config.")
    return (
        str(run.workdir / EARLIER)
        if run.recipe.earlier and saved_steps(run.workdir / EARLIER)
        else None
    )


def read_aligner(run: Run) -> Bundle | None:
    bundle: Any = None if (name := aligner_name(run)) is None else read_own(name)
    return bundle


def need_aligner(run: Run, kind: type = Hmm) -> Bundle:
    if (aligner := read_aligner(run)) is None or not isinstance(aligner.spec.model.head, kind):
        what = "a DNN-HMM" if kind is DnnHmm else "an HMM"
        raise ZooError(
            f"This config starts from {what}. Give one as --init, or its config as Recipe.earlier."
        )
    return aligner


def check_start(run: Run) -> None:
    """Refuses a config that needs an earlier model, and has no way to get one."""
    head, objective = run.recipe.head, run.recipe.objective
    is_later = isinstance(head, DnnHmm | TandemHmm) or getattr(objective, "triphones", None)
    if is_later and not run.recipe.earlier:
        need_aligner(run, DnnHmm if isinstance(head, TandemHmm) else Hmm)


def with_lexicon(run: Run) -> Units:
    """The recipe's units. Pronounced words take the lexicon of the data, if they name none."""
    if not isinstance(units := run.recipe.units, PronouncedWords) or units.lexicon:
        return units
    beside = [path.with_name(LEXICON_FILE) for path in run.manifests("train")]
    if not (found := [path for path in beside if not is_remote(path) and path.is_file()]):
        raise ZooError(
            f"An HMM needs a pronunciation lexicon, and there is no {beside[0]}. Put one there, or "
            "name it: --set 'PronouncedWords.lexicon=\"cmudict.txt\"'."
        )
    return dataclasses.replace(units, lexicon=str(found[0]))


def subframes_for(model: SpeechModel, aligner: SpeechModel) -> int:
    """How many of the aligner's frames lie in one of the model's encoder."""
    theirs = aligner.frame_seconds / aligner.head.subframes  # type: ignore[union-attr]
    count = round(model.frame_seconds / theirs)
    may_divide = isinstance(model.head, DnnHmm | TandemHmm)
    if not np.isclose(count * theirs, model.frame_seconds) or (count > 1 and not may_divide):
        raise ZooError(
            f"This config's frames of {1000 * model.frame_seconds:g} ms do not fit the "
            f"{1000 * theirs:g} ms of the model that aligns its data."
        )
    return count
