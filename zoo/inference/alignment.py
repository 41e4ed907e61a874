"""A recognised clip's tokens, each with its weight on every frame."""

from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from zoo.inference.engines import Recognized, compiled
from zoo.models.alignments import soft_alignment
from zoo.runtime import round_up
from zoo.storage.bundle import Bundle


class Alignment(NamedTuple):
    tokens: list[str]
    weights: Float[np.ndarray, "U T"]
    """The probability that a token is written at a frame, or a decoder's attention to it."""
    frame_seconds: float


def alignment_of(
    bundle: Bundle,
    mesh: Mesh,
    samples: Float[np.ndarray, "B N"],
    lengths: Int[np.ndarray, " B"],
    result: Recognized,
) -> Alignment:
    """Of a batch's first row. A `Head` of its own kind shows the frames that its search gave."""
    (spec, tokenizer, variables, *_), count = bundle, len(result.tokens)
    model, frame = spec.model, np.arange(-(-lengths[0] // spec.model.frame_samples))
    weights = (frame >= result.frames[:, :1]) & (frame < result.frames[:, 1:])
    if model.head is None and count:
        opening = [model.end_token or 0]
        if spec.whisper is not None:
            opening = [spec.whisper.start, *spec.whisper.prefix(str(result.language), "transcribe")]
        most = (model.decoder and model.decoder.most_tokens) or np.inf
        size = int(min(round_up(count, 16), most + 1 - len(opening)))
        row = opening, np.pad(result.tokens, (0, size - count)), count
        batch = (np.stack([x] * len(samples)) for x in row)
        found = compiled(soft_alignment, mesh, model)(variables, samples, lengths, *batch)
        weights = np.asarray(found)[0, :count, : len(frame)]
    names = [""] * count
    for text, writers in tokenizer.spell(result.tokens):
        names[writers[-1]] = text
    return Alignment(names, weights.astype(np.float32), model.frame_seconds)
