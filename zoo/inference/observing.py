"""Runs a classical model's front end and encoder over many clips."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from zoo.audio.reading import Waveform
from zoo.classical.heads import speaker_mean
from zoo.classical.programs import observe
from zoo.inference.batching import stack_pieces
from zoo.inference.engines import compiled
from zoo.models import SpeechModel, Variables

ROWS = 8
Observed = Float[np.ndarray, "T F"]


def observe_each(
    model: SpeechModel, variables: Variables, mesh: Mesh, clips: Iterable[Waveform]
) -> Iterator[Observed]:
    run, clips, rows = compiled(observe, mesh, model), iter(clips), ROWS * mesh.size
    while batch := list(itertools.islice(clips, rows)):
        length = (
            model.front_end.sample_rate
            << (max(map(len, batch)) // model.front_end.sample_rate).bit_length()
        )
        values, counts = jax.device_get(
            run(variables, *stack_pieces(batch, rows, model.window or length))
        )
        yield from (own[:count] for own, count, _ in zip(values, counts, batch, strict=False))


def speaker_means(pairs: Iterable[tuple[Hashable, Observed]]) -> dict[Any, Float[np.ndarray, " F"]]:
    totals: dict[Any, Any] = defaultdict(float)
    frames: dict[Any, int] = defaultdict(int)
    for speaker, observed in pairs:
        totals[speaker] += observed.sum(0, np.float64)
        frames[speaker] += len(observed)
    return {x: speaker_mean(total, frames[x]).astype(np.float32) for x, total in totals.items()}
