"""Estimates interpolated n-gram models (Chen and Goodman, 1998)."""

import array
import itertools
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from zoo.errors import ZooError
from zoo.lm.arpa import BEGIN, END, UNKNOWN, Arpa, Section, Units

log = logging.getLogger(__name__)
Smoothing = Literal["kneser-ney", "witten-bell"]
MOST_UNITS = 200_000_000
"""In a corpus. Counting takes about 150 bytes of memory for each, at order 4."""
_SPECIAL = UNKNOWN, BEGIN, END
_BEGIN, _END = 1, 2


class _Counted(NamedTuple):
    """The distinct n-grams of one order."""

    grams: Int[np.ndarray, "E N"]
    counts: Int[np.ndarray, " E"]
    contexts: Int[np.ndarray, " E"]
    suffixes: Int[np.ndarray, " E"]
    """The places, in the order below, of each without its last word and without its first."""


def estimate(
    sentences: Iterable[Sequence[str]], order: int, smoothing: Smoothing, units: Units
) -> Arpa:
    """An order with too few counts for Kneser-Ney's discounts takes Witten-Bell's weights."""
    vocabulary, stream = _numbered(sentences)
    counted, sections, fallen = _count(stream, len(vocabulary), order), list[Section](), []
    lower = np.array([1 / (len(vocabulary) - 1)])  # Every word but <s> may come next.
    for own, higher in itertools.pairwise([*counted, None]):
        assert own is not None
        counts = own.counts.copy()
        if smoothing == "kneser-ney" and higher is not None:
            contexts = np.bincount(higher.suffixes, minlength=len(counts))
            counts = np.where(own.grams[:, 0] == _BEGIN, counts, contexts)
        counts[own.grams[:, -1] == _BEGIN] = 0
        discounts = _discounts(counts) if smoothing == "kneser-ney" else None
        if discounts is None:  # Each distinct word is one more count for the order below.
            kept, given = counts, counts > 0
            fallen += [len(sections) + 1] * (smoothing == "kneser-ney")
        else:
            kept, given = counts - discounts[counts.clip(max=3)], discounts[counts.clip(max=3)]
        totals, spare = (np.bincount(own.contexts, x, len(lower)) for x in (kept + given, given))
        backoffs = np.divide(spare, totals, out=np.ones(len(lower)), where=totals > 0)
        lower = kept / totals[own.contexts] + backoffs[own.contexts] * lower[own.suffixes]
        if sections:
            sections[-1] = sections[-1]._replace(backoffs=np.log10(backoffs))
        sections.append(Section(own.grams, np.log10(lower), np.zeros(len(lower))))
    sections[0].probabilities[_BEGIN] = -99
    if fallen:
        message = "Orders with too few rare n-grams for Kneser-Ney, which take Witten-Bell: %s."
        log.info(message, ", ".join(map(str, fallen)))
    return Arpa(vocabulary, sections, units)


def _numbered(sentences: Iterable[Sequence[str]]) -> tuple[list[str], Int[np.ndarray, " N"]]:
    numbers: dict[str, int] = defaultdict(itertools.count(len(_SPECIAL)).__next__)
    numbers.update(zip(_SPECIAL, itertools.count()))
    stream = array.array("i")
    for sentence in sentences:
        if words := [numbers[word] for word in sentence if word not in (BEGIN, END)]:
            stream.extend([_BEGIN, *words, _END])
        if len(stream) > MOST_UNITS:
            raise ZooError(
                f"A corpus has at most {MOST_UNITS:,} units. KenLM builds larger models."
            )
    if not stream:
        raise ZooError("There are no words to learn from.")
    return list(numbers), np.frombuffer(stream, np.int32)


def _count(stream: Int[np.ndarray, " N"], words: int, order: int) -> list[_Counted]:
    every, root = np.arange(words, dtype=np.int32), np.zeros(words, np.int32)
    counted = [_Counted(every[:, None], np.bincount(stream, minlength=words), root, root)]
    ending = stream  # The n-gram that ends at each place, or -1.
    for _ in range(1, order):
        places = 1 + np.flatnonzero((ending[:-1] >= 0) & (stream[1:] != _BEGIN))
        if not len(places):
            break
        keys = ending[places - 1].astype(np.int64) * words + stream[places]
        keys, numbers, counts = np.unique(keys, return_inverse=True, return_counts=True)
        contexts, last = (x.astype(np.int32) for x in np.divmod(keys, words))
        suffixes = np.empty_like(contexts)
        suffixes[numbers] = ending[places]
        grams = np.column_stack([counted[-1].grams[contexts], last])
        counted.append(_Counted(grams, counts, contexts, suffixes))
        ending = np.full_like(stream, -1)
        ending[places] = numbers
    return counted


def _discounts(counts: Int[np.ndarray, " E"]) -> Float[np.ndarray, " 4"] | None:
    """For counts of 0, 1, 2, and 3 or more, if the counts of counts allow them."""
    having, count = np.bincount(counts.clip(max=5), minlength=6)[1:5], np.arange(1, 4)
    if not having.all():
        return None
    base = having[0] / (having[0] + 2 * having[1])
    discounts = count - (count + 1) * base * having[1:] / having[:-1]
    return np.append(0, discounts) if np.all(discounts > 0) else None
