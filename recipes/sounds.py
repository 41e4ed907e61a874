"""Synthetic music, rooms and microphones, to vary a corpus."""

import numpy as np

from zoo.audio.reading import Waveform

RATE = 8000


def music(size: int, random: np.random.Generator) -> Waveform:
    """One to four voices of plucked, struck, blown or bowed notes, at times with drums."""
    beat = random.uniform(0.08, 0.5)
    voices = [_voice(size, beat, random) for _ in range(random.choice([1, 1, 2, 3, 4]))]
    if random.random() < 0.4:
        since = (np.arange(size) / RATE + random.random()) % (beat * random.choice([1, 2]))
        hiss = coloured(random.standard_normal(size), random, tilt=4)
        voices.append(hiss * np.exp(-since * random.uniform(10, 80)))
    return np.sum([x / (x.std() + 1e-9) * random.uniform(0.3, 1) for x in voices], 0)


def _voice(size: int, beat: float, random: np.random.Generator) -> Waveform:
    time = np.arange(size) / RATE
    starts = np.cumsum(beat * random.choice([1, 1, 2, 4], 40)) - 4 * beat
    note = np.maximum(np.searchsorted(starts, time, "right") - 1, 0)
    since = time - starts[note]
    semitones = random.uniform(-12, 36) + np.cumsum(random.integers(-4, 5, len(starts)))[note]
    semitones += random.choice([0, 0.15, 0.4]) * np.sin(2 * np.pi * random.uniform(4, 7) * time)
    semitones -= random.choice([0, 0, 1.5]) * np.exp(-np.abs(since) * 30)  # Slides up to the note.
    hertz = 110 * 2 ** (semitones / 12)
    phase = (2 * np.pi * np.cumsum(hertz) / RATE).astype(np.float32)
    level = -np.expm1(-np.abs(since) * random.uniform(15, 400))
    level *= (
        np.exp(-np.abs(since) * random.choice([0, 1, 4, 12])) * random.uniform(0.3, 1, 40)[note]
    )
    # Higher partials grow with the level, as they do in brass, and fade first, as in strings.
    brightness, slope = level ** random.uniform(0, 0.4), random.uniform(0, 2)
    sound = np.zeros(size)
    for partial in range(1, random.integers(3, 20)):
        level = level * brightness
        audible = partial * hertz < RATE / 2
        sound += np.sin(partial * phase) * audible * level * random.uniform(0.2, 1) / partial**slope
    return sound


def coloured(sound: Waveform, random: np.random.Generator, tilt: float) -> Waveform:
    """Through a smooth, random frequency response."""
    spectrum = np.fft.rfft(sound, 1 << len(sound).bit_length())
    decibels = np.cumsum(random.normal(0, 2.5 * tilt, 9))
    gain = np.interp(np.linspace(0, 8, len(spectrum)), np.arange(9), 10 ** (decibels / 20))
    return np.fft.irfft(spectrum * gain)[: len(sound)]


def reverberant(sound: Waveform, random: np.random.Generator) -> Waveform:
    decay = np.exp(-7 * np.arange(RATE // 2) / RATE / random.uniform(0.15, 0.9))
    response = random.standard_normal(len(decay)) * decay
    response *= random.uniform(0.2, 1.2) / np.linalg.norm(response)
    size = 1 << (len(sound) + len(decay)).bit_length()
    return (
        sound + np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(response, size))[: len(sound)]
    )
