"""Finds the pauses in a recording, and cuts a long one there into pieces that a model can take."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Bool, Float

from zoo.audio.reading import Waveform

FRAME_SECONDS = 0.01
PAUSE_FRAMES = 30
"""Longer than the closure of a stop consonant, so that a cut falls between words."""


def cut_at_pauses(blocks: Iterable[Waveform], longest: int, sample_rate: int) -> Iterator[Waveform]:
    """Yields pieces of at most `longest` samples that, joined, are the whole recording."""
    # The cut leaves at least this much behind it, since a scrap has too little context.
    shortest = longest // 6
    held: list[Waveform] = [np.zeros(0, np.float32)]
    size = 0
    for block in blocks:
        held.append(block)
        size += len(block)
        while size > longest + shortest:
            samples = np.concatenate(held)
            cut = _quietest(samples, longest // 2, longest, sample_rate)
            yield samples[:cut]
            held, size = [samples[cut:]], size - cut
    samples = np.concatenate(held)
    if size > longest:
        cut = _quietest(samples, longest // 2, size - shortest, sample_rate)
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def sounding_frames(samples: Waveform, sample_rate: int) -> Bool[np.ndarray, " T"]:
    """Which frames stand out from the background. Doubtful ones count as sound."""
    levels = _levels(samples, sample_rate)
    background, peak = np.percentile(levels, [5, 99]) if len(levels) else (0, 0)
    return levels >= np.clip(2 * background, peak / 300, peak / 10)


def _levels(samples: Waveform, sample_rate: int) -> Float[np.ndarray, " T"]:
    frame = round(FRAME_SECONDS * sample_rate)
    return samples[: len(samples) // frame * frame].reshape(-1, frame).std(axis=1)


def _quietest(samples: Waveform, first: int, last: int, sample_rate: int) -> int:
    frame = round(FRAME_SECONDS * sample_rate)
    levels = _levels(samples[first:last], sample_rate)
    # A peaked window puts the cut in the middle of a pause that is shorter than the window.
    window = np.hanning(min(PAUSE_FRAMES, len(levels)))
    loudness = np.convolve(levels, window, "valid")
    latest_quietest = len(loudness) - 1 - int(np.argmin(loudness[::-1]))
    return first + (latest_quietest + len(window) // 2) * frame
