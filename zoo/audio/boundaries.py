"""Fits a model's rough word times to the sound."""

import numpy as np
from jaxtyping import Float, Int

from zoo.audio.pauses import FRAME_SECONDS, frame_levels
from zoo.audio.reading import Waveform

FAINTEST, CLEARLY_SPEECH = 1 / 200, 1 / 20
"""Shares of the peak level."""
# These are in frames of 10 ms.
TAIL = 20
"""How long a word may go on sounding after its last token."""
GAP = 15
"""No silence within a word is this long."""
PULL = 4
"""The spread within which a start is drawn to a dip in loudness."""


def fit_to_sound(
    times: Float[np.ndarray, "W 2"], samples: Waveform, sample_rate: int
) -> Float[np.ndarray, "W 2"]:
    """Words in order, within the samples, each from a dip in loudness to the next word or pause.

    CTC marks less than a word, while attention gives each pause to a word beside it.
    """
    levels = frame_levels(samples, sample_rate)
    if not (len(times) and len(levels)):
        return np.zeros_like(times)
    starts, ends = np.clip(np.round(times / FRAME_SECONDS), 0, len(levels) - 1).astype(int).T
    starts = np.maximum.accumulate(_nearest_dips(starts, levels))
    ends = np.clip(ends + TAIL, starts, np.append(starts[1:], len(levels)))
    sounding = _sounding(levels, FAINTEST)
    fitted = np.stack([starts, ends], 1)
    stretches = np.cumsum(np.diff(sounding, prepend=0) > GAP)
    heard = np.diff(places := np.searchsorted(sounding, fitted))[:, 0] > 0
    first, last = (places[heard] - [0, 1]).T
    for word in np.flatnonzero(
        stretches[first] != stretches[last]
    ):  # It keeps its loudest stretch.
        within = np.arange(first[word], last[word] + 1)
        loudest = np.bincount(stretches[within], levels[sounding[within]]).argmax()
        first[word], last[word] = within[stretches[within] == loudest][[0, -1]]
    fitted[heard] = np.stack([sounding[first], sounding[last] + 1], 1)
    return fitted * FRAME_SECONDS


def speech_bounds(levels: Float[np.ndarray, " T"]) -> tuple[float, float]:
    """The seconds at which a clip's speech starts and ends, by loudness alone."""
    sounding = _sounding(np.convolve(levels, np.ones(3), "same"), CLEARLY_SPEECH)
    return sounding[0] * FRAME_SECONDS, (sounding[-1] + 1) * FRAME_SECONDS


def spoken_stretches(samples: Waveform, sample_rate: int, pause: float) -> list[slice]:
    """The parts between pauses of this many seconds, each with up to half of one on either side.

    They have no digital silence at their edges.
    """
    sounding = _sounding(np.append(frame_levels(samples, sample_rate), 0), CLEARLY_SPEECH)
    runs = np.split(sounding, np.flatnonzero(np.diff(sounding) * FRAME_SECONDS > pause) + 1)
    times = np.array([(run[0], run[-1]) for run in runs]) * FRAME_SECONDS + [-pause / 2, pause / 2]
    edges = (times * sample_rate).astype(int).clip(0).tolist()
    live = (start + np.flatnonzero(abs(samples[start:end]) >= 2**-16) for start, end in edges)
    return [slice(int(places[0]), int(places[-1]) + 1) for places in live if len(places)]


def _sounding(levels: Float[np.ndarray, " T"], least: float) -> Int[np.ndarray, " S"]:
    background, peak = np.percentile(levels, [5, 99])
    return np.flatnonzero(levels >= np.clip(3 * background, peak * least, peak / 10))


def _nearest_dips(
    starts: Int[np.ndarray, " W"], levels: Float[np.ndarray, " T"]
) -> Int[np.ndarray, " W"]:
    padded = np.pad(levels, 7, "edge")
    loudness = np.log(np.hypot(padded[1:], padded[:-1]) + 1e-3 * levels.max() + 1e-9)
    dips = np.convolve(loudness, np.array([1, 0, 1, 0, 0, 0, -4, 0, 0, 0, 1, 0, 1]) / 4, "valid")
    moves = np.arange(-3 * PULL, 3 * PULL + 1)
    places = np.clip(starts[:, None] + moves, 0, len(levels) - 1)
    return places[np.arange(len(starts)), np.argmax(dips[places] - (moves / PULL) ** 2 / 2, 1)]
