"""Confidence intervals and a paired test, with the utterance as the unit of chance."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from jaxtyping import Int

RESAMPLES, SWAPS = 1000, 9999
FEWEST_UTTERANCES = 10
"""With fewer, or with no errors, a bootstrap would be far too sure."""
Interval = tuple[float, float]


@dataclass(frozen=True)
class Difference:
    """A second system's error rate less the first's, in points."""

    points: float
    interval: Interval | None
    p_value: float
    """Two-sided: how often swapping the systems on random utterances gives as wide a gap."""

    def __str__(self) -> str:
        return f"{self.points:+.2f} points{spanned(self.interval)}, p = {self.p_value:.2g}"


def interval(errors: "Int[np.ndarray, ' N']", lengths: "Int[np.ndarray, ' N']") -> Interval | None:
    """The 95% percentile bootstrap of the corpus rate (Bisani and Ney, 2004), in percent.

    Utterances with the same counts are drawn together, so the cost hardly grows with the corpus.
    """
    if len(errors) < FEWEST_UTTERANCES or not (lengths.any() and errors.any()):
        return None
    kinds, counts = np.unique(errors + 1j * lengths, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(errors), counts / len(errors), RESAMPLES)
    rates = 100 * (drawn * kinds.real).sum(1) / np.maximum((drawn * kinds.imag).sum(1), 1)
    low, high = np.sort(rates)[[RESAMPLES // 40, -1 - RESAMPLES // 40]].tolist()
    return low, high


def difference(
    first: "Int[np.ndarray, ' N']",
    second: "Int[np.ndarray, ' N']",
    lengths: "Int[np.ndarray, ' N']",
) -> Difference:
    """From two systems' errors on the same utterances."""
    gaps = second - first
    sizes, counts = np.unique(abs(gaps), return_counts=True)
    swapped = np.random.default_rng(0).binomial(counts, 0.5, (SWAPS, len(counts)))
    as_wide = abs((counts - 2 * swapped) @ sizes) >= abs(gaps.sum())
    points = 100 * gaps.sum() / max(lengths.sum(), 1)
    return Difference(
        float(points), interval(gaps, lengths), (int(as_wide.sum()) + 1) / (SWAPS + 1)
    )


def spanned(limits: Interval | None) -> str:
    return " (95% interval {:.2f} to {:.2f})".format(*limits) if limits else ""
