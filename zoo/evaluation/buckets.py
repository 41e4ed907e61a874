"""Error rates of the groups that utterances fall into."""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.evaluation.aligned import Row
from zoo.evaluation.error_rates import Tally
from zoo.evaluation.significance import Interval, interval

SECONDS, DECIBELS = (2, 5, 10, 20, 30, 60, 600), (0, 10, 20, 30, 40)
MOST_NUMBERS, MOST_GROUPS = 12, 10_000
"""A tag with more numbers is cut at its quartiles, and one with more labels is passed over."""
UNTAGGED = "(none)"
Label = tuple[float, str]
"""Its order, and its name."""


@dataclass(frozen=True)
class Bucket:
    name: str
    utterances: int
    length: int
    errors: int
    rate: float | None
    """In percent. A group with no speech has none."""
    interval: Interval | None


def buckets(rows: Sequence[Row], tally: Tally) -> dict[str, list[Bucket]]:
    tags = [row.get("tags", {}) for row in rows]
    noise = [_noise(row) for row in rows]
    labels = {
        "duration": [_range(row.get("duration") or None, SECONDS, " s") for row in rows],
        "noise": noise,
        "language": _labels(
            [x.get("language") or y.get("language") for x, y in zip(tags, rows, strict=True)]
        ),
    }
    for name in sorted({name for own in tags for name in own} - {*labels, "snr"}):
        labels[name] = _labels([own.get(name) for own in tags])
    found = {name: _grouped(each, tally) for name, each in labels.items()}
    return {name: groups for name, groups in found.items() if groups}


def as_number(value: Any) -> float | None:
    """A tag's number, which a table gives as text."""
    try:
        number = float(str(value).lower().removesuffix("db"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def snr_of(row: Row) -> float | None:
    """In decibels: the tag's, or else the estimate."""
    stated = as_number(row.get("tags", {}).get("snr"))
    return row.get("estimated_snr") if stated is None else stated


def _noise(row: Row) -> Label | None:
    tags = row.get("tags", {})
    if as_number(tags.get("snr")) is not None:
        return _range(snr_of(row), DECIBELS, " dB")
    if (label := tags.get("noise", tags.get("snr"))) is not None:
        return math.inf, str(label)
    return _range(snr_of(row), DECIBELS, " dB, estimated")


def _range(value: float | None, limits: Sequence[float], unit: str = "") -> Label | None:
    if value is None:
        return None
    if (place := bisect.bisect(limits, value)) == 0:
        return place, f"under {limits[0]:g}{unit}"
    if place == len(limits):
        return place, f"from {limits[-1]:g}{unit}"
    return place, f"{limits[place - 1]:g} to {limits[place]:g}{unit}"


def _labels(values: list[Any]) -> list[Label | None]:
    numbers = [x for x in values if x is not None]
    are_measures = all(type(x) in (int, float) or (as_number(x) and "." in x) for x in numbers)
    if are_measures and len({*numbers}) > MOST_NUMBERS:
        limits = np.unique(np.quantile(np.array(numbers, float), [0.25, 0.5, 0.75])).tolist()
        return [_range(as_number(x), limits) for x in values]
    return [None if x is None else (as_number(x) or 0, str(x)) for x in values]


def _grouped(labels: list[Label | None], tally: Tally) -> list[Bucket]:
    """Names that differ in letter case alone are one group."""
    groups, names = defaultdict[Label, list[int]](list), dict[Label, str]()
    for number, label in enumerate(labels):
        order, name = label or (math.inf, UNTAGGED)
        groups[key := (order, name.casefold())].append(number)
        names.setdefault(key, name)
    if not any(labels) or len(groups) > MOST_GROUPS or MOST_NUMBERS < len(groups) == len(labels):
        return []
    found = []
    for key, members in sorted(groups.items()):
        errors, lengths = tally.errors[members], tally.lengths[members]
        wrong, length = int(errors.sum()), int(lengths.sum())
        rate = 100 * wrong / length if length else None
        found.append(
            Bucket(names[key], len(members), length, wrong, rate, interval(errors, lengths))
        )
    return found
