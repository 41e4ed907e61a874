"""What a clip's audio alone tells: a hash of it, and how noisy it is."""

import hashlib
from typing import NamedTuple

import numpy as np

from zoo.audio.pauses import frame_levels
from zoo.audio.reading import Clip, native_blocks
from zoo.errors import AudioError

QUIET_PERCENT, LOWEST_SNR = 10, -10


class Survey(NamedTuple):
    digest: str = ""
    """Of the decoded samples, so that a clip keeps it when it is moved, or packed without loss."""
    snr: float | None = None


def survey(clip: Clip) -> Survey:
    """Takes the quietest tenth of the frames for the noise, which suits steady noise."""
    digest, levels = hashlib.sha256(), [np.zeros(0, np.float32)]
    try:
        for block, rate in native_blocks(clip):
            digest.update(np.ascontiguousarray(block, np.float32).data)
            levels.append(
                frame_levels(
                    block[:, block.std(0).argmax()] if block.shape[1] > 1 else block[:, 0], rate
                )
            )
    except AudioError:
        return Survey()
    powers = np.concatenate(levels) ** 2
    if len(powers := powers[powers > 0]) < QUIET_PERCENT:  # Digital silence hides the noise.
        return Survey(digest.hexdigest())
    noise = np.percentile(np.convolve(powers, np.ones(5) / 5, "valid"), QUIET_PERCENT)
    ratio = max(powers.mean() / noise - 1, 10 ** (LOWEST_SNR / 10))
    return Survey(digest.hexdigest(), round(10 * float(np.log10(ratio)), 1))
