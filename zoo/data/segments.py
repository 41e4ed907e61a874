"""A manifest's `segments` and `translation`, which multitask training reads."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from zoo.data.manifests import Utterance
from zoo.errors import ZooError
from zoo.text import join_texts


class Segment(NamedTuple):
    """Its times are seconds from the start of its utterance."""

    start: float
    end: float
    text: str


def texts_of(utterance: Utterance) -> tuple[str, str, str]:
    """Its text, its translation and its segments' text, whatever form those two tags have."""
    translation, segments = utterance.tags.get("translation"), utterance.tags.get("segments")
    timed = ""
    if isinstance(segments, list):  # Three spaces stand for the two times and a space.
        timed = "   ".join(str(x.get("text", "")) for x in segments if isinstance(x, dict))
    return utterance.text or "", translation if isinstance(translation, str) else "", timed


def translation_of(utterance: Utterance) -> str | None:
    if not isinstance(text := utterance.tags.get("translation"), str | None):
        raise ZooError(f"The translation of {utterance.id} must be text, not {text!r}.")
    return (text or "").strip() or None


def segments_of(utterance: Utterance) -> list[Segment]:
    """In order of time. They may not overlap."""
    listed: Any = utterance.tags.get("segments") or []
    try:
        segments = sorted(
            Segment(float(x["start"]), float(x["end"]), x["text"].strip()) for x in listed
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ZooError(
            f'The segments of {utterance.id} must be a list, each with "start" and "end" in '
            'seconds and "text".'
        ) from None
    earliest, latest = 0.0, (utterance.duration or math.inf) + 0.05
    for start, end, _ in segments:
        if not (earliest - 0.05 <= start <= end < latest and start >= 0):
            raise ZooError(
                f"{utterance.id} has a segment from {start:g} to {end:g} s. Segments must not "
                "overlap, and must lie within the utterance, counting from its start."
            )
        earliest = end
    return segments


def cut_at_segments(utterance: Utterance, seconds: float) -> Iterator[Utterance]:
    """A timed utterance as runs of whole segments that each fit in `seconds`, if they can.

    A translation has no times, so only an utterance that stays whole keeps its own.
    """
    if not (segments := segments_of(utterance)):
        yield utterance
        return
    runs = [segments[:1]]
    for segment in segments[1:]:
        if segment.end - runs[-1][0].start > seconds:
            runs.append([])
        runs[-1].append(segment)
    fits = len(runs) == 1 and (utterance.duration or math.inf) <= seconds
    for number, run in enumerate(runs, 1):
        start = 0.0 if fits else run[0].start
        shifted = [Segment(x.start - start, x.end - start, x.text)._asdict() for x in run]
        translation = translation_of(utterance) if len(runs) == 1 else None
        yield dataclasses.replace(
            utterance,
            id=utterance.id if len(runs) == 1 else f"{utterance.id}, part {number}",
            text=join_texts(segment.text for segment in run),
            offset=utterance.offset + start,
            duration=utterance.duration if fits else run[-1].end - start,
            tags=utterance.tags | {"segments": shifted, "translation": translation},
        )
