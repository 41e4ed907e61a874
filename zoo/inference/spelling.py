"""Writes a user's words as a model would."""

from collections.abc import Sequence

import numpy as np
import regex

from zoo.inference.words import written
from zoo.text import LabelTransform, PhonemeTokenizer, Tokenizer, join_texts
from zoo.text.labels import without_accents
from zoo.text.normalizers import basic
from zoo.text.scripts import find_words

LONGEST_WORD = 100
"""In characters. With the words of a window, it bounds the size of a lattice."""
_JOINER = regex.compile(r"[\p{Pd}/]")
_SPOKEN = regex.compile(r"[^\s\p{P}]|[%&@#]")


def units_of(text: str) -> list[regex.Match[str]]:
    """As `find_words`, with compounds taken apart, since writers differ on their hyphens."""
    return find_words(_JOINER.sub(" ", text))


class Speller:
    def __init__(self, labels: LabelTransform, tokenizer: Tokenizer) -> None:
        self._labels, self._tokenizer = labels, tokenizer
        space = tokenizer.encode(" ")
        self.space = space if tokenizer.decode(space) == " " else []
        """The token between two words, if the tokenizer has one for that alone."""

    def spelling(self, word: str) -> str:
        """The word in the model's case and letters, or nothing if it lacks some of them."""
        if len(word) > LONGEST_WORD:
            return ""
        label = self._labels(word.replace("’", "'"))
        plain = without_accents(label)
        for form in (label, plain, plain.lower(), plain.upper()):
            missing = self._tokenizer.uncovered(form)
            if not _SPOKEN.search("".join(missing)):
                form = "".join(character for character in form if character not in missing)
                return form if _SPOKEN.search(self._as_written(form)) else ""
        return ""

    def keys(self, word: str) -> list[str]:
        """What the model's own units are, without case or punctuation, when it hears the word."""
        text = self._as_written(self.spelling(word))
        if not (text or isinstance(self._tokenizer, PhonemeTokenizer)):
            text = word
        return [basic(unit["spoken"]) for unit in units_of(text)] or [word]

    def encode(self, spellings: Sequence[str]) -> tuple[list[int], list[range]]:
        """The tokens of consecutive words, and the places of each word's, less its punctuation."""
        tokens = self._tokenizer.encode(join_texts(spellings))
        text, writers = written(tokens, self._tokenizer)
        letters = [writers[letter.start()] for letter in _SPOKEN.finditer(text)]
        ends = np.cumsum([0, *(len(_SPOKEN.findall(self._as_written(x))) for x in spellings)])
        # A lexicon may give characters other phones together than alone.
        edges = ends * len(letters) / ends[-1]
        firsts, lasts = np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int) - 1
        return tokens, [
            range(letters[first].start, letters[last].stop)
            for first, last in zip(firsts, lasts, strict=True)
        ]

    def _as_written(self, spelling: str) -> str:
        return self._tokenizer.decode(self._tokenizer.encode(spelling))
