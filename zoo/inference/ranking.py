"""The final ranking of each beam, with any rescoring, and its list of the best."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.inference.engines import Recognized
from zoo.inference.guidance import Guidance
from zoo.inference.options import Options
from zoo.inference.transcript import Hypothesis
from zoo.search import Hypotheses
from zoo.search.lexicons import UNFINISHED


class Winner(NamedTuple):
    row: int
    result: Recognized


def rank(
    found: Hypotheses,
    results: Sequence[Recognized],
    kept: int,
    options: Options,
    guidance: Guidance,
) -> list[Winner]:
    """The best of each `kept` rows. `results` are the first rows of `found`, on the host."""
    count, norm = len(results), options.length_norm
    added, own = found.verdict or (np.zeros(count), {})
    parts = {name: np.asarray(x[:count]) for name, x in ({"length": found.lengths} | own).items()}
    unfinished = parts.pop("unfinished", np.zeros(count, bool))
    acoustic, is_found = found.scores[:count], np.isfinite(found.scores[:count] + added[:count])
    results = [x if real else x.cut(0) for x, real in zip(results, is_found, strict=True)]
    if options.lexicon is not None:
        results = list(map(options.lexicon.whole_words, results, unfinished))
    if kept == 1 and not options.n_best:
        return list(map(Winner, range(count), results))

    texts = [guidance.tokenizer_for(options).plain_text(x.tokens) for x in results]
    sizes = {
        "none": 1,
        "tokens": found.lengths[:count] + 1,
        "characters": [max(len(x), 1) for x in texts],
    }
    scores = np.where(is_found, acoustic / np.array(sizes[norm]) + added[:count], -np.inf)
    if options.rescore_lm is not None:
        parts["rescore_lm"] = guidance.rescore(options.rescore_lm, texts)
        scores += (options.rescore_weight or 0) * parts["rescore_lm"]

    def listed(row: int) -> Hypothesis:
        values: dict[str, Any] = {name: x[row].item() for name, x in parts.items()}
        score = scores[row] - UNFINISHED * unfinished[row]
        return Hypothesis(texts[row], score.item(), acoustic[row].item(), **values)

    winners = []
    for first in range(0, count, kept):
        order = first + np.argsort(-scores[first : first + kept], kind="stable")
        distinct: dict[str, int] = {}  # Different tokens may write the same text.
        for row in order[is_found[order] & (unfinished[order] <= unfinished[order[0]])]:
            distinct.setdefault(texts[row], row)
        n_best = tuple(map(listed, list(distinct.values())[: options.n_best or 0]))
        winners.append(Winner(order[0], results[order[0]]._replace(n_best=n_best)))
    return winners
