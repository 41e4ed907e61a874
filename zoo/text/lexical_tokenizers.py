"""Tokenizers that look words up: whole words, phones, and morphemes."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

from zoo.text.lexicon import lexicon_key
from zoo.text.punctuation import strip_punctuation
from zoo.text.scripts import is_unspaced, join_texts, split_words
from zoo.text.tokenizers import Tokenizer

WORD_START = "▁"


class LexicalTokenizer(Tokenizer):
    """It stores its lexicon, so that a model needs no other file."""

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        content = json.loads(stored)
        self.units: list[str] = content["units"]
        self.lexicon: dict[str, str] = content["lexicon"]
        """Each word's parts, with spaces between them."""
        self.size = len(self.units)
        self.ids = {unit: number for number, unit in enumerate(self.units)}

    @classmethod
    def create(cls, units: Iterable[str], lexicon: Mapping[str, str]) -> Self:
        content = {"units": sorted(set(units)), "lexicon": lexicon}
        return cls(json.dumps(content, ensure_ascii=False).encode())

    def cut(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """Each word with its units, of which it has none if it cannot be cut."""
        raise NotImplementedError

    def encode(self, text: str) -> list[int]:
        return [self.ids[x] for _, units in self.cut(text) for x in units if x in self.ids]

    def uncovered(self, text: str) -> set[str]:
        return {word for word, units in self.cut(text) if not (units and self._has(units))}

    def _has(self, units: list[str]) -> bool:
        return all(unit in self.ids for unit in units)


class WordTokenizer(LexicalTokenizer):
    filename = "words.json"

    def cut(self, text: str) -> Iterator[tuple[str, list[str]]]:
        return ((word, [word]) for word in split_words(text, self.ids))

    def decode(self, tokens: Sequence[int]) -> str:
        return join_texts(self.units[token] for token in tokens)


class PronouncingTokenizer(WordTokenizer):
    """Whole words. Its lexicon has each of their pronunciations, on a line of its own."""

    filename = "pronunciations.json"

    @classmethod
    def of(cls, entries: Iterable[tuple[str, Sequence[str]]]) -> Self:
        forms: dict[str, dict[str, None]] = defaultdict(dict)
        for word, phones in entries:
            if not word.startswith(("<", "!")):  # Not <s>, <unk> or !SIL.
                forms[word][" ".join(phones)] = None
        return cls.create(forms, {word: "\n".join(own) for word, own in forms.items()})

    @functools.cached_property
    def phones(self) -> list[str]:
        """Phone 0 is silence."""
        return ["", *sorted({*" ".join(self.lexicon.values()).split()})]

    def pronunciations(self, token: int) -> list[list[str]]:
        return [form.split() for form in self.lexicon[self.units[token]].split("\n")]

    def cut(self, text: str) -> Iterator[tuple[str, list[str]]]:
        return super().cut(lexicon_key(text))


class PhonemeTokenizer(LexicalTokenizer):
    """It reads words, and writes phones with spaces between them."""

    filename = "phonemes.json"

    def cut(self, text: str) -> Iterator[tuple[str, list[str]]]:
        for word in split_words(lexicon_key(text), self.lexicon):
            if word in self.lexicon or (word := strip_punctuation(word).strip()):
                yield word, self.lexicon.get(word, "").split()

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self.units[token] for token in tokens)


class MorphemeTokenizer(LexicalTokenizer):
    """A word that the lexicon lacks, or whose morphemes have no tokens, is spelt."""

    filename = "morphemes.json"

    def morphemes(self, text: str) -> Iterator[tuple[str, list[str]]]:
        for word in split_words(text, self.lexicon):
            rest, parts = word, list[str]()
            for part in self.lexicon.get(lexicon_key(word), "").split():
                rest, parts = rest[len(part) :], [*parts, rest[: len(part)]]  # In its own case.
            yield word, marked([*parts, *rest])

    def cut(self, text: str) -> Iterator[tuple[str, list[str]]]:
        for word, units in self.morphemes(text):
            yield word, units if self._has(units) else marked(word)

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self.units[token] for token in tokens).replace(WORD_START, " ").lstrip()


def marked(parts: Sequence[str]) -> list[str]:
    """A word's parts, of which the first says that a space comes before it, if one does."""
    return [parts[0] if is_unspaced([parts[0][0]]) else WORD_START + parts[0], *parts[1:]]
