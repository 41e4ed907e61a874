"""One pass of a model over a recording, kept so that any stretch of it can then be aligned."""

import itertools
from collections.abc import Callable, Sequence
from typing import IO

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from zoo.audio.reading import Source
from zoo.inference.batching import pad_batch, pieces_of
from zoo.inference.engines import Engine, compiled
from zoo.inference.spelling import units_of
from zoo.inference.words import measure, written
from zoo.models.decoding import hear
from zoo.models.forcing import forced_path, free_path
from zoo.storage.bundle import Bundle

CONTEXT = 16
"""How many of the tokens heard before a stretch a transducer's predictor reads."""
OTHER_SPEECH = -4.0
"""The log probability, between two words, of a frame of speech that the text lacks."""
_forced_path = jax.jit(forced_path, static_argnums=0)


class Hearing:
    """The words that a model heard. Frames count from the start of the recording.

    The encoder's states go to a file, so that memory does not grow with them.
    """

    def __init__(self, bundle: Bundle, file: IO[bytes]) -> None:
        self._bundle, self._file, self._width = bundle, file, 0
        self.samples = 0
        self.edges = [0]
        """The first frame of each piece, and the frame after the last."""
        self.words: list[str] = []
        self.frames: Int[np.ndarray, "W 2"] = np.zeros((0, 2), int)
        self.confidences: Float[np.ndarray, " W"] = np.zeros(0)
        self._tokens: list[tuple[Int[np.ndarray, " U"], Int[np.ndarray, " U"]]] = []

    def listen(
        self, source: Source, engine: Engine, mesh: Mesh, on_progress: Callable[[float], object]
    ) -> None:
        spec, tokenizer, variables = self._bundle[:3]
        rate, pieces = spec.model.front_end.sample_rate, pieces_of(source, spec)
        rows = mesh.size * engine.usual_rows(round(spec.max_seconds * rate))
        frames, confidences = [], []
        while group := list(itertools.islice(pieces, rows)):
            batch = pad_batch(group, engine.padded_length(max(map(len, group))), rows, mesh.size)
            encoded = compiled(hear, mesh, spec.model)(variables, *batch)
            found = compiled(free_path, mesh, spec.model)(variables, *encoded)
            (states, lengths), found = jax.device_get((encoded, found))
            self._width = states.shape[-1]
            for row, piece in enumerate(group):
                self._file.write(states[row, : lengths[row]].astype(np.float16).tobytes())
                tokens = found.tokens[row, : found.lengths[row]].copy()
                spans = found.frames[row, : len(tokens)] + self.edges[-1]
                text, writers = written(tokens.tolist(), tokenizer)
                units = units_of(text)
                places = [unit.span("spoken") for unit in units]
                measured = measure(places, writers, spans, found.token_scores[row, : len(tokens)])
                frames.append(measured[0])
                confidences.append(measured[1])
                self.words += [unit[0] for unit in units]
                self._tokens.append((tokens, spans[:, 0]))
                self.edges.append(self.edges[-1] + int(lengths[row]))
                self.samples += len(piece)
            on_progress(self.samples / rate)
        self.frames, self.confidences = np.concatenate(frames), np.concatenate(confidences)

    def force(
        self, tokens: list[int], words: Sequence[range], space: list[int], first: int, end: int
    ) -> tuple[Int[np.ndarray, "W 2"], Float[np.ndarray, " W"]]:
        """The frames and confidence of each word, on the best path from frame `first` to `end`."""
        self._file.seek(first * self._width * 2)
        states = np.zeros((_bucket(end - first, 128), self._width), np.float16)
        stored = np.frombuffer(self._file.read((end - first) * self._width * 2), np.float16)
        states[: end - first] = stored.reshape(-1, self._width)

        heard, starts = self._tokens[np.searchsorted(self.edges, first, "right") - 1]
        context = heard[starts < first][-CONTEXT:].tolist()
        if context and context[-1:] != space:
            context += space
        labels = np.zeros(_bucket(len(context) + len(tokens), 64), np.int32)
        labels[: len(context) + len(tokens)] = context + tokens
        floors = np.full(len(labels) + 1, OTHER_SPEECH, np.float32)
        for word in words:
            floors[word.start + 1 : word.stop] = -np.inf
        window = states, end - first, labels, len(context), len(context) + len(tokens), floors
        path = _forced_path(self._bundle.spec.model, self._bundle.variables, *window)
        frames, scores = jax.device_get(path)
        return measure([(n, n + 1) for n in range(len(words))], words, frames + first, scores)


def _bucket(size: int, smallest: int) -> int:
    """Few sizes, so that few programs are compiled."""
    return smallest if size <= smallest else _bucket(size, 4 * smallest)
