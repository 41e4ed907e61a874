"""The same clips again, under noise at set levels."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from zoo.audio.reading import Clip, Samples, Waveform, read_audio
from zoo.data.manifests import Utterance
from zoo.data.noise import Noise
from zoo.errors import ZooError
from zoo.files import PathLike

LOWEST, HIGHEST = -30, 100


@dataclass(frozen=True)
class AddedNoise:
    """Each utterance gets the same stretch of noise at every level and in every run."""

    source: str
    clips: list[Clip]
    """With none, the noise is white."""
    levels: tuple[float, ...]

    @classmethod
    def of(cls, source: PathLike | None, snr: float | Sequence[float]) -> "AddedNoise":
        levels = tuple(snr) if isinstance(snr, Sequence) else (snr,)
        if not all(isinstance(x, Real) and LOWEST <= x <= HIGHEST for x in levels):
            raise ZooError(f"--snr takes decibels from {LOWEST} to {HIGHEST}, not {snr}.")
        if source and not levels:
            raise ZooError("--noise needs the levels to add it at, such as --snr 20,10,0.")
        clips = Noise(str(source)).clips() if source else []
        return cls(
            str(source or "white"), clips, tuple(sorted({*map(float, levels)}, reverse=True))
        )

    def over(self, utterance: Utterance, snr: float, rate: int) -> Samples:
        return Samples(
            _Mixture(utterance, Noise(self.source, 1, (snr, snr)), self.clips, rate), rate
        )


@dataclass(frozen=True)
class _Mixture:
    """An array that is made only when the Recognizer comes to read it."""

    utterance: Utterance
    noise: Noise
    clips: list[Clip]
    rate: int

    def __array__(self, *_: Any, **__: Any) -> Waveform:
        random = np.random.RandomState(zlib.crc32(self.utterance.id.encode()))
        mixed = self.noise(
            read_audio(self.utterance.clip, self.rate), self.clips, self.rate, random
        )
        return mixed / np.abs(mixed).max(initial=1)
