"""Language models as guides: shallow fusion."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Float, Int

from zoo.errors import ZooError
from zoo.lm import arpa
from zoo.lm.ngram import NgramLm, name_of
from zoo.lm.tables import Ngrams
from zoo.lm.unknown_words import with_letter
from zoo.runtime import Tensor
from zoo.search import Guide, Pieces, Spelled, Standing, Verdict
from zoo.search.edges import NONE, ROOT, Edges, Trie
from zoo.search.guides import replace_parts
from zoo.search.spelled import Event, look_up
from zoo.text.spelling import AFTER_APOSTROPHE


class Tally(NamedTuple):
    history: Int[Array, "*B"]
    total: Float[Array, "*B"]
    length: Int[Array, "*B"]


@struct.dataclass
class Weighted:
    """An n-gram model with its share of the score."""

    tables: Ngrams
    unknown_lift: Float[Tensor, ""]
    weight: Float[Tensor, ""]
    bonus: Float[Tensor, ""]

    def start(self, rows: int) -> Tally:
        return Tally(jnp.full(rows, self.tables.begin), jnp.zeros(rows), jnp.zeros(rows, int))

    def add(self, tally: Tally, units: Int[Array, "*B"]) -> Tally:
        """The unit 0 adds nothing."""
        score, history = self.tables.step(tally.history, units)
        score += self.unknown_lift * (units == self.tables.unknown)
        return _where(units > 0, Tally(history, tally.total + score, tally.length + 1), tally)

    def standing(self, tally: Tally) -> Standing:
        return Standing.of(self.weight * tally.total + self.bonus * tally.length)

    def finish(self, tally: Tally) -> Verdict:
        total = self.add(tally, jnp.full_like(tally.history, self.tables.end)).total
        score = self.standing(tally._replace(total=total)).score
        return Verdict(score, {"lm": total, "length": tally.length})


class _Word(NamedTuple):
    before: Tally
    node: Int[Array, "*B"]
    trigram: Int[Array, "*B"]
    spelling: Float[Array, "*B"]
    """The score of its letters so far, should the word be unknown."""
    closed: Tally
    """If the word ends here. Keeping this spares the n-gram lookups of a search's candidates."""


@struct.dataclass
class WordReader:
    """Until a word ends, it counts as the likeliest 1-gram that it could become."""

    lm: Weighted
    edges: Edges
    words: Int[Tensor, " N"]
    best: Float[Tensor, " N"]
    letters: Float[Tensor, " L"]

    def start(self, rows: int) -> _Word:
        empty = self.lm.start(rows)
        return _Word(empty, jnp.full(rows, ROOT, jnp.int32), empty.length, empty.total, empty)

    def read(self, state: _Word, event: Event) -> _Word:
        before, writes = _where(event.closes, state.closed, state.before), event.symbol > 0
        node, trigram = jnp.where(event.closes, ROOT, state.node), state.trigram * ~event.closes
        node = jnp.where(writes, self.edges.follow(node, event.symbol), node)
        trigram = jnp.where(writes, with_letter(trigram, event.symbol), trigram)
        spelling = state.spelling * ~event.closes + writes * look_up(self.letters, trigram)
        closed = self.lm.add(before, word := look_up(self.words, node))
        whole = spelling + look_up(self.letters, with_letter(trigram, 0))
        total = closed.total + whole * (word == self.lm.tables.unknown)
        return _Word(before, node, trigram, spelling, closed._replace(total=total))

    def standing(self, state: _Word) -> Standing:
        ahead = look_up(self.best, state.node) + state.spelling * (state.node == NONE)
        history, total, length = state.before
        return self.lm.standing(Tally(history, total + ahead, length + (state.node != ROOT)))

    def finish(self, state: _Word, closing: Event) -> Verdict:
        return self.lm.finish(state.closed)


@struct.dataclass
class CharacterReader:
    lm: Weighted
    edges: Edges
    units: Int[Tensor, " N"]
    joints: Int[Tensor, " 2"]
    """The units of the space and of the apostrophe."""

    def start(self, rows: int) -> Tally:
        return self.lm.start(rows)

    def read(self, tally: Tally, event: Event) -> Tally:
        elided, letter = jnp.divmod(event.symbol, AFTER_APOSTROPHE)
        tally = self.lm.add(tally, event.spaced * self.joints[0] + elided * self.joints[1])
        units = look_up(self.units, self.edges.follow(jnp.full_like(letter, ROOT), letter))
        return self.lm.add(tally, units * (letter > 0))

    def standing(self, tally: Tally) -> Standing:
        return self.lm.standing(tally)

    def finish(self, tally: Tally, closing: Event) -> Verdict:
        return self.lm.finish(tally)


@struct.dataclass
class SubwordGuide(Guide):
    lm: Weighted
    units: Int[Tensor, " V"]

    def start(self, rows: int, capacity: int) -> Tally:
        return self.lm.start(rows)

    def weigh(self, tally: Tally, tokens: Int[Array, "B C"]) -> Standing:
        each = jax.tree.map(lambda x: jnp.broadcast_to(x[:, None], tokens.shape), tally)
        return self.lm.standing(self.advance(each, tokens))

    def advance(self, tally: Tally, tokens: Int[Array, "*B"]) -> Tally:
        return self.lm.add(tally, look_up(self.units, tokens))

    def finish(self, tally: Tally) -> Verdict:
        return self.lm.finish(tally)


def ngram_guide(model: NgramLm, pieces: Sequence[bytes], weight: float, bonus: float = 0) -> Guide:
    """For a recogniser whose tokens write `pieces`. `bonus` is for each unit of the model."""
    lm = Weighted(model.tables, *map(np.float32, (model.unknown_lift, weight, bonus)))
    if model.units == "subwords":
        units = np.array([model.number_of(name_of(piece)) for piece in pieces], np.int32)
        if len({*units.tolist()} - {int(lm.tables.unknown)}) < 0.9 * (len(model.vocabulary) - 3):
            raise ZooError(
                "The LM is over another model's subwords. Build it with --model naming this one, "
                "or over words or characters, which suit every model."
            )
        return SubwordGuide(lm, units)
    trie, numbers = Trie.of(model.spellings), list(model.spellings.values())
    units = np.full(trie.size, lm.tables.unknown, np.int32)
    units[trie.ends], units[ROOT] = numbers, 0
    if model.units == "characters":
        joints = np.array([model.number_of(x) for x in (arpa.SPACE, "'")], np.int32)
        return Spelled(Pieces.of(pieces), CharacterReader(lm, trie.edges(), units, joints))
    alone = model.tables.scores[:, 0]
    best = np.array(trie.best_below(alone[numbers].tolist(), -np.inf), np.float32)
    best[NONE], best[ROOT] = alone[lm.tables.unknown] + model.unknown_lift, 0
    return Spelled(
        Pieces.of(pieces), WordReader(lm, trie.edges(), units, best, model.letter_scores)
    )


def reweighted(guide: Guide, weight: float, bonus: float) -> Guide:
    """An `ngram_guide` with other weights, which needs no new tables and no compiling."""
    new = {"weight": np.float32(weight), "bonus": np.float32(bonus)}
    return replace_parts(guide, Weighted, **new)


@struct.dataclass
class NeuralScorer:
    """A forward `LanguageModel`'s log probabilities."""

    model: Any = struct.field(pytree_node=False)
    variables: Any

    def start(self, rows: int, capacity: int) -> Any:
        return self.model.apply(self.variables, rows, capacity, method="start")

    def step(self, state: Any, tokens: Int[Array, " B"]) -> tuple[Float[Array, "B V"], Any]:
        logits, _, state = self.model.apply(self.variables, state, tokens, method="step")
        return jax.nn.log_softmax(logits), state


def _where(chosen: Array, first: Tally, second: Tally) -> Tally:
    return jax.tree.map(lambda x, y: jnp.where(chosen, x, y), first, second)
