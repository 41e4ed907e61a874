"""A streaming model's encoder, one chunk at a time.

The front end and the subsampling keep no state. They read a chunk with their context on either
side, and the frames that stand for that context are dropped.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.models.chunking import ENDLESS, Streaming
from zoo.models.decoding import Heard
from zoo.models.speech_model import SpeechModel, Variables
from zoo.nn import LstmDecoder, MonotonicChunkwiseAttention
from zoo.nn.masks import Chunks
from zoo.nn.past import PAST
from zoo.runtime import round_up


class Reach(NamedTuple):
    """In samples."""

    chunk: int
    before: int
    after: int

    @classmethod
    def of(cls, model: SpeechModel) -> "Reach":
        assert model.streaming is not None
        (first, last), (before, after) = model.frame_reach, model.front_end.context
        step = model.frame_samples // model.encoder.stride
        after += last + 1 + (model.lookahead_frames - 1) * step
        # With a sample past its end, a chunk knows whether it is the last.
        chunk = model.streaming.chunk * model.frame_samples
        return cls(chunk, round_up(before - first, step), max(after, 1))


def first_pass(model: SpeechModel, for_rescoring: bool = False) -> SpeechModel | None:
    """The model with just the head that can follow a stream, if it has one."""
    if not model.streams:
        return None
    plain = model.clone(head=None, transducer=None, decoder=None, ctc=None)
    attention = model.decoder.attention if isinstance(model.decoder, LstmDecoder) else None
    if model.head is not None and model.head.block_frames:
        return plain.clone(head=model.head)
    if model.transducer is not None:
        return plain.clone(transducer=model.transducer)
    if isinstance(attention, MonotonicChunkwiseAttention) and not for_rescoring:
        return plain.clone(decoder=model.decoder)
    return None if model.ctc is None else plain.clone(ctc=model.ctc)


def in_chunks(model: SpeechModel, frames: int) -> SpeechModel:
    """The model held to chunks of this size, offline too."""
    streaming = model.streaming or Streaming(history=ENDLESS)
    held = dataclasses.replace(streaming, chunk=frames, other_chunks=(), offline_share=0.0)
    return model.clone(streaming=held)


def hear_chunk(
    model: SpeechModel,
    variables: Variables,
    past: Any,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
    chunks: Int[Array, " B"],
) -> tuple[Heard, Any]:
    """Each row has heard `chunks` chunks. Its samples are the next, with its reach on either side.

    They start no earlier than the stream does, so that layers pad its start as they do offline.
    A row of length 0 idles. The past of None is that of new streams.
    """
    assert model.streaming is not None
    size, history = model.streaming.chunk, model.streaming.history
    frames, reach = size * model.encoder.stride, Reach.of(model)
    heard = chunks * frames
    skipped = jnp.minimum(heard, reach.before * frames // reach.chunk)

    def step(bound: Any) -> tuple[Array, Array]:
        features, counts = bound.features(samples, lengths)
        x, counts = bound.subsampling(
            features.astype(model.compute_dtype), counts, model.encoder.width
        )
        x = jax.vmap(jax.lax.dynamic_slice_in_dim, (0, 0, None))(
            bound.look_ahead(x, counts), skipped, frames
        )
        counts = jnp.clip(counts - skipped, 0, frames)
        return bound.contextualize(x, counts, Chunks(size, history, heard))

    given = variables if past is None else variables | {PAST: past}
    outputs: Any = model.apply(given, method=step, mutable=[PAST])
    return Heard(*outputs[0]), outputs[1].get(PAST, {})
