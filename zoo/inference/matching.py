"""Pairs the words of a text with those that a model heard."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from rapidfuzz.distance import Indel, Levenshtein

SOLID = 5
"""This many equal words in a row are no accident."""


def pair_words(
    text: Sequence[str], heard: Sequence[str], pauses: Int[np.ndarray, " H"]
) -> Int[np.ndarray, " W"]:
    """For each word of the text, the place of the word heard for it, or -1. Places ascend.

    `pauses` has the length of the one before each heard word.
    """
    ids: dict[str, int] = {}
    numbered = [[ids.setdefault(word, len(ids)) for word in words] for words in (text, heard)]
    partners, runs = np.full(len(text), -1), []
    for kind, first, end, other, other_end in Levenshtein.opcodes(*numbered).as_list():
        if kind in ("equal", "replace"):
            partners[first:end] = range(other, other_end)
        if kind == "equal":
            runs.append((first, other, end - first))
    if not runs:
        return partners

    # Edit distance scatters words over a long passage that only one side has, at no extra cost.
    least = min(SOLID, max(size for *_, size in runs))
    solid = [(0, 0, 0), *(run for run in runs if run[2] >= least), (len(text), len(heard), 0)]
    for (first, other, before), (end, other_end, after) in itertools.pairwise(solid):
        first, other = first + before, other + before
        ours, theirs = text[first:end], heard[other:other_end]
        few, many = sorted((len(ours), len(theirs)))
        if many <= 2 * few:
            continue
        early = _early_count(ours, theirs) if before and after else few * bool(before)
        late = few - early
        if many - few >= SOLID and before and after:
            # Where the passage opens as what follows it does, the seam goes to the longest pause.
            longer, start = (text, first) if len(ours) == many else (heard, other)
            most = min(before, after, many - few) // 2
            shifts = _equal_shifts(longer, start + early, start + many - late, most)
            lengths = pauses[other + early + shifts] + pauses[other_end - late + shifts]
            early += int(shifts[lengths.argmax()])
            late = few - early
        partners[first + min(early, 0) : end - min(late, 0)] = -1
        partners[first + np.arange(early)] = other + np.arange(early)
        partners[end + np.arange(-late, 0)] = other_end + np.arange(-late, 0)
    return partners


def _equal_shifts(words: Sequence[str], first: int, end: int, most: int) -> Int[np.ndarray, " K"]:
    """How far a passage can slide, such that the words around it stay the same."""
    back = itertools.takewhile(lambda n: words[first - n] == words[end - n], range(1, most + 1))
    on = itertools.takewhile(lambda n: words[first + n] == words[end + n], range(most))
    return np.array([0, *(-n for n in back), *(n + 1 for n in on)])


def _early_count(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """How many words of the shorter side belong at the start of the longer, and not at its end."""
    likeness, few = Indel.normalized_similarity, min(len(ours), len(theirs))
    gains = [
        likeness(ours[n], theirs[n]) - likeness(ours[n - few], theirs[n - few]) for n in range(few)
    ]
    return int(np.argmax(np.cumsum([0, *gains])))
