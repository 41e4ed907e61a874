"""What Whisper's engine runs on the devices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from zoo.models import SpeechModel, Variables, WhisperRules, WhisperTokens
from zoo.models.attention_times import token_frames
from zoo.models.decoding import hear
from zoo.models.timestamps import TimedScorer
from zoo.nn import KeysValues, TransformerDecoder
from zoo.nn.attention import mean_attention
from zoo.padding import each_row
from zoo.runtime import Tensor, on_cpu
from zoo.search import (
    Beam,
    DecoderScorer,
    Guide,
    Hotwords,
    Hypotheses,
    Sampling,
    Scorer,
    beam_search,
)
from zoo.search.guides import replace_parts


class Prompt(NamedTuple):
    tokens: Int[Tensor, " P"]
    length: Int[Tensor, ""]


class Search(NamedTuple):
    """What all rows of a search share."""

    weights: Any
    prompt: Prompt | None
    temperature: Float[Tensor, ""]
    seed: Int[Tensor, ""]
    guide: Guide | None


class Heard(NamedTuple):
    memories: list[KeysValues]
    languages: Float[Array, "B L"]
    no_speech: Float[Array, " B"]


def listen(
    model: SpeechModel,
    tokens: WhisperTokens,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
) -> Heard:
    """The encoder, and what the decoder expects after its start token."""
    decoder = model.decoder
    assert decoder is not None
    weights = {"params": variables["params"]["decoder"]}

    def remember(samples: Array, lengths: Array) -> list[KeysValues]:
        states, _ = hear(model, variables, samples, lengths)
        return DecoderScorer.create(decoder, weights, states, None).context.memories

    by_row = on_cpu() and len(samples) > 1
    memories = _row_by_row(remember, samples, lengths) if by_row else remember(samples, lengths)
    scorer = DecoderScorer.create(decoder, weights, memories, None)
    scores, _ = scorer.step(scorer.start(len(samples), 1), jnp.full(len(samples), tokens.start))
    languages = scores[:, np.array([token for _, token in tokens.languages], int)]
    chances = jax.nn.softmax(languages) if tokens.languages else languages
    return Heard(scorer.context.memories, chances, jnp.exp(scores[:, tokens.no_speech]))


def search(
    decoder: TransformerDecoder,
    tokens: WhisperTokens,
    beam: Beam,
    shared: Search,
    memories: list[KeysValues],
    prefixes: Int[Array, "B P"],
    wanted: Bool[Array, " B"],
    roots: Int[Array, " B"],
) -> tuple[Hypotheses, Float[Array, "B U A E"]]:
    """Each row's best texts without their prefix, and the alignment heads' queries for them."""
    weights, prompt, temperature, seed, guide = shared
    (rows, skipped), capacity = prefixes.shape, decoder.max_positions - 1
    prompts, before = None, 0
    if prompt is not None:
        capacity, before = capacity - len(prompt.tokens), prompt.length
        prompts = jnp.tile(prompt.tokens, (rows, 1)), jnp.full(rows, before)
    writer = DecoderScorer.create(decoder, {"params": weights}, memories, None, prompts)
    scorers: tuple[Scorer, ...] = (
        TimedScorer(writer, tokens) if tokens.from_scratch else writer,
        WhisperRules(tokens, decoder.vocabulary, prefixes),
    )
    key = jax.random.fold_in(jax.random.key(seed), jnp.int32(100 * temperature))
    sampling = Sampling(temperature, key)
    first = jnp.where(wanted, tokens.start, tokens.end)
    guide = replace_parts(guide, Hotwords, roots=roots)
    found, (state, _) = beam_search(
        scorers, first, tokens.end, capacity, beam, sampling, guide=guide
    )
    state = state.decoder if tokens.from_scratch else state

    scores, counts = found.token_scores[:, skipped:], jnp.maximum(found.lengths - skipped, 0)
    totals = jnp.where(jnp.isfinite(found.scores), scores.sum(1), -jnp.inf)
    text = Hypotheses(found.tokens[:, skipped:], counts, totals, scores, verdict=found.verdict)
    queries = jax.lax.dynamic_slice_in_dim(state.queries, before + skipped, capacity - skipped, 1)
    return text, queries


def align(
    decoder: TransformerDecoder,
    size: int,
    shared: tuple[()],
    queries: Float[Array, "BK U A E"],
    memories: list[KeysValues],
    chosen: Int[Array, " B"],
    counts: Int[Array, " B"],
    frames: Int[Array, " B"],
) -> Int[Array, "B size 2"]:
    """Of the `chosen` text in each row's beam."""
    keys = decoder.alignment_keys(memories)
    queries = each_row(queries.reshape(len(chosen), -1, *queries.shape[1:]), chosen)
    frames = jnp.clip(frames, counts + 2, keys.shape[2])
    return token_frames(mean_attention(queries[:, :size], keys, frames), counts, frames)


def _row_by_row(
    function: Callable[[Array, Array], Any], samples: Float[Array, "B N"], lengths: Int[Array, " B"]
) -> Any:
    """One window fills a CPU, and its activations stay in the cache. Empty rows cost nothing."""

    @jax.jit
    def one(row: Array, length: Array) -> Any:
        return jax.tree.map(lambda x: x[0], function(row[None], length[None]))

    def nothing(row: Array, length: Array) -> Any:
        return jax.tree.map(jnp.zeros_like, one.eval_shape(row, length))

    return jax.lax.map(lambda row: jax.lax.cond(row[1] > 0, one, nothing, *row), (samples, lengths))
