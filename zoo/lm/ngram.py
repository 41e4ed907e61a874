"""N-gram language models: building, reading, and scoring text."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import regex
from jax import Array
from jaxtyping import Float, Int

from zoo.components import Range, component
from zoo.errors import ZooError
from zoo.files import (
    PathLike,
    as_path,
    atomically,
    checksum,
    is_remote,
    read_json,
    remove_folder,
    write_json,
)
from zoo.lm import arpa
from zoo.lm.arpa import Arpa, Units
from zoo.lm.estimation import Smoothing, estimate
from zoo.lm.tables import Ngrams, tabulate
from zoo.lm.unknown_words import spelling_scores, trigrams
from zoo.runtime import cache_folder
from zoo.text import LabelTransform
from zoo.text.scripts import UNSPACED, split_words
from zoo.text.spelling import BOUNDARY, spell

Subwords = Callable[[str], list[str]]
CACHE, CACHED_BYTES = "ngrams-1", 1 << 20
UNITS_AT_ONCE = 1 << 12
_BESIDE_UNSPACED = regex.compile(rf"(?<={UNSPACED}) | (?={UNSPACED})")
_plain = LabelTransform()


@component
@dataclass(frozen=True)
class Ngram:
    """How to build one. Words and characters are counted in lower case, without punctuation."""

    order: Annotated[
        int, Range(f"from 1 to {arpa.MOST_ORDER}", lambda n: 1 <= n <= arpa.MOST_ORDER)
    ] = 4
    units: Units = "words"
    smoothing: Smoothing = "kneser-ney"

    def build(self, sentences: Iterable[str], subwords: Subwords | None = None) -> Arpa:
        cut = _cutter(self.units, subwords)
        return estimate(map(cut, sentences), self.order, self.smoothing, self.units)


@dataclass(frozen=True, eq=False)
class NgramLm:
    vocabulary: list[str]
    """Word n of the tables is in place n - 1."""
    units: Units
    tables: Ngrams
    subwords: Subwords | None = None
    """Cuts text into a recogniser's tokens, for a model of those."""

    @classmethod
    def of(cls, model: Arpa) -> "NgramLm":
        vocabulary, tables = tabulate(model)
        return cls(vocabulary, model.units, tables)

    @classmethod
    def read(cls, path: PathLike) -> "NgramLm":
        """From an ARPA file. A large one's arrays are cached, and mapped from then on."""
        path, cache = as_path(path).expanduser(), cache_folder()
        if (
            cache is None
            or is_remote(path)
            or not path.is_file()
            or path.stat().st_size < CACHED_BYTES
        ):
            return cls._parse(path)
        folder = cache / CACHE / checksum(path)
        try:
            vocabulary, units, order = read_json(folder / "vocabulary.json")
            return cls(vocabulary, units, Ngrams.mapped(folder, order))
        except (OSError, ValueError, EOFError):
            model = cls._parse(path)
        try:
            remove_folder(folder)
            with atomically(folder) as partial:
                write_json(
                    partial / "vocabulary.json", [model.vocabulary, model.units, model.tables.order]
                )
                model.tables.save(partial)
        except OSError:  # A full cache costs only time.
            pass
        return model

    @classmethod
    def _parse(cls, path: Path) -> "NgramLm":
        model = arpa.read_arpa(path)
        try:
            return cls.of(model)
        except ZooError as error:
            raise ZooError(f"{path} is not a back-off model. {error}") from None

    def cutting(self, subwords: Subwords) -> "NgramLm":
        return dataclasses.replace(self, subwords=subwords) if self.units == "subwords" else self

    @functools.cached_property
    def numbers(self) -> dict[str, int]:
        return {unit: number for number, unit in enumerate(self.vocabulary, 1)}

    @functools.cached_property
    def spellings(self) -> dict[tuple[int, ...], int]:
        """The likeliest unit for each spelling, and one without punctuation before all others."""
        own = self.tables.scores[1 : len(self.vocabulary) + 1, 0].tolist()
        ranked = sorted(
            (word[0].isalnum() and word[-1].isalnum(), score, number, word)
            for number, (word, score) in enumerate(zip(self.vocabulary, own, strict=True), 1)
            if not (word[0] in "<[" and word[-1] in ">]")
        )
        spelt = {spell(word): number for *_, number, word in ranked}
        return {x: number for x, number in spelt.items() if x and BOUNDARY not in x}

    @functools.cached_property
    def letter_scores(self) -> Float[np.ndarray, " N"]:
        return spelling_scores(self.spellings)

    @functools.cached_property
    def unknown_lift(self) -> float:
        """Makes an unknown unit as likely as the rarest, in a model that all but forbids one."""
        own = self.tables.scores[1 : len(self.vocabulary) + 1, 0]
        unknown, is_possible = own[self.tables.unknown - 1], own > -200
        return 0.0 if unknown > -200 else float(own[is_possible].min(initial=0) - unknown)

    def encode(self, text: str) -> list[tuple[int, str]]:
        """Each unit with its number. Case and punctuation matter only where the model has them."""
        units = (
            _cutter(self.units, self.subwords)(text)
            if self.units != "words"
            else [word for x in text.split() for word in ([x] if x in self.numbers else _words(x))]
        )
        return [(number, unit) for unit in units if (number := self.number_of(unit))]

    def number_of(self, unit: str) -> int:
        """0 for a space, in a model of characters that has none."""
        if self.units == "characters" and unit == arpa.SPACE:
            return next((self.numbers[x] for x in arpa.SPACES if x in self.numbers), 0)
        if unit in self.numbers or self.units == "subwords":
            return self.numbers.get(unit, int(self.tables.unknown))
        return self.spellings.get(spell(unit), int(self.tables.unknown))

    def unit_scores(self, sentences: Sequence[Sequence[int]]) -> list[Float[np.ndarray, " U+1"]]:
        """The log probability of each unit and of the end. An unknown one is just <unk>."""
        tables = self.tables
        flat = np.array([x for units in sentences for x in (0, *units, int(tables.end))], np.int32)
        padded = np.pad(flat, (0, -len(flat) % UNITS_AT_ONCE)).reshape(-1, UNITS_AT_ONCE)
        history, scores = np.int32(0), [np.zeros(0)]
        for units in padded:
            history, found = _score_stream(self._placed, history, units)
            scores.append(found)
        ends = np.cumsum([len(units) + 2 for units in sentences], dtype=int)
        return [x[1:] for x in np.split(np.concatenate(scores), ends)[:-1]]

    def score(self, texts: Sequence[str]) -> Float[np.ndarray, " B"]:
        """Each text's natural log probability, with unknown words spelt out as a search does."""
        encoded = list(map(self.encode, texts))
        totals = [x.sum() for x in self.unit_scores([[n for n, _ in units] for units in encoded])]
        unknown = [[x for n, x in units if n == self.tables.unknown] for units in encoded]
        return np.add(totals, [sum(map(self._beyond_unknown, units)) for units in unknown])

    def _beyond_unknown(self, unit: str) -> float:
        spelt = self.letter_scores[trigrams(spell(unit))].sum() if self.units == "words" else 0
        return self.unknown_lift + spelt

    def count(self, text: str) -> int:
        """How many units `score` predicts, the end included."""
        return len(self.encode(text)) + 1

    @functools.cached_property
    def _placed(self) -> Ngrams:
        return jax.device_put(self.tables, may_alias=True)


@jax.jit
def _score_stream(tables: Ngrams, history: Int[Array, ""], units: Int[Array, " U"]) -> Any:
    """The unit 0 begins a sentence."""

    def step(history: Array, unit: Array) -> tuple[Array, Array]:
        score, history = tables.step(history, unit)
        return jnp.where(unit == 0, tables.begin, history), score

    return jax.lax.scan(step, history, units)


def name_of(piece: bytes) -> str:
    """A token as a unit of a model of subwords."""
    text = piece.decode(errors="backslashreplace").replace(" ", arpa.SPACE)
    return "".join(ascii(x)[1:-1] if x.isspace() else x for x in text) or arpa.UNKNOWN


def _words(text: str) -> list[str]:
    text = _plain(text)
    return text.split() if text.isascii() else split_words(text)


def _cutter(units: Units, subwords: Subwords | None) -> Subwords:
    if units == "words":
        return _words
    if units == "characters":
        return lambda text: list(_BESIDE_UNSPACED.sub("", _plain(text)).replace(" ", arpa.SPACE))
    if subwords is None:
        raise ZooError("A model of subwords needs the recogniser whose tokens they are: --model.")
    return subwords
