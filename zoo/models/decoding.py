"""From audio to timed tokens, by whichever head writes a model's text."""

from typing import Any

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
    CtcPrefixScorer,
    DecoderScorer,
    Hypotheses,
    LengthLimit,
    Scorer,
    beam_search,
    ctc_greedy_search,
    transducer_greedy_search,
)
from zoo.search.label_synchronous import best_per_token

TOKENS_PER_SECOND, SPARE_TOKENS = 50, 8
"""Where a decoder is stopped. Fast speech in a script of three bytes a letter stays below it."""


def decode(
    model: SpeechModel,
    beam_size: int,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
) -> Hypotheses:
    """Only a decoder takes a beam."""
    bound: Any = model.bind(variables)
    states, frames = bound.hear(samples, lengths)
    if model.head is not None:
        return bound.head.search(states, frames)
    if model.transducer is not None:
        weights = {"params": variables["params"]["transducer"]}
        return transducer_greedy_search(model.transducer, weights, states, frames)
    if model.decoder is None:
        return ctc_greedy_search(bound.ctc(states), frames, bound.ctc.blank)

    logits = None if model.ctc is None else bound.ctc(states)
    end, weight = bound.end_token, 0.0 if logits is None else model.ctc_search_weight
    weights, heard = {"params": variables["params"]["decoder"]}, model.padding(frames)
    scorers: list[Scorer] = [
        DecoderScorer.create(model.decoder, weights, states, heard, weight=1 - weight),
        LengthLimit(token_limit(model, lengths), end + 1),
    ]
    if logits is not None and weight:
        scorers.append(CtcPrefixScorer.create(logits, frames, weight))
    capacity = int(token_limit(model, np.array(samples.shape[1]))) + 1
    first = jnp.full(len(states), end)
    found, _ = beam_search(scorers, first, end, capacity, beam_size, wanted=frames > 0)
    best = best_per_token(found.scores, found.lengths, beam_size)
    found = jax.tree.map(lambda x: x[best], found)

    # A path through the frames can time no more tokens than there are frames.
    tokens = found.tokens[:, : states.shape[1]]
    counts = jnp.minimum(found.lengths, tokens.shape[1])
    if logits is not None:
        spans = ctc_best_path(logits, frames, tokens, counts, bound.ctc.blank)
    else:
        history = jnp.pad(tokens[:, :-1], ((0, 0), (1, 0)), constant_values=end)
        spans = token_frames(bound.decoder.read(history, states, heard)[1], counts, frames)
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
    same = found.tokens[:, 1:] == found.tokens[:, :-1]
    return jnp.sum(same & (jnp.arange(1, found.tokens.shape[1]) < found.lengths[:, None]), 1)
