"""How errors, and the lag of times, change along long recordings."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from zoo.evaluation.aligned import Aligned

LONG_SECONDS, PARTS = 60, 10


@dataclass(frozen=True)
class Part:
    """A tenth of the words of every long recording."""

    name: str
    length: int
    errors: int
    rate: float | None
    lag_ms: float | None
    """The median of how late its words were timed, where references have times."""


def drift(aligned: Sequence[Aligned]) -> list[Part]:
    long = [x for x in aligned if x.row.get("duration", 0) >= LONG_SECONDS and x.said]
    lengths, errors = [0] * PARTS, [0] * PARTS
    lags: list[list[float]] = [[] for _ in range(PARTS)]
    for one in long:
        parts = [PARTS * place // len(one.said) for place in range(len(one.said))]
        for part in parts:
            lengths[part] += 1
        for edit in one.edits:
            errors[parts[min(edit.src_pos, len(parts) - 1)]] += 1
        for share, lag in one.row.get("lags", ()):
            lags[int(PARTS * share)].append(1000 * lag)
    return [
        Part(
            f"{100 * n // PARTS} to {100 * (n + 1) // PARTS}%",
            lengths[n],
            errors[n],
            100 * errors[n] / lengths[n] if lengths[n] else None,
            statistics.median(lags[n]) if lags[n] else None,
        )
        for n in range(PARTS if long else 0)
    ]
