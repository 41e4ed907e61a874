"""Synthetic music, machines, rooms and microphones, to vary a corpus."""

import numpy as np

from zoo.audio.reading import Waveform

RATE = 8000


def music(size: int, random: np.random.Generator) -> Waveform:
    """One to five voices of plucked, struck, blown or bowed notes, at times with drums."""
    beat = random.uniform(0.08, 0.5)
    voices = [_voice(size, beat, random) for _ in range(random.choice([1, 2, 3, 4, 5]))]
    if random.random() < 0.5:
        since = (np.arange(size) / RATE + random.random()) % (beat * random.choice([1, 2]))
        hiss = coloured(random.standard_normal(size), random, tilt=4)
        voices.append(hiss * np.exp(-since * random.uniform(10, 80)))
    return np.sum([x / (x.std() + 1e-9) * random.uniform(0.3, 1) for x in voices], 0)


def _voice(size: int, beat: float, random: np.random.Generator) -> Waveform:
    time = np.arange(size) / RATE
    starts = np.cumsum(beat * random.choice([1, 1, 2, 4], 40)) - 4 * beat
    note = np.maximum(np.searchsorted(starts, time, "right") - 1, 0)
    since = time - starts[note]
    semitones = random.uniform(-16, 36) + np.cumsum(random.integers(-4, 5, len(starts)))[note]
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
    for partial in range(1, random.choice([2, 3, 5, 8, 12, 20])):
        level = level * brightness
        audible = partial * hertz < RATE / 2
        sound += np.sin(partial * phase) * audible * level * random.uniform(0.2, 1) / partial**slope
    return sound


def machine(size: int, random: np.random.Generator) -> Waveform:
    """A motor or a siren. Its pitch wanders as a voice's does, but its resonances stay put."""

    def wander(rate: float) -> Waveform:
        points = np.cumsum(random.standard_normal(3 + int(rate * size / RATE)))
        return np.interp(
            np.linspace(0, len(points) - 1, size), np.arange(len(points)), points - points.mean()
        )

    speed = wander(random.uniform(0.5, 8))
    hertz = 50 * 2 ** (random.uniform(0, 3.3) + speed * random.uniform(0.02, 0.3))
    cycles = np.cumsum(hertz * (1 + random.uniform(0, 0.3) * random.standard_normal(size))) / RATE
    pulses = np.diff(np.exp(-(cycles % 1) * random.uniform(1, 10)), prepend=0)
    sound = pulses / (pulses.std() + 1e-9) + random.standard_normal(size) * 10 ** random.uniform(
        -2, 0
    )
    bins = np.fft.rfftfreq(length := 1 << size.bit_length(), 1 / RATE)
    peaks = zip(random.uniform(200, 3500, 4), random.uniform(60, 500, 4), strict=True)
    gain = sum(random.random() / (1 + ((bins - centre) / width) ** 2) for centre, width in peaks)
    level = np.exp(random.uniform(0, 0.5) * speed + random.uniform(0, 0.4) * wander(6))
    return np.fft.irfft(np.fft.rfft(sound, length) * gain)[:size] * level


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
