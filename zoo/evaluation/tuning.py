"""Picks a search's weights on a dev set, with one pass of the encoder."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from zoo.classical import Hmm
from zoo.data.manifests import Utterance
from zoo.errors import ZooError
from zoo.evaluation.error_rates import Score
from zoo.evaluation.rows import read_labelled, scorable, score_rows
from zoo.evaluation.transcribing import sweep_rows, with_own_options, written_by
from zoo.files import PathLike
from zoo.inference import Recognizer, load
from zoo.inference.search_options import NO_LM
from zoo.text import get_normalizer

log = logging.getLogger(__name__)
WEIGHTS, BONUSES = (0.0, 0.1, 0.2, 0.3, 0.5, 0.8, 1.2), (0.0, 0.5, 1.0, 2.0, 4.0)
SCALE_FACTORS, HMM_BONUSES = (1.0, 0.7, 1.4, 0.5, 2.0), (0.0, -1.5, 1.5, -3.0)
"""Around the model's own, which come first and so win a tie."""
NORMALIZED_SCALE = 0.04
"""A score that is divided by its length takes weights about this much smaller."""
MOST_TRIALS = 1000


class Trial(NamedTuple):
    weights: dict[str, float]
    score: Score


def tune(
    recognizer: Recognizer | PathLike,
    manifest: PathLike | Sequence[Utterance],
    grid: Mapping[str, Sequence[float]] | None = None,
    *,
    normalizer: str | None = None,
    **options: Any,
) -> list[Trial]:
    """Tries every combination, and returns them best first. It takes `evaluate`'s options.

    `grid` maps options, such as "lm_weight", to their values. The weights of the language models
    that are neither there nor among the options get a usual range.
    """
    get_normalizer(normalizer or "basic")
    utterances = read_labelled(manifest)
    if not isinstance(recognizer, Recognizer):
        recognizer = load(recognizer)
    grid = _usual_grid(recognizer, options) | dict(grid or {})
    if not (grid and all(map(len, grid.values()))):
        raise ZooError("There is nothing to tune. Give an LM, or the values to try.")
    combinations = list(itertools.islice(itertools.product(*grid.values()), MOST_TRIALS + 1))
    if len(combinations) > MOST_TRIALS:
        raise ZooError(f"The values to try have more than {MOST_TRIALS} combinations.")
    weights = [dict(zip(grid, values, strict=True)) for values in combinations]
    tokenizer = written_by(recognizer, options)
    utterances = scorable(utterances, tokenizer)
    options = with_own_options(recognizer, utterances, options)
    if "hotword_weight" in grid and not options["hotwords"]:
        raise ZooError("There are no hotwords to weigh, in the options or in the manifest.")
    tried = sweep_rows(recognizer, utterances, weights, **options)
    scores = (score_rows(rows, tokenizer, normalizer) for rows in tried)
    trials = sorted(map(Trial, weights, scores), key=lambda trial: trial.score.error)
    for name, value in trials[0].weights.items():
        if min(grid[name]) < value == max(grid[name]):
            log.warning("The best %s is the highest that was tried. Try higher ones.", name)
    return trials


def _usual_grid(recognizer: Recognizer, options: dict[str, Any]) -> dict[str, Sequence[float]]:
    grid: dict[str, Sequence[float]] = {}
    lm = options.get("lm")
    if isinstance(recognizer.model.head, Hmm):
        scales = [recognizer.search.acoustic_scale * x for x in SCALE_FACTORS]
        bonuses = [recognizer.search.length_bonus + x for x in HMM_BONUSES]
        grid |= {"acoustic_scale": scales, "length_bonus": bonuses}
    elif recognizer.has_lm if lm is None else lm not in NO_LM:
        grid |= {"lm_weight": WEIGHTS, "length_bonus": BONUSES}
    if options.get("rescore_lm"):
        grid["rescore_weight"] = WEIGHTS
    scale = 1 if options.get("length_norm") in (None, "none") else NORMALIZED_SCALE
    free = (name for name in grid if options.get(name) is None)
    return {name: [round(scale * x, 6) for x in grid[name]] for name in free}
