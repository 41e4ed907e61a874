"""Mixes recorded noise into clips."""

from dataclasses import dataclass, replace

import numpy as np

from zoo.audio.reading import Clip, Waveform, audio_files, duration_of, read_audio
from zoo.components import Probability, component
from zoo.data.manifests import read_manifest
from zoo.errors import ZooError
from zoo.files import as_path


@component
@dataclass(frozen=True)
class Noise:
    source: str
    """A manifest, or a folder of audio."""
    probability: Probability = 0.5
    snr: tuple[float, float] = (5.0, 20.0)
    """The lowest and highest ratio of speech to noise, in decibels."""

    def __post_init__(self) -> None:
        if self.snr[0] > self.snr[1]:
            raise ZooError("Noise.snr is the lowest ratio, and then the highest.")

    def clips(self) -> list[Clip]:
        """Each with its duration."""
        if (path := as_path(self.source)).is_dir():
            found = list(map(Clip, audio_files(path)))
        else:
            found = [utterance.clip for utterance in read_manifest(path)]
        timed = [replace(clip, duration=duration_of(clip)) for clip in found]
        if not (timed := [clip for clip in timed if clip.duration]):
            raise ZooError(f"The noise, {self.source}, has no audio.")
        return timed

    def __call__(
        self, samples: Waveform, clips: list[Clip], sample_rate: int, random: np.random.RandomState
    ) -> Waveform:
        """Adds a stretch of one of the clips, repeated if it is too short, or else white noise."""
        if random.rand() >= self.probability or not len(samples):
            return samples
        if clips:
            clip = clips[random.randint(len(clips))]
            seconds = min(len(samples) / sample_rate, whole := clip.duration or 0)
            start = clip.offset + random.uniform(0, whole - seconds)
            noise = read_audio(replace(clip, offset=start, duration=seconds), sample_rate)
        else:
            noise = random.standard_normal(len(samples)).astype(np.float32)
        if not (power := np.square(noise := np.resize(noise, len(samples))).mean()):
            return samples
        wanted = np.square(samples).mean() / 10 ** (random.uniform(*self.snr) / 10)
        return samples + np.float32(np.sqrt(wanted / power)) * noise
