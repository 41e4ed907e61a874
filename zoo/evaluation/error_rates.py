"""Corpus word and character error rates.

In a script without spaces each character is a word, so that the word error rate of Chinese with
English is their mixed error rate.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from zoo.errors import ZooError, some
from zoo.evaluation.significance import Difference, Interval, difference, interval, spanned
from zoo.text.normalizers import default_normalizer, get_normalizer
from zoo.text.scripts import count_unspaced, is_unspaced, join_texts, split_words

Texts = Mapping[str, str] | Sequence[str]
UNITS = {"wer": "words", "cer": "characters", "mer": "characters and words", "per": "phones"}
MOST_CHARACTERS = 1_000_000
MOST_WEIGHED_CELLS = 25_000_000
"""Past this, ties are left to the bit-parallel search, which is far faster."""
UNSPACED_SHARES = {"cer": 0.95, "mer": 0.5}
"""The least share of the words that are characters of unspaced scripts, for each metric."""


@dataclass(frozen=True)
class Score:
    """Rates are in percent, of errors summed over the corpus."""

    wer: float
    cer: float
    mer: float
    """The mixed error rate, which is `wer` by the name that it has for Chinese with English."""
    words: int
    substitutions: int
    deletions: int
    insertions: int
    characters: int
    character_substitutions: int
    character_deletions: int
    character_insertions: int
    utterances: int
    normalizer: str
    metric: str
    """Which rate suits the references: "wer", "cer" or "mer".

    With "per" the texts are phones, so the words that it counts are phones too.
    """
    interval: Interval | None
    """Of that rate, at 95%. Under ten utterances, or no errors, give none."""

    @property
    def error(self) -> float:
        return self.cer if self.metric == "cer" else self.wer

    def __str__(self) -> str:
        total = self.characters if self.metric == "cer" else self.words
        edits = self.substitutions, self.deletions, self.insertions
        if self.metric == "cer":
            edits = (
                self.character_substitutions,
                self.character_deletions,
                self.character_insertions,
            )
        parts = [
            f"{self.metric.upper()} {self.error:.2f}% of {total} {UNITS[self.metric]}"
            f"{spanned(self.interval)}",
            "{} substitutions, {} deletions, {} insertions".format(*edits),
            f"CER {self.cer:.2f}% of {self.characters} characters"
            * (self.metric in ("wer", "mer")),
            f"utterances {self.utterances}",
            f"normalizer {self.normalizer}",
        ]
        return "; ".join(filter(None, parts))


class Counts(NamedTuple):
    length: int
    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0


class Tally:
    """Each utterance's counts of words and of characters."""

    def __init__(self, references: Texts, hypotheses: Texts, normalizer: str | None = None) -> None:
        pairs = _pair(references, hypotheses)
        self.normalizer = normalizer or default_normalizer([said for said, _ in pairs])
        counts, unspaced = list[int](), 0
        for reference, hypothesis in pairs:
            normalize = get_normalizer(self.normalizer, reference)
            said = normalize(reference)
            counts += _counts(said, said if hypothesis == reference else normalize(hypothesis))
            unspaced += count_unspaced(said)
        self._words, self._characters = np.reshape(counts, (-1, 2, 4)).swapaxes(0, 1)
        share = unspaced / max(self._words[:, 0].sum(), 1)
        self.metric = next((x for x, least in UNSPACED_SHARES.items() if share >= least), "wer")
        chosen = self._characters if self.metric == "cer" else self._words
        self.lengths, self.errors = chosen[:, 0], chosen[:, 1:].sum(1)
        """In the metric's units."""

    @functools.cached_property
    def score(self) -> Score:
        words, characters = (Counts(*x.sum(0).tolist()) for x in (self._words, self._characters))
        wer, cer = (100 * sum(x[1:]) / max(x.length, 1) for x in (words, characters))
        about = len(self.errors), self.normalizer, self.metric, interval(self.errors, self.lengths)
        return Score(wer, cer, wer, *words, *characters, *about)


def score(references: Texts, hypotheses: Texts, normalizer: str | None = None) -> Score:
    """Scores texts paired by id, or by position. Every text must have its partner.

    The default normaliser is "chinese" for Chinese references, and "basic" for others.
    """
    return Tally(references, hypotheses, normalizer).score


def paired_test(
    references: Texts, first: Texts, second: Texts, normalizer: str | None = None
) -> Difference:
    """Whether two systems' error rates on the same utterances differ by more than chance."""
    one, other = (Tally(references, x, normalizer) for x in (first, second))
    return difference(one.errors, other.errors, one.lengths)


def _counts(reference: str, hypothesis: str) -> tuple[int, ...]:
    """Of words, then of characters."""
    said = split_words(reference)
    heard = said if hypothesis is reference else split_words(hypothesis)
    join: Callable[[list[str]], str] = " ".join
    if not (reference.isascii() and hypothesis.isascii()):
        join = "".join if is_unspaced([reference or hypothesis]) else join_texts
    if said == heard:
        return len(said), 0, 0, 0, len(join(said)), 0, 0, 0
    return *_word_edits(said, heard), *_edits(join(said), join(heard))


def _word_edits(said: list[str], heard: list[str]) -> Counts:
    """Of the shortest edit scripts, counts the one with the most correct words, as sclite does."""
    if len(said) * len(heard) > MOST_WEIGHED_CELLS:
        return _edits(said, heard)
    unit = len(said) + 1  # A substitution costs a trifle more, so the remainder counts them.
    cost = Levenshtein.distance(said, heard, weights=(unit, unit, unit + 1))
    errors, substitutions = divmod(cost, unit)
    deletions = (errors - substitutions + len(said) - len(heard)) // 2
    return Counts(len(said), substitutions, deletions, errors - substitutions - deletions)


def _edits(said: Sequence[str], heard: Sequence[str]) -> Counts:
    kinds = [edit[0] for edit in Levenshtein.editops(said, heard, score_hint=1).as_list()]
    return Counts(len(said), kinds.count("replace"), kinds.count("delete"), kinds.count("insert"))


def _pair(references: Texts, hypotheses: Texts) -> list[tuple[str, str]]:
    said, heard = _by_id(references), _by_id(hypotheses)
    if not said:
        raise ZooError("There are no references to score against.")
    faults = [
        f"{len(names)} of the {side} have no {other}: {some(names)}."
        for side, other, names in (
            ("references", "hypothesis", [name for name in said if name not in heard]),
            ("hypotheses", "reference", [name for name in heard if name not in said]),
        )
        if names
    ]
    if faults:
        raise ZooError(" ".join(faults))
    for name, text in (*said.items(), *heard.items()):
        if not isinstance(text, str):
            raise ZooError(f"Scoring takes strings, but {name} is a {type(text).__name__}.")
        if len(text) > MOST_CHARACTERS:
            raise ZooError(f"The text of {name} has over {MOST_CHARACTERS:,} characters. Split it.")
    return [(text, heard[name]) for name, text in said.items()]


def _by_id(texts: Texts) -> dict[str, str]:
    if isinstance(texts, Mapping):
        return {str(name): text for name, text in texts.items()}
    listed = [texts] if isinstance(texts, str) else texts
    return {f"number {place}": text for place, text in enumerate(listed, 1)}
