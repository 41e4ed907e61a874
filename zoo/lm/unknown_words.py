"""A word that an n-gram model lacks is <unk>, and then its spelling by a trigram of letters.

Without that, any run of letters would cost what one unknown word does.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Int

from zoo.runtime import Tensor

CLASSES, PRIOR_COUNT = 32, 0.1
"""Letters share these classes, but hardly within one alphabet. Class 0 is the edge of a word."""
SPELLING_WEIGHT = 0.6
"""Below 1, since smoothing gives <unk> the share of one rare word, not that of all unseen ones."""


def with_letter(trigram: Int[Tensor, "*B"], symbol: Int[Tensor, "*B"]) -> Int[Tensor, "*B"]:
    """The next trigram's place in the table. A word starts from 0, and ends with the symbol 0."""
    return trigram % CLASSES**2 * CLASSES + (symbol > 0) * (symbol % (CLASSES - 1) + 1)


def trigrams(spelling: Sequence[int]) -> list[int]:
    return list(itertools.accumulate([*spelling, 0], with_letter, initial=0))[1:]


def spelling_scores(spellings: Iterable[Sequence[int]]) -> Float[np.ndarray, " N"]:
    """Each trigram's weighted log probability, learnt from the words that the model has."""
    seen = np.fromiter(itertools.chain.from_iterable(map(trigrams, spellings)), int)
    counts = np.bincount(seen, minlength=CLASSES**3).reshape(-1, CLASSES) + PRIOR_COUNT
    scores = SPELLING_WEIGHT * np.log(counts / counts.sum(1, keepdims=True))
    return scores.ravel().astype(np.float32)
