"""A streaming model's search, one chunk of the encoder's states at a time."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.losses import cross_entropy
from zoo.models.decoding import Heard, token_limit
from zoo.models.speech_model import SpeechModel, Variables
from zoo.padding import valid_frames
from zoo.runtime import Tensor
from zoo.search import Beam, DecoderScorer, Guide, Guides, Hotwords, TransducerWalker
from zoo.search.beams import Progress
from zoo.search.frame_synchronous import ctc_opening, ctc_stretch
from zoo.search.guides import replace_parts
from zoo.search.monotonic import monotonic_opening, monotonic_stretch
from zoo.search.transducer_beam import walk_opening, walk_stretch


class Cues(NamedTuple):
    """What the host says of each row."""

    is_first: Bool[Tensor, " B"]
    """An utterance starts with this chunk."""
    is_last: Bool[Tensor, " B"]
    samples: Int[Tensor, " B"]
    """Of the utterance, up to the end of this chunk."""
    roots: Int[Tensor, " B"]


def follow(
    model: SpeechModel,
    beam: Beam,
    longest: int,
    shared: tuple[Variables, Guide | None],
    state: Any,
    heard: Heard,
    cues: Cues,
) -> tuple[Progress, Any]:
    """For a model with one head, and utterances of up to `longest` frames.

    The state of None is that of new streams. Rows with no frames idle, unless they are the last.
    """
    (variables, guide), (states, frames) = shared, heard
    if model.decoder is not None:
        return _follow_attention(model, beam, longest, shared, state, heard, cues)
    guide = replace_parts(guide or Guides(), Hotwords, roots=cues.roots)
    bound: Any = model.bind(variables)
    walker: Any = None
    if model.head is not None:
        walker, frames, most = bound.head.walker(states, frames)
    elif model.transducer is not None:
        weights, most = {"params": variables["params"]["transducer"]}, states.shape[1]
        walker = TransducerWalker.create(model.transducer, weights, states)

    def restarted() -> Any:
        rows = len(frames)
        own = (
            walk_opening(walker, rows, beam) if walker else ctc_opening(rows, beam, bound.ctc.blank)
        )
        new = own, guide.start(rows * beam.size, longest)
        return new if state is None else _where_streams(cues.is_first, new, state)

    old: tuple[Any, Any] = (
        restarted()
        if state is None
        else jax.lax.cond(cues.is_first.any(), restarted, lambda: state)
    )
    if walker:
        stretch = walk_stretch(*old, walker, frames, most, cues.is_last, beam, guide)
    else:
        stretch = ctc_stretch(*old, bound.ctc(states), frames, beam, guide, bound.ctc.blank)
    is_due = (frames > 0) | cues.is_last
    return stretch.progress(guide), _where_streams(is_due, (stretch.state, stretch.guided), old)


def _follow_attention(
    model: SpeechModel,
    beam: Beam,
    longest: int,
    shared: tuple[Variables, Guide | None],
    state: Any,
    heard: Heard,
    cues: Cues,
) -> tuple[Progress, Any]:
    """The state holds the utterance's frames. Each stream's beam moves at its own pace."""
    decoder, end, (variables, guide) = model.decoder, model.end_token, shared
    assert decoder is not None and end is not None
    weights = {"params": variables["params"]["decoder"]}
    capacity = int(token_limit(model, np.array(longest * model.frame_samples))) + 1

    def one_stream(state: Any, heard: Heard, cues: Cues) -> tuple[Progress, Any]:
        own = replace_parts(guide, Hotwords, roots=cues.roots[None])
        empty = jnp.zeros((longest, heard.states.shape[-1]), heard.states.dtype)
        memory, count, loop = state or (empty, 0, None)
        count = jnp.where(cues.is_first, 0, count)
        memory = memory.at[count + jnp.arange(len(heard.states))].set(heard.states, mode="drop")
        count += heard.frames
        writer = DecoderScorer.create(decoder, weights, memory[None], count[None])
        new = monotonic_opening(writer, end, capacity, beam, own)
        if loop is not None:  # A decoder may look at the frames before its first token.
            is_new = cues.is_first | (loop.position == 0)
            new = jax.tree.map(lambda x, y: jnp.where(is_new, x, y), new, loop)
        limit = jnp.where((heard.frames > 0) | cues.is_last, token_limit(model, cues.samples), 0)
        loop, progress = monotonic_stretch(new, writer, limit, cues.is_last, end, beam, own)
        return progress, (memory, count, loop)

    progress, state = jax.vmap(one_stream)(state, heard, cues)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), progress), state


def _where_streams(chosen: Bool[Array, " B"], first: Any, second: Any) -> Any:
    """For arrays with one row for each stream, or one for each of its hypotheses."""

    def choose(x: Array, y: Array) -> Array:
        rows = chosen.repeat(len(x) // len(chosen))
        return jnp.where(jnp.expand_dims(rows, range(1, x.ndim)), x, y).astype(y.dtype)

    return jax.tree.map(choose, first, second)


def rescore(
    model: SpeechModel,
    variables: Variables,
    states: Float[Array, "T D"],
    frames: Int[Array, ""],
    tokens: Int[Array, "K U"],
    counts: Int[Array, " K"],
) -> Float[Array, " K"]:
    """The attention decoder's log probability of each text, given a whole utterance."""
    bound: Any = model.bind(variables)
    tokens = jnp.where(valid_frames(counts, tokens.shape[1]), tokens, bound.end_token)
    tokens = jnp.pad(tokens, ((0, 0), (1, 1)), constant_values=bound.end_token)
    states = jnp.broadcast_to(states, (len(tokens), *states.shape))
    logits = bound.decoder(tokens[:, :-1], states, jnp.full(len(tokens), frames))
    return -cross_entropy(logits, tokens[:, 1:], counts + 1)
