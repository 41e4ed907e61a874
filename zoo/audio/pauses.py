"""Cuts a long recording into pieces that a model can take, where it is quietest."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float

from zoo.audio.reading import Waveform

FRAME_SECONDS = 0.01
PAUSE_FRAMES = 30
"""Longer than the closure of a stop consonant, so that a cut falls between words."""
CLEAR_PAUSE = 0.05
"""Its loudness, from 0 for the quietest stretch to 1 for the median one."""


def cut_at_pauses(
    blocks: Iterable[Waveform], longest: int, sample_rate: int, full: bool = False
) -> Iterator[Waveform]:
    """Yields pieces of at most `longest` samples that, joined, are the whole recording.

    For `full` pieces, it cuts at the last clear pause, and not at the quietest.
    """
    # The cut leaves at least this much behind it, since a scrap has too little context.
    shortest = longest // 6
    held: list[Waveform] = [np.zeros(0, np.float32)]
    size = 0
    for block in blocks:
        held.append(block)
        size += len(block)
        while size > longest + shortest:
            samples = np.concatenate(held)
            cut = _quietest(samples, longest // 2, longest, sample_rate, full)
            yield samples[:cut]
            held, size = [samples[cut:]], size - cut
    samples = np.concatenate(held)
    if size > longest:
        cut = _quietest(samples, longest // 2, size - shortest, sample_rate, full)
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def frame_levels(samples: Waveform, sample_rate: int) -> Float[np.ndarray, " T"]:
    frame = round(FRAME_SECONDS * sample_rate)
    return samples[: len(samples) // frame * frame].reshape(-1, frame).std(axis=1)


def _quietest(samples: Waveform, first: int, last: int, sample_rate: int, full: bool) -> int:
    frame = round(FRAME_SECONDS * sample_rate)
    levels = frame_levels(samples[first:last], sample_rate)
    # A peaked window puts the cut in the middle of a pause that is shorter than the window.
    window = np.hanning(min(PAUSE_FRAMES, len(levels)))
    loudness = np.convolve(levels, window, "valid")
    if full:
        least = loudness.min()
        clear = np.flatnonzero(loudness <= least + CLEAR_PAUSE * (np.median(loudness) - least))
        loudness[: np.split(clear, np.flatnonzero(np.diff(clear) > 1) + 1)[-1][0]] = np.inf
    latest_quietest = len(loudness) - 1 - int(np.argmin(loudness[::-1]))
    return first + (latest_quietest + len(window) // 2) * frame
