"""Suggests a cause for each error, by rules and tags, and draws a sample of each kind."""

import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from zoo.evaluation.aligned import Aligned, Span
from zoo.evaluation.buckets import snr_of
from zoo.evaluation.spotting import numbers_in
from zoo.text import join_texts

CATEGORIES = (
    "proper noun",
    "number",
    "accent",
    "overlapping speech",
    "noise",
    "truncation",
    "hallucination",
    "other",
)
SAMPLED, CONTEXT_WORDS = 50, 6
NOISY_DECIBELS, SEVERAL_WORDS = 15, 3
DENIALS = {
    "",
    "0",
    "0.0",
    "false",
    "no",
    "none",
    "n/a",
    "unknown",
    "clean",
    "quiet",
    "low",
    "native",
}


@dataclass(frozen=True)
class Error:
    """A run of wrong words, under one of the categories that fit it."""

    one: Aligned
    span: Span
    suggested: str
    category: str
    """The suggestion, or the user's correction. Empty if they gave it none."""

    @property
    def key(self) -> str:
        """The same in every run that makes this error. No spreadsheet takes it for a number."""
        facts = self.one.row["id"], self.span.start, self.span.said, self.span.heard, self.suggested
        return "k" + hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:12]

    @property
    def status(self) -> str:
        return "suggested" if self.category == self.suggested else "corrected"

    @property
    def texts(self) -> dict[str, str]:
        said, start, end = self.one.said, self.span.start, self.span.start + len(self.span.said)
        return {
            "before": join_texts(said[max(start - CONTEXT_WORDS, 0) : start]),
            "reference": join_texts(self.span.said),
            "hypothesis": join_texts(self.span.heard),
            "after": join_texts(said[end : end + CONTEXT_WORDS]),
        }


def suggest(aligned: Sequence[Aligned], names: set[str]) -> list[Error]:
    return [
        Error(one, span, category, category)
        for one in aligned
        if "error" not in one.row  # Unread audio says nothing of the model.
        for span in one.spans
        if span.is_error
        for category in _categories(one, span, names)
    ]


def sample(errors: Sequence[Error], seed: int, corrections: Mapping[str, str]) -> list[Error]:
    """Up to 50 of each suggested category, and every error that was corrected."""
    taken, chosen = Counter[str](), []
    for error in sorted(errors, key=lambda x: hashlib.sha256(f"{seed} {x.key}".encode()).digest()):
        taken[error.suggested] += 1
        if taken[error.suggested] <= SAMPLED or error.key in corrections:
            chosen.append(replace(error, category=corrections.get(error.key, error.suggested)))
    return sorted(chosen, key=lambda x: CATEGORIES.index(x.suggested))


def _categories(one: Aligned, span: Span, names: set[str]) -> Iterator[str]:
    tags, extra, snr = one.tags, len(span.heard) - len(span.said), snr_of(one.row)
    is_at_edge = span.start == 0 or span.start + len(span.said) == len(one.said)
    is_loud = snr is not None and snr < NOISY_DECIBELS
    fits = (
        not names.isdisjoint(span.said),
        bool(numbers_in(span.said) or numbers_in(span.heard)),
        _affirms(tags.get("accent")),
        _affirms(tags.get("overlap")),
        _affirms(tags["noise"]) if "noise" in tags else is_loud and bool(one.said),
        is_at_edge
        and (-extra >= SEVERAL_WORDS or not one.heard or _affirms(tags.get("truncated"))),
        extra >= SEVERAL_WORDS or not one.said,
    )
    return itertools.compress(CATEGORIES, (*fits, not any(fits)))


def _affirms(tag: Any) -> bool:
    return str(tag).strip().casefold() not in DENIALS
