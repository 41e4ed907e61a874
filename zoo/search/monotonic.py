"""The search of a MoChA decoder, for one stream whose frames are still arriving.

It takes the steps of the offline search, each as soon as every open hypothesis has found its stop.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.padding import valid_frames
from zoo.search.beams import Beam, Marks, Progress
from zoo.search.guides import Guide, Guides
from zoo.search.label_synchronous import Labelling, add_label, first_labels
from zoo.search.scorers import DecoderScorer, LengthLimit


class _Stopping(NamedTuple):
    decoder: Any
    stops: Int[Array, "K U"]
    position: Int[Array, " K"]


@struct.dataclass
class _StopScorer:
    """The decoder, which also notes the frame that it stopped at for each token."""

    writer: DecoderScorer

    def start(self, rows: int, capacity: int) -> _Stopping:
        stops = jnp.zeros((rows, capacity), int)
        return _Stopping(self.writer.start(rows, capacity), stops, stops[:, 0])

    def step(self, state: _Stopping, tokens: Int[Array, " K"]) -> tuple[Float[Array, "K V"], Any]:
        scores, decoder = self.writer.step(state.decoder, tokens)
        stops = state.stops.at[:, state.position[0]].set(decoder.alignment.argmax(-1))
        return scores, _Stopping(decoder, stops, state.position + 1)


def monotonic_opening(
    writer: DecoderScorer, end: int, capacity: int, beam: Beam, guide: Guide | None
) -> Labelling:
    scorers = _StopScorer(writer), LengthLimit(jnp.zeros(1, int), end + 1)
    return first_labels(scorers, jnp.full(1, end), jnp.ones(1, bool), end, capacity, beam, guide)


def monotonic_stretch(
    loop: Labelling,
    writer: DecoderScorer,
    limit: Int[Array, ""],
    is_last: Bool[Array, ""],
    end: int,
    beam: Beam,
    guide: Guide | None,
) -> tuple[Labelling, Progress]:
    """`limit` is the most tokens for the audio so far. With `is_last`, no step waits."""
    scorers = _StopScorer(writer), LengthLimit(limit[None], end + 1)
    capacity = loop.found.tokens.shape[1]

    def may_go_on(loop: Labelling) -> Bool[Array, ""]:
        has_stop = writer.step(loop.states[0].decoder, loop.latest)[1].alignment.any(-1)
        is_ready = (has_stop | loop.ended).all() & (loop.position < limit)
        return (is_ready | is_last) & (loop.position < capacity) & ~loop.ended.all()

    loop = loop._replace(states=(loop.states[0], jnp.full(beam.size, limit - loop.position)))
    loop = jax.lax.while_loop(may_go_on, lambda x: add_label(x, scorers, end, beam, guide), loop)
    found, stops = loop.found, loop.states[0].stops
    written = valid_frames(found.lengths, capacity)
    marks = Marks(found.tokens, written, written, found.token_scores, stops, stops + 1)
    verdict = (guide or Guides()).finish(loop.guided)
    return loop, Progress(jnp.full(beam.size, -1), marks, found.scores, verdict)
