"""The fixed matrices of the front ends."""

import functools
from contextlib import suppress

import numpy as np
from jaxtyping import Float

from zoo.files import atomically
from zoo.runtime import cache_folder


@functools.cache
def mel_filters(sample_rate: int, fft_size: int, mels: int) -> Float[np.ndarray, "F M"]:
    """librosa's Slaney filter bank, kept on disk because librosa takes seconds to import."""
    folder = cache_folder()
    path = folder and folder / "filters" / f"mel-{sample_rate}-{fft_size}-{mels}.npy"
    if path:
        with suppress(OSError, ValueError, EOFError):  # It is missing, or damaged.
            return np.load(path)
    import librosa

    filters = librosa.filters.mel(sr=sample_rate, n_fft=fft_size, n_mels=mels).T
    if path:
        with suppress(OSError), atomically(path) as partial:
            np.save(partial, filters)
    return filters


def hann_window(size: int, fft_size: int, periodic: bool) -> Float[np.ndarray, " W"]:
    """A Hann window, centred in `fft_size` samples."""
    before = (fft_size - size) // 2
    window = np.hanning(size + periodic)[:size]
    return np.pad(window, (before, fft_size - size - before)).astype(np.float32)


def cosine_basis(inputs: int, outputs: int) -> Float[np.ndarray, "M C"]:
    """The first `outputs` vectors of the orthonormal type-II DCT."""
    basis = np.cos(np.pi / inputs * np.outer(np.arange(inputs) + 0.5, np.arange(outputs)))
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)
