"""Puts several short pieces into one of Whisper's windows, and parts their text again."""

import dataclasses

import numpy as np

from zoo.inference.batching import Piece
from zoo.inference.engines import Recognized
from zoo.inference.speech_detection import is_invented
from zoo.inference.words import measure, written
from zoo.storage.bundle import ModelSpec
from zoo.text import Tokenizer
from zoo.text.scripts import find_words

GAP_SECONDS = 0.5


def packed(pieces: list[Piece], spec: ModelSpec) -> list[Piece]:
    """First fit, of pieces that come longest first. Only those with equal options share."""
    rate = spec.model.front_end.sample_rate
    gap, room = round(GAP_SECONDS * rate), round(spec.max_seconds * rate)
    windows: list[list[tuple[int, Piece]]] = []
    for piece in pieces:
        for window in windows:
            start, last = window[-1]
            start += len(last.samples) + gap
            if start + len(piece.samples) <= room and last.options == piece.options:
                window.append((start, piece))
                break
        else:
            windows.append([(0, piece)])
    return [_joined(window) if window[1:] else window[0][1] for window in windows]


def _joined(parts: list[tuple[int, Piece]]) -> Piece:
    """All at one loudness, since Whisper's features are floored at a level below their peak."""
    samples = np.zeros(parts[-1][0] + len(parts[-1][1].samples), np.float32)
    for start, piece in parts:
        samples[start : start + len(piece.samples)] = piece.samples * (
            0.5 / abs(piece.samples).max()
        )
    first = parts[0][1]
    options = dataclasses.replace(first.options, speech_detection=False)
    return Piece(first.job, first.start, samples, options, tuple(parts))


def unpacked(
    window: Piece, result: Recognized, spec: ModelSpec, tokenizer: Tokenizer
) -> list[Recognized]:
    """Each word goes to the part that it overlaps most, in order."""
    frame, rate = spec.model.frame_samples, spec.model.front_end.sample_rate
    edges = np.array([(start, start + len(x.samples)) for start, x in window.parts]) // frame
    text, writers = written(result.tokens, tokenizer)
    words = find_words(text)
    spans = measure([x.span("spoken") for x in words], writers, result.frames, result.scores)[0]
    spans = spans - spec.lag * rate / frame
    overlaps = np.minimum(spans[:, 1:], edges[:, 1]) - np.maximum(spans[:, :1], edges[:, 0])
    owners = np.maximum.accumulate(overlaps.argmax(1))
    firsts = np.array([*(writers[x.start()].start for x in words), len(result.tokens)])
    cuts = firsts[np.searchsorted(owners, np.arange(len(edges) + 1))]
    results = []
    for (_, piece), (first, last), start, end in zip(
        window.parts, edges, cuts, cuts[1:], strict=False
    ):
        frames = np.clip(result.frames[start:end], first, last) - first
        own = result._replace(
            tokens=result.tokens[start:end], frames=frames, scores=result.scores[start:end]
        )
        is_noise = piece.options.speech_detection and is_invented(own, piece.samples, rate)
        own = own._replace(language_probabilities={}, no_speech_probability=None)  # The window's.
        results.append(own.silenced() if is_noise else own)
    return results
