"""Praat's TextGrid, in its long text form."""

import itertools
from collections.abc import Sequence

import numpy as np

from zoo.errors import ZooError
from zoo.inference.transcript import Transcript

Interval = tuple[float, float, str]
SHORTEST = 1000
"""In microseconds. Praat drops an interval that has no length."""


def textgrid(transcript: Transcript) -> str:
    """Tiers of `segments`, `words` and any `phones`, which cover the recording without gaps."""
    if (duration := transcript.duration) <= 0:
        raise ZooError("A TextGrid needs a recording with some length, and this one is empty.")
    words = _with_lengths(transcript)
    edges = itertools.accumulate((len(x.words) for x in transcript.segments), initial=0)
    segments = [
        (words[first][0], words[end - 1][1], segment.text)
        for segment, (first, end) in zip(
            transcript.segments, itertools.pairwise(edges), strict=True
        )
    ]
    extent = ["xmin = 0", f"xmax = {_number(duration)}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent]
    phones = [(x.start, x.end, x.phone) for word in transcript.words for x in word.phones]
    tiers = {"segments": segments, "words": words} | ({"phones": phones} if phones else {})
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, spoken) in enumerate(tiers.items(), 1):
        intervals = _with_pauses(spoken, duration)
        tier = ['class = "IntervalTier"', f'name = "{name}"', *extent]
        tier.append(f"intervals: size = {len(intervals)}")
        for place, (start, end, text) in enumerate(intervals, 1):
            quoted = text.replace('"', '""')
            fields = f"xmin = {_number(start)}", f"xmax = {_number(end)}", f'text = "{quoted}"'
            tier += [f"intervals [{place}]:", *(f"    {field}" for field in fields)]
        lines += [f"    item [{number}]:", *(f"        {line}" for line in tier)]
    return "".join(f"{line} \n" if " = " in line else f"{line}\n" for line in lines)


def _with_lengths(transcript: Transcript) -> list[Interval]:
    """The words, of which those that have no length take a little from their neighbours."""
    words, total = transcript.words, int(transcript.duration * 1e6 + 1e-3)
    least = min(SHORTEST, total // max(len(words), 1))
    edges = np.array([round(time * 1e6) for word in words for time in (word.start, word.end)], int)
    taken = (np.arange(len(edges)) + 1) // 2 * least
    edges = np.maximum.accumulate(edges - taken).clip(max=total - len(words) * least) + taken
    times = np.minimum(edges / 1e6, transcript.duration).reshape(-1, 2).tolist()
    return [(start, end, word.word) for (start, end), word in zip(times, words, strict=True)]


def _with_pauses(spoken: Sequence[Interval], duration: float) -> list[Interval]:
    intervals: list[Interval] = []
    reached = 0.0
    for start, end, text in [*spoken, (duration, duration, "")]:
        intervals += [(reached, start, ""), (start, end, text)]
        reached = end
    return [(start, end, text) for start, end, text in intervals if start < end]


def _number(seconds: float) -> str:
    """Some readers take no exponent."""
    return np.format_float_positional(seconds, trim="-")
