"""Pairs the words of a text with those that a model heard."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from rapidfuzz.distance import Indel, Levenshtein

SOLID = 5
"""This many equal words in a row are no accident."""


def pair_words(text: Sequence[str], heard: Sequence[str]) -> Int[np.ndarray, " W"]:
    """For each word of the text, the place of the word heard for it, or -1. Places ascend."""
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
        if many > 2 * few:
            early = _early_count(ours, theirs) if before and after else few * bool(before)
            partners[first:end] = -1
            partners[first : first + early] = range(other, other + early)
            partners[end - few + early : end] = range(other_end - few + early, other_end)
    return partners


def _early_count(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """How many words of the shorter side belong at the start of the longer, and not at its end."""
    likeness, few = Indel.normalized_similarity, min(len(ours), len(theirs))
    gains = [
        likeness(ours[n], theirs[n]) - likeness(ours[n - few], theirs[n - few]) for n in range(few)
    ]
    return int(np.argmax(np.cumsum([0, *gains])))
