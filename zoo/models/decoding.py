"""From audio to timed tokens, by whichever head writes a model's text."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.losses import ctc_best_path
from zoo.models.attention_times import token_frames
from zoo.models.speech_model import SpeechModel, Variables
from zoo.runtime import Tensor
from zoo.search import (
    Beam,
    CtcPrefixScorer,
    DecoderScorer,
    Guide,
    Hotwords,
    Hypotheses,
    LengthLimit,
    Scorer,
    TransducerWalker,
    beam_search,
    ctc_beam_search,
    ctc_greedy_search,
    transducer_beam_search,
    transducer_greedy_search,
)
from zoo.search.guides import VARIANT, replace_parts

TOKENS_PER_SECOND, SPARE_TOKENS = 50, 8
"""Where a decoder is stopped. Fast speech in a script of three bytes a letter stays below it."""


class Heard(NamedTuple):
    states: Float[Array, "B T D"]
    frames: Int[Array, " B"]


def hear(
    model: SpeechModel,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
) -> Heard:
    return Heard(*model.apply(variables, samples, lengths, method="hear"))


def decode(
    model: SpeechModel,
    beam: Beam,
    padded: int,
    shared: tuple[Variables, Guide | None],
    heard: Heard,
    lengths: Int[Array, " B"],
    roots: Int[Array, " B"],
) -> Hypotheses:
    """Returns `beam.kept` rows for each input. `padded` and `lengths` count samples."""
    (variables, guide), (states, frames) = shared, heard
    bound: Any = model.bind(variables)
    guide = replace_parts(guide, Hotwords, roots=roots)
    is_greedy = beam.size == 1 and guide is None
    if model.head is not None:
        if is_greedy:
            return bound.head.search(states, frames)
        walker, steps, most = bound.head.walker(states, frames)
        return transducer_beam_search(walker, steps, most, beam, guide)
    if model.transducer is not None:
        inputs = model.transducer, {"params": variables["params"]["transducer"]}, states
        if is_greedy:
            return transducer_greedy_search(*inputs, frames)
        walker = TransducerWalker.create(*inputs)
        return transducer_beam_search(walker, frames, states.shape[1], beam, guide)
    logits = None if model.ctc is None else bound.ctc(states)
    if logits is not None and model.decoder is None:
        if is_greedy:
            return ctc_greedy_search(logits, frames, bound.ctc.blank)
        return ctc_beam_search(logits, frames, beam, guide, bound.ctc.blank)

    assert model.decoder is not None
    end, weight = bound.end_token, 0.0 if logits is None else model.ctc_search_weight
    weights, unmasked = {"params": variables["params"]["decoder"]}, model.padding(frames)
    scorers: list[Scorer] = [
        DecoderScorer.create(model.decoder, weights, states, unmasked, weight=1 - weight),
        LengthLimit(token_limit(model, lengths), end + 1),
    ]
    if logits is not None and weight:
        scorers.append(CtcPrefixScorer.create(logits, frames, weight))
    first, capacity = jnp.full(len(states), end), int(token_limit(model, np.array(padded))) + 1
    found, _ = beam_search(scorers, first, end, capacity, beam, wanted=frames > 0, guide=guide)
    each = jax.tree.map(lambda x: x.repeat(beam.kept or beam.size, 0), (heard, logits))
    return _timed(bound, found, *each)


def _timed(
    bound: Any, found: Hypotheses, heard: Heard, logits: Float[Array, "B T V"] | None
) -> Hypotheses:
    """A decoder's tokens, with their frames by CTC's best path or else by its attention."""
    (states, frames), capacity = heard, found.tokens.shape[1]
    # A path through the frames can time no more tokens than there are frames.
    tokens = found.tokens[:, : states.shape[1]] % VARIANT
    counts = jnp.minimum(found.lengths, tokens.shape[1])
    if logits is not None:
        spans = ctc_best_path(logits, frames, tokens, counts, bound.ctc.blank)
    else:
        history = jnp.pad(tokens[:, :-1], ((0, 0), (1, 0)), constant_values=bound.end_token)
        attention = bound.decoder.read(history, states, bound.padding(frames))[1]
        spans = token_frames(attention, counts, frames)
    place = jnp.arange(capacity)[:, None] + jnp.arange(2)
    evenly = place * frames[:, None, None] // jnp.maximum(found.lengths, 1)[:, None, None]
    spans = jnp.pad(spans, ((0, 0), (0, capacity - spans.shape[1]), (0, 0)))
    crowded = found.lengths + _repeats(found) + 1 >= frames
    return found._replace(frames=jnp.where(crowded[:, None, None], evenly, spans))


def token_limit(model: SpeechModel, samples: Tensor) -> Tensor:
    """The most tokens that a decoder writes for each number of samples."""
    assert model.decoder is not None
    limit = samples // (model.front_end.sample_rate // TOKENS_PER_SECOND) + SPARE_TOKENS
    return limit.clip(max=most - 1) if (most := model.decoder.most_tokens) else limit


def _repeats(found: Hypotheses) -> Int[Array, " B"]:
    """CTC needs a further frame for each."""
    same = jnp.diff(found.tokens) % VARIANT == 0
    return jnp.sum(same & (jnp.arange(1, found.tokens.shape[1]) < found.lengths[:, None]), 1)
