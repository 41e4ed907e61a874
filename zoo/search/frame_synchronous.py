"""CTC's searches, which move every hypothesis on by one frame at each step."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, UInt32

from zoo.padding import each_row, valid_frames, where_rows
from zoo.search import beams
from zoo.search.beams import MERGES, Beam, Marks, Stretch, pick
from zoo.search.guides import VARIANT, Guide, Guides, Standing
from zoo.search.hypotheses import Hypotheses

BLANK, HELD, NEW = range(3)


def ctc_greedy_search(
    logits: Float[Array, "B T V"], lengths: Int[Array, " B"], blank: int = -1
) -> Hypotheses:
    """The best symbol of each frame, with repeats merged and then blanks removed."""
    best, valid = logits.argmax(-1), valid_frames(lengths, logits.shape[1])
    is_label, scores = valid & (best != blank % logits.shape[2]), jax.nn.log_softmax(logits).max(-1)
    marks = _marks(best, is_label & (best != _previous(best)), is_label, scores)
    return marks.hypotheses(jnp.sum(scores, 1, where=valid))


class _Prefixes(NamedTuple):
    blanked: Float[Array, "B K"]
    labelled: Float[Array, "B K"]
    """The scores of the paths that end in a blank, and in the last label."""
    last: Int[Array, "B K"]
    key: UInt32[Array, "B K"]
    stem: UInt32[Array, "B K"]
    """The key without the last label."""
    standing: Standing


@functools.partial(jax.jit, static_argnames=("beam", "blank"))
def ctc_beam_search(
    logits: Float[Array, "B T V"],
    lengths: Int[Array, " B"],
    beam: Beam,
    guide: Guide | None = None,
    blank: int = -1,
    margin: float = jnp.inf,
) -> Hypotheses:
    """Prefix beam search (Hannun et al., 2014). Returns `beam.kept` rows for each input.

    Symbols that are more than `margin` below their frame's best are dropped. A run of frames with
    one symbol left then takes a single step, or none if that is the blank.
    """
    guide, (inputs, frames, symbols) = guide or Guides(), logits.shape
    empty = ctc_opening(inputs, beam, blank % symbols), guide.start(inputs * beam.size, frames)
    return ctc_stretch(*empty, logits, lengths, beam, guide, blank, margin).best(beam, guide)


def ctc_opening(inputs: int, beam: Beam, blank: int) -> _Prefixes:
    opening = beam.opening(inputs)
    keys, nothing = jnp.zeros(opening.shape, jnp.uint32), Standing.of(jnp.zeros_like(opening))
    last = jnp.full(opening.shape, blank, jnp.int32)
    return _Prefixes(opening, opening - jnp.inf, last, keys, keys + 1, nothing)


def ctc_stretch(
    prefixes: _Prefixes,
    state: Any,
    logits: Float[Array, "B T V"],
    lengths: Int[Array, " B"],
    beam: Beam,
    guide: Guide,
    blank: int,
    margin: float = jnp.inf,
) -> Stretch:
    """Only a row that fills its frames, and was searched with no margin, can go on afterwards."""
    inputs, frames, symbols = logits.shape
    scores, blank = jax.nn.log_softmax(logits), blank % symbols
    is_blank, valid = jnp.arange(symbols) == blank, valid_frames(lengths, frames)
    best, top = scores.argmax(-1), scores.max(-1)
    is_near = scores >= top[..., None] - margin
    sure = jnp.where(is_near.sum(-1) == 1, best, -1)
    may_write = valid & (sure != blank)
    taken = may_write & ((sure < 0) | (sure != _previous(sure)))
    counts, step_of = taken.sum(1), taken.cumsum(1) - 1
    frame_of = jax.vmap(lambda x: jnp.nonzero(x, size=frames)[0])(taken)

    def advance(step: Array, loop: tuple) -> tuple:
        prefixes, state, parents, notes = loop
        heard, before = (each_row(x, frame_of[:, step]) for x in (scores, _previous(sure)))
        either = MERGES[beam.merge](prefixes.blanked, prefixes.labelled)
        after_blank = prefixes._replace(blanked=either, labelled=either - jnp.inf)
        prefixes = where_rows(before == blank, after_blank, prefixes)
        heard = jnp.where(heard >= heard.max(1, keepdims=True) - margin, heard, -jnp.inf)
        is_over = step >= counts
        heard = jnp.where(is_over[:, None], jnp.where(is_blank, 0, -jnp.inf), heard)
        prefixes, parent, kind = _advance(prefixes, heard, is_blank, beam, guide, state)
        state = beams.take_rows(state, beams.rows_of(parent, beam.size))
        state = where_rows(kind.ravel() == NEW, guide.advance(state, prefixes.last.ravel()), state)
        note = 4 * prefixes.last + kind
        return prefixes, state, parents.at[step].set(parent), notes.at[step].set(note)

    def trace(places: Int[Array, "B N"]) -> tuple[Array, Marks]:
        owners = jnp.arange(inputs).repeat(places.shape[1])
        origins, own_notes = beams.retrace(parents, notes, counts.max(), places)
        own_notes = pick(own_notes, step_of[owners])
        tokens, kinds = own_notes >> 2, (own_notes & 3) * may_write[owners]
        own = scores[owners[:, None], jnp.arange(frames), tokens % VARIANT]
        return origins, _marks(tokens, (kinds == NEW) & taken[owners], kinds != BLANK, own)

    trail = jnp.zeros((frames, inputs, beam.size), jnp.int32)
    loop = prefixes, state, trail, trail
    prefixes, state, parents, notes = jax.lax.fori_loop(0, counts.max(), advance, loop)
    totals = MERGES[beam.merge](prefixes.blanked, prefixes.labelled)
    return Stretch(prefixes, state, totals + jnp.sum(top, 1, where=valid & ~taken)[:, None], trace)


def _advance(
    old: _Prefixes,
    heard: Float[Array, "B V"],
    is_blank: Bool[Array, " V"],
    beam: Beam,
    guide: Guide,
    state: Any,
) -> tuple[_Prefixes, Int[Array, "B K"], Int[Array, "B K"]]:
    """The next beam, and for each of its prefixes the old one and the move that it mostly owes."""
    plus, (inputs, size) = MERGES[beam.merge], old.last.shape
    labels = jnp.where(is_blank, -jnp.inf, heard)
    scores, tokens = beams.best_tokens(labels, beam.candidates, guide.variants)
    either, last, count = plus(old.blanked, old.labelled), old.last % VARIANT, tokens.shape[1]
    again = pick(labels, last)
    blanked, held = (
        either + jnp.where(is_blank, heard, -jnp.inf).max(1)[:, None],
        old.labelled + again,
    )

    # A label follows itself only across a blank. A longer prefix may be in the beam already.
    is_alive = either > -jnp.inf
    is_stem = (old.stem[..., None] == old.key[:, None]) & is_alive[..., None] & is_alive[:, None]
    stem = is_stem.argmax(2)
    ready = jnp.where(pick(last, stem) == last, pick(old.blanked, stem), pick(either, stem))
    joining = jnp.where(is_stem.any(2), ready + again, -jnp.inf)
    is_last = old.last[..., None] == tokens[:, None]
    is_known = (is_stem[..., None] & is_last[:, :, None]).any(1)
    repeats = last[..., None] == tokens[:, None] % VARIANT
    grown = jnp.where(repeats, old.blanked[..., None], either[..., None]) + scores[:, None]
    grown = jnp.where(is_known, -jnp.inf, grown)

    def joined(staying: Array, growing: Array) -> Float[Array, "B N"]:
        return jnp.concatenate([staying, growing.reshape(inputs, -1)], 1)

    labelled = plus(held, joining)
    standing = jax.tree.map(joined, old.standing, guide.weigh(state, tokens.repeat(size, 0)))
    totals = joined(plus(blanked, labelled), grown)
    places = beams.choose(totals, standing, size)
    grows, (totals, standing) = places >= size, pick((totals, standing), places)
    source = jnp.where(grows, (places - size) // count, places)
    token = pick(tokens, (places - size) % count)
    kinds = jnp.where(joining > jnp.maximum(blanked, held), NEW, jnp.where(held > blanked, HELD, 0))
    staying = old._replace(blanked=blanked, labelled=labelled, standing=None)  # type: ignore[arg-type]
    kept, kind, stem = pick((staying, kinds, stem), source)
    is_allowed = standing.score > -jnp.inf
    new = _Prefixes(
        jnp.where(grows | ~is_allowed, -jnp.inf, kept.blanked),
        jnp.where(is_allowed, jnp.where(grows, totals, kept.labelled), -jnp.inf),
        jnp.where(grows, token, kept.last),
        jnp.where(grows, beams.extended(kept.key, token), kept.key),
        jnp.where(grows, kept.key, kept.stem),
        standing,
    )
    return new, jnp.where(~grows & (kind == NEW), stem, source), jnp.where(grows, NEW, kind)


def _previous(symbols: Int[Array, "B T"]) -> Int[Array, "B T"]:
    return jnp.pad(symbols[:, :-1], ((0, 0), (1, 0)), constant_values=-1)


def _marks(tokens: Array, is_new: Array, is_label: Array, scores: Array) -> Marks:
    time = jnp.broadcast_to(jnp.arange(tokens.shape[1]), tokens.shape)
    return Marks(tokens, is_new, is_label, scores, time, time + 1)
