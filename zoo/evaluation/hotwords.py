"""What hotwords gain, and what they cost."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from zoo.text import get_normalizer
from zoo.text.scripts import split_words

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class HotwordScore:
    """A reference's word is listed if it is part of a hotword that the reference has."""

    listed_words: int
    listed_wer: float
    other_wer: float
    """In percent. They are the B-WER and U-WER of Le et al. (2021)."""
    false_triggers: int
    """How often a hotword was written beyond the times that it was said."""
    false_trigger_rate: float
    """For every 100 utterances."""

    def __str__(self) -> str:
        return (
            f"WER {self.listed_wer:.2f}% on {self.listed_words} listed words, and "
            f"{self.other_wer:.2f}% on the others. False triggers: {self.false_triggers}, or "
            f"{self.false_trigger_rate:.1f} in 100 utterances."
        )


def score_hotwords(
    references: Sequence[str],
    hypotheses: Sequence[str],
    hotwords: Iterable[Iterable[str]],
    normalizer: str = "basic",
) -> HotwordScore:
    """Takes a list of phrases for each utterance."""
    normalize, words, errors, triggers = (
        get_normalizer(normalizer),
        Counter[bool](),
        Counter[bool](),
        0,
    )

    @functools.cache
    def cut(text: str) -> Phrase:
        return tuple(split_words(normalize(text)))

    for reference, hypothesis, phrases in zip(references, hypotheses, hotwords, strict=True):
        said, written, wanted = cut(reference), cut(hypothesis), {*map(cut, phrases)} - {()}
        spoken = _occurrences(said, wanted)
        triggers += (_occurrences(written, wanted) - spoken).total()
        listed = {*itertools.chain.from_iterable(spoken)}
        words.update(word in listed for word in said)
        for edit in Levenshtein.editops(said, written):
            word = written[edit.dest_pos] if edit.tag == "insert" else said[edit.src_pos]
            errors[word in listed] += 1
    listed_wer, other_wer = (100 * errors[x] / max(words[x], 1) for x in (True, False))
    rate = 100 * triggers / max(len(references), 1)
    return HotwordScore(words[True], listed_wer, other_wer, triggers, rate)


def _occurrences(words: Phrase, phrases: set[Phrase]) -> Counter[Phrase]:
    spans = (
        words[n : n + size] for size in {*map(len, phrases)} for n in range(len(words) - size + 1)
    )
    return Counter(span for span in spans if span in phrases)
