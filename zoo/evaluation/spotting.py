"""Accuracy on the words that matter most: domain terms, numbers and names."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import regex

from zoo.evaluation.aligned import Aligned
from zoo.evaluation.hotwords import Phrase, find_phrases
from zoo.text.chinese import NUMERALS
from zoo.text.normalizers import Normalizer
from zoo.text.punctuation import SENTENCE_END
from zoo.text.scripts import split_words

_NUMERAL = regex.compile(
    rf""".*\d.* | [{NUMERALS}两〇] | zero | one | two | three | four | five | six | seven | eight
    | nine | ten | eleven | twelve
    | (?:thir|four|for|fif|six|seven|eigh|nine)(?:teen(?:th)?|ty|tieth)
    | twent(?:y|ieth) | (?:hundred|thousand|[mb]illion)(?:th)? | first | third
    | (?:four|fif|six|seven|eigh|nin|ten|eleven|twelf)th""",
    regex.VERBOSE | regex.IGNORECASE,
)
_CAPITALISED = regex.compile(
    rf"""(?:^|{SENTENCE_END}|[:"“«])\W*+\w+ (*SKIP)(*FAIL)
    | \b(?!(?:I|Mr|Mrs|Ms|Dr|St)\b) \p{{Lu}}[\w'’]+""",
    regex.VERBOSE,
)
_LOWER, _UPPER = regex.compile(r"\p{Ll}"), regex.compile(r"\p{Lu}")
ROUND_NUMBERS = ("hundred", "thousand", "million")
CAPITALISES_NOUNS = ("de", "lb")


@dataclass(frozen=True)
class Accuracy:
    said: int
    right: int
    accuracy: float | None
    """In percent, if any was said."""

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> "Accuracy":
        counts = Counter(outcomes)
        total = counts.total()
        return cls(total, counts[True], 100 * counts[True] / total if total else None)


def term_outcomes(aligned: Sequence[Aligned], terms: Iterable[str]) -> dict[str, list[bool]]:
    """For each term that is said, whether each time it was written whole and in its place."""
    terms, outcomes = list(terms), dict[str, list[bool]]()

    @functools.cache
    def phrases(normalize: Normalizer) -> dict[Phrase, str]:
        return {words: x for x in terms if (words := tuple(split_words(normalize(x))))}

    for one in aligned:
        for place, phrase in find_phrases(one.said, listed := phrases(one.normalize)):
            outcomes.setdefault(listed[phrase], []).append(one.is_right(place, len(phrase)))
    return outcomes


@functools.lru_cache(1 << 16)
def is_numeral(word: str) -> bool:
    return bool(_NUMERAL.fullmatch(word))


def numbers_in(words: Sequence[str]) -> dict[int, Sequence[str]]:
    """Each run of numerals, by its place. A lone 一 is mostly part of another word."""
    runs, place = dict[int, Sequence[str]](), 0
    flags = list(map(is_numeral, words))
    for n in range(1, len(words) - 1):
        joins = words[n] in ("point", "点") or (words[n] == "and" and words[n - 1] in ROUND_NUMBERS)
        flags[n] |= joins and flags[n - 1] and flags[n + 1]
    for is_number, group in itertools.groupby(flags):
        if (run := list(words[place : place + len(list(group))])) != ["一"] and is_number:
            runs[place] = run
        place += len(run)
    return runs


def number_outcomes(aligned: Sequence[Aligned]) -> Iterator[bool]:
    """A number is right only if all of it is, and no numeral is added at either end."""
    for one in aligned:
        written = numbers_in(one.heard)
        for place, run in numbers_in(one.said).items():
            yield written.get(one.partners.get(place, -1)) == run


def find_names(aligned: Sequence[Aligned]) -> set[str]:
    """The references' words that are mostly capitalised within a sentence, or tagged as `names`.

    Where a reference has no letter case, the word that was written in its place tells.
    """
    votes, tagged = Counter[str](), set[str]()
    for one in aligned:
        tagged.update(word for name in one.row.get("names", ()) for word in one.words(name))
        language = one.tags.get("language") or one.row.get("language") or ""
        if str(language).lower()[:2] in CAPITALISES_NOUNS:
            continue
        if (capitalised := _capitalised(one, one.row["reference"])) is not None:
            pairs: Iterable[tuple[str, str]] = zip(one.said, one.said, strict=True)
        elif (capitalised := _capitalised(one, one.row["text"])) is not None:
            like = (x for x in one.spans if len(x.said) in (1, len(x.heard)))
            pairs = (pair for x in like for pair in zip(x.said, x.heard, strict=False))
        else:
            continue
        for word, written in pairs:
            votes[word] += 1 if written in capitalised else -1
    return tagged | {word for word, count in votes.items() if count > 0 and not is_numeral(word)}


def name_outcomes(aligned: Sequence[Aligned], names: set[str]) -> Iterator[bool]:
    return (n in x.partners for x in aligned for n, word in enumerate(x.said) if word in names)


def _capitalised(one: Aligned, text: str) -> set[str] | None:
    """None if the text has only one letter case."""
    if not (_LOWER.search(text) and _UPPER.search(text)):
        return None
    return {word for name in _CAPITALISED.findall(text) for word in one.words(name)[:1]}
