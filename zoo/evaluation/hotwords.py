"""What hotwords gain, and what they cost."""

import functools
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from zoo.text.normalizers import Normalizer, get_normalizer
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
    recall: float | None
    """The percentage of the hotwords that were said which were written, if any were said."""

    def __str__(self) -> str:
        return ("" if self.recall is None else f"Hotword recall {self.recall:.1f}%. ") + (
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
    words, errors, phrases_were = Counter[bool](), Counter[bool](), Counter[str]()

    @functools.cache
    def cut(normalize: Normalizer, text: str) -> Phrase:
        return tuple(split_words(normalize(text)))

    for reference, hypothesis, phrases in zip(references, hypotheses, hotwords, strict=True):
        normalize = get_normalizer(normalizer, reference)
        said, written, *listed_phrases = (
            cut(normalize, x) for x in (reference, hypothesis, *phrases)
        )
        spoken, found = (_occurrences(x, {*listed_phrases} - {()}) for x in (said, written))
        phrases_were.update(
            said=spoken.total(), recalled=(found & spoken).total(), false=(found - spoken).total()
        )
        listed = {*itertools.chain.from_iterable(spoken)}
        words.update(word in listed for word in said)
        for edit in Levenshtein.editops(said, written):
            word = written[edit.dest_pos] if edit.tag == "insert" else said[edit.src_pos]
            errors[word in listed] += 1
    listed_wer, other_wer = (100 * errors[x] / max(words[x], 1) for x in (True, False))
    rate = 100 * phrases_were["false"] / max(len(references), 1)
    recall = 100 * phrases_were["recalled"] / phrases_were["said"] if phrases_were["said"] else None
    return HotwordScore(words[True], listed_wer, other_wer, phrases_were["false"], rate, recall)


def find_phrases(words: Sequence[str], phrases: Collection[Phrase]) -> Iterator[tuple[int, Phrase]]:
    """Each occurrence, with the place of its first word."""
    for size in sorted({*map(len, phrases)}):
        spans = enumerate(zip(*(words[n:] for n in range(size)), strict=False))
        yield from ((place, span) for place, span in spans if span in phrases)


def _occurrences(words: Phrase, phrases: set[Phrase]) -> Counter[Phrase]:
    return Counter(phrase for _, phrase in find_phrases(words, phrases))
