"""Tells speech from silence, noise and music, by the model's own signals and a small detector.

The detector runs on doubtful pieces alone, so speech that the model is sure of is never lost to it.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import soxr
from flax import traverse_util
from jax import Array
from jaxtyping import Float, Int
from safetensors.numpy import load_file

from zoo.audio.pauses import FRAME_SECONDS, frame_levels
from zoo.audio.reading import Waveform
from zoo.components import from_json
from zoo.files import read_json
from zoo.inference.engines import Recognized
from zoo.inference.traces import kept
from zoo.padding import zero_padding

FOLDER = Path(__file__).with_name("detector")
RATE, WINDOW_SECONDS, WINDOWS_AT_ONCE = 8000, 2.0, 8
SURE_TOKENS, SURE_CONFIDENCE, SURE_NO_SPEECH = 8, 0.8, 0.3
MOST_SWAY, MOST_ODDS = 4, 100
"""How far a model's confidence moves the odds of speech, and the most that is ever asked for."""
QUIET_SECONDS = 3
"""However long a quiet piece is, it counts as no longer than this."""
_HISS = np.random.RandomState(0).normal(0, 1e-3, round(WINDOW_SECONDS * RATE))
"""Keeps digital silence from swamping a window's statistics."""


def is_invented(result: Recognized, samples: Waveform, sample_rate: int) -> bool:
    """Whether a model has written text for a piece that holds no speech."""
    if not result.tokens or _is_sure(result):
        return False
    confidence = 0 if result.looping else min(np.exp(result.scores.mean()), 0.99)
    sway = np.clip(confidence / (1 - confidence), 1 / MOST_SWAY, MOST_SWAY)
    # The longer a piece sounds, the more chances noise has had to fool the detector.
    levels = frame_levels(samples, sample_rate)
    loud = np.count_nonzero(levels > levels.max(initial=0) / 10) * FRAME_SECONDS
    seconds = max(loud, min(len(samples) / sample_rate, QUIET_SECONDS))
    needed = min(0.06 * seconds**2.5 / sway, MOST_ODDS)
    return bool(speech_probability(samples, sample_rate) < needed / (1 + needed))


def latest_speech(result: Recognized, samples: Waveform, sample_rate: int) -> float:
    """For a stream, which asks at every chunk: the probability that its last window has speech."""
    latest = samples[-round(WINDOW_SECONDS * sample_rate) :]
    return 1.0 if _is_sure(result) else speech_probability(latest, sample_rate)


def compile_detector() -> None:
    for seconds in WINDOW_SECONDS, 2 * WINDOW_SECONDS:
        speech_probability(np.zeros(round(seconds * RATE), np.float32), RATE)


def _is_sure(result: Recognized) -> bool:
    """Models are confident of the few stock words that they invent, and of their loops."""
    return (
        len(set(result.tokens)) >= SURE_TOKENS
        and not result.looping
        and np.exp(result.scores.mean()) >= SURE_CONFIDENCE
        and (result.no_speech_probability or 0) <= SURE_NO_SPEECH
    )


def speech_probability(samples: Waveform, sample_rate: int) -> float:
    """The detector's highest, over half-overlapping windows."""
    samples, size = soxr.resample(samples, sample_rate, RATE), round(WINDOW_SECONDS * RATE)
    spare = max(len(samples) - size, 0)
    starts = np.linspace(0, spare, -(-2 * spare // size) + 1).astype(int)
    highest, rows = 0.0, WINDOWS_AT_ONCE if spare else 1
    for first in range(0, len(starts), WINDOWS_AT_ONCE):
        windows = np.zeros((rows, size), np.float32)
        lengths = np.zeros(rows, np.int32)
        for row, start in enumerate(starts[first : first + WINDOWS_AT_ONCE]):
            window = samples[start : start + size]
            if np.ptp(window) > 0:
                windows[row, : len(window)] = (
                    window * 0.5 / np.abs(window).max() + _HISS[: len(window)]
                )
                lengths[row] = len(window)
        highest = max(highest, float(np.max(np.asarray(_detector()(windows, lengths)))))
    return highest


@functools.cache
def _detector() -> Callable[[np.ndarray, np.ndarray], Float[Array, " B"]]:
    """A CTC model with one token, which it writes for speech."""
    model = from_json(read_json(FOLDER / "model.json")).clone(dtype="float32")
    stored = load_file(FOLDER / "weights.safetensors")
    weights = traverse_util.unflatten_dict(
        {k: x.astype(np.float32) for k, x in stored.items()}, "/"
    )

    def detect(weights: Any, samples: Float[Array, "B N"], lengths: Int[Array, " B"]) -> Array:
        outputs = model.apply(weights, samples, lengths)
        blanks = jax.nn.log_softmax(outputs["ctc"])[..., model.ctc.blank]
        return 1 - jnp.exp(zero_padding(blanks, outputs["lengths"]).sum(1))

    return functools.partial(kept(detect, _detector, model), jax.device_put(weights))
