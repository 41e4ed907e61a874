"""Frame-synchronous beam search for the models that choose between a label and moving on.

Each step extends the hypotheses that are furthest behind, while the others wait in the beam.
"""

import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, UInt32

from zoo.padding import where_rows
from zoo.search import beams
from zoo.search.beams import Beam, Marks, Stretch, pick
from zoo.search.guides import VARIANT, Guide, Guides, Standing
from zoo.search.hypotheses import Hypotheses

SHORTLIST = 3
"""How many times the beam's size are merged, before the beam is filled from them."""


class Choices(NamedTuple):
    symbols: Float[Array, "BK V+1"]
    """The log probabilities of the tokens, and last of the blank."""
    durations: Float[Array, "BK D"]
    times: Int[Array, " BK"]
    """The encoder's frame that a label would be written at."""
    state: Any


class Walker(Protocol):
    """A model on its way through the frames. Its state has a row per hypothesis."""

    @property
    def max_symbols(self) -> int:
        """After this many labels at one frame, it moves on without a blank."""

    @property
    def durations(self) -> tuple[int, ...]:
        """The frames that a symbol may move on by. A blank moves by at least 1."""

    @property
    def reads_blanks(self) -> bool:
        """If so, paths with the same labels have different futures, and merge only at the end."""

    def start(self, rows: int) -> Any: ...

    def choices(self, state: Any, frames: Int[Array, " B"], written: Int[Array, " B"]) -> Choices:
        """At each utterance's frame, which has given `written` labels so far."""

    def advance(self, state: Any, tokens: Int[Array, " BK"], is_label: Bool[Array, " BK"]) -> Any:
        """Takes the state of the `Choices`, and the label or blank that was chosen."""


class _Paths(NamedTuple):
    score: Float[Array, "B K"]
    key: UInt32[Array, "B K"]
    frame: Int[Array, "B K"]
    written: Int[Array, "B K"]
    standing: Standing


def frames_moved(is_blank: Array, written: Array, duration: Array, max_symbols: int) -> Array:
    return jnp.maximum(duration, is_blank | (written + 1 >= max_symbols))


def transducer_beam_search(
    walker: Walker, lengths: Int[Array, " B"], frames: int, beam: Beam, guide: Guide | None = None
) -> Hypotheses:
    """Returns `beam.kept` rows for each input. `frames` is at least every length."""
    guide, rows = guide or Guides(), len(lengths) * beam.size
    empty = walk_opening(walker, len(lengths), beam), guide.start(rows, frames * walker.max_symbols)
    found = walk_stretch(*empty, walker, lengths, frames, True, beam, guide).best(beam, guide)
    assert found.frames is not None
    return found._replace(frames=jax.lax.cummax(found.frames, 1))


def walk_opening(walker: Walker, inputs: int, beam: Beam) -> tuple[_Paths, Any]:
    opening = beam.opening(inputs)
    zero = jnp.zeros(opening.shape, jnp.int32)
    paths = _Paths(opening, zero.astype(jnp.uint32), zero, zero, Standing.of(0.0 * zero))
    return paths, walker.start(opening.size)


def walk_stretch(
    walked: tuple[_Paths, Any],
    guided: Any,
    walker: Walker,
    lengths: Int[Array, " B"],
    frames: int,
    is_last: Bool[Array, " B"] | bool,
    beam: Beam,
    guide: Guide,
) -> Stretch:
    """Walks until every path has passed its row's frames. A TDT's may land in the next ones."""
    capacity, ends = frames * walker.max_symbols, jnp.where(is_last, lengths, -1)

    def is_open(paths: _Paths) -> Bool[Array, "B K"]:
        return (paths.frame < lengths[:, None]) & (paths.score > -jnp.inf)

    def advance(loop: tuple) -> tuple:
        step, paths, state, guided, trail = loop
        progress = jnp.where(
            is_open(paths), paths.frame * walker.max_symbols + paths.written, capacity
        )
        least = progress.min(1)
        is_due = is_open(paths) & (progress == least[:, None])
        choices = walker.choices(state, *jnp.divmod(least, walker.max_symbols))
        state = where_rows(is_due.ravel(), choices.state, state)
        paths, parent, marks = _advance(paths, is_due, choices, ends, walker, beam, guide, guided)

        rows = beams.rows_of(parent, beam.size)
        state, guided, moves = beams.take_rows((state, guided, is_due.ravel()), rows)
        tokens, is_new = marks.tokens.ravel(), marks.is_new.ravel()
        state = where_rows(moves, walker.advance(state, tokens % VARIANT, is_new), state)
        guided = jax.lax.cond(
            is_new.any(),
            lambda: where_rows(is_new, guide.advance(guided, tokens), guided),
            lambda: guided,
        )
        trail = jax.tree.map(lambda all, x: all.at[step].set(x), trail, (parent, marks))
        return step + 1, paths, state, guided, trail

    steps = jnp.zeros((capacity, len(lengths), beam.size), int)
    trail = steps, Marks(steps, steps > 0, steps > 0, 0.0 * steps, steps, steps)
    count, paths, state, guided, trail = jax.lax.while_loop(
        lambda x: is_open(x[1]).any(), advance, (jnp.int32(0), *walked, guided, trail)
    )
    scores = _merged(paths._replace(frame=0 * paths.frame), jnp.ones_like(paths.key, bool), beam)
    paths = paths._replace(frame=paths.frame - lengths[:, None])
    return Stretch((paths, state), guided, scores, functools.partial(beams.retrace, *trail, count))


def _advance(
    old: _Paths,
    is_due: Bool[Array, "B K"],
    choices: Choices,
    ends: Int[Array, " B"],
    walker: Walker,
    beam: Beam,
    guide: Guide,
    guided: Any,
) -> tuple[_Paths, Int[Array, "B K"], Marks]:
    """The next beam, and each of its paths' parent and move. One that waits takes move 0."""
    inputs, blank = len(ends), choices.symbols.shape[1] - 1
    scores, tokens = beams.best_tokens(choices.symbols[:, :-1], beam.candidates, guide.variants)

    def after_blank(first: Array, rest: Array) -> Array:
        return jnp.concatenate([first.reshape(-1, 1), rest], 1)

    standing = jax.tree.map(after_blank, old.standing, guide.weigh(guided, tokens))
    scores = after_blank(choices.symbols[:, -1], scores)
    tokens = after_blank(jnp.full(len(tokens), blank), tokens)
    gains = scores[..., None] + choices.durations[:, None]
    waiting = jnp.full(gains.shape[1:], -jnp.inf).at[0, 0].set(0)
    totals = old.score.reshape(-1, 1, 1) + jnp.where(is_due.reshape(-1, 1, 1), gains, waiting)
    every = jax.tree.map(
        lambda x: jnp.broadcast_to(x, gains.shape).reshape(inputs, -1),
        (totals, *jax.tree.map(lambda x: x[..., None], (standing, tokens, scores))),
    )
    places = beams.choose(every[0], every[1], SHORTLIST * beam.size if beam.size > 1 else 1)
    totals, standing, tokens, scores = pick(every, places)

    parent, duration = places // gains[0].size, jnp.array(walker.durations)[places % gains.shape[2]]
    old, is_due, times = pick((old, is_due, choices.times.reshape(inputs, -1)), parent)
    is_new = is_due & (tokens != blank)
    moved = is_due * frames_moved(~is_new, old.written, duration, walker.max_symbols)
    new = _Paths(
        jnp.where(standing.score > -jnp.inf, totals, -jnp.inf),
        jnp.where(is_new, beams.extended(old.key, tokens), old.key),
        old.frame + moved,
        jnp.where(moved > 0, 0, old.written + is_new),
        standing,
    )
    may_merge = (new.frame == ends[:, None]) | (not walker.reads_blanks)
    new = new._replace(score=_merged(new, may_merge, beam))
    marks = Marks(tokens, is_new, is_new, scores, times, times + jnp.maximum(duration, 1))
    return pick((new, parent, marks), beams.choose(new.score, standing, beam.size))


def _merged(paths: _Paths, may_merge: Bool[Array, "B N"], beam: Beam) -> Float[Array, "B N"]:
    """The first of the paths that agree takes the score of them all."""
    is_alive, place = paths.score > -jnp.inf, jnp.arange(paths.score.shape[1])
    agree = (may_merge & is_alive)[:, None] & may_merge[..., None]
    for part in (paths.key, paths.frame, paths.written):
        agree &= part[:, None] == part[..., None]
    scores = jnp.where(agree | (place == place[:, None]), paths.score[:, None], -jnp.inf)
    total = jax.nn.logsumexp(scores, 2) if beam.merge == "sum" else scores.max(2)
    return jnp.where(is_alive & ~(agree & (place < place[:, None])).any(2), total, -jnp.inf)
