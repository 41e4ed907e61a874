"""A user's hotwords and lexicon, in the terms of one model's tokens."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.errors import ZooError, some
from zoo.files import PathLike
from zoo.inference.engines import Recognized
from zoo.lm.ngram import name_of
from zoo.search import Phrases, Pronunciations, WordList
from zoo.storage.bundle import ModelSpec
from zoo.text import PhonemeTokenizer, Tokenizer
from zoo.text.labels import without_accents
from zoo.text.lexical_tokenizers import WordTokenizer
from zoo.text.lexicon import read_pronunciations, read_words
from zoo.text.spelling import AFTER_APOSTROPHE, BOUNDARY, spell

log = logging.getLogger(__name__)


class Writer:
    """What a model's tokens, or a lexicon's words, can put on the page."""

    def __init__(
        self, tokenizer: Tokenizer, count: int | None = None, label: Callable[[str], str] = str
    ) -> None:
        self.tokenizer, self.pieces, self._label = tokenizer, tokenizer.pieces()[:count], label
        text = b" ".join(self.pieces).decode(errors="replace")
        self._has_bytes = "\ufffd" in text
        self._letters = {BOUNDARY, *spell(" ".join(set(text)))}

    @classmethod
    def of(cls, spec: ModelSpec, tokenizer: Tokenizer) -> "Writer":
        count = spec.whisper.end if spec.whisper else None
        return cls(tokenizer, count, lambda text: spec.prefix + spec.labels(text))

    def subwords(self, text: str) -> list[str]:
        """A text's tokens, as a language model of subwords names them."""
        tokens = self.tokenizer.encode(self._label(text))
        return [name_of(self.pieces[token]) for token in tokens if token < len(self.pieces)]

    def can_write(self, text: str) -> bool:
        letters = {symbol % AFTER_APOSTROPHE for symbol in spell(text)}
        return bool(letters) and (self._has_bytes or letters <= self._letters)


@dataclass(frozen=True, eq=False)
class Lexicon:
    writer: Writer
    """The model's own, or for a phoneme model one whose tokens are the words."""
    table: WordList | Pronunciations
    spellings: frozenset[tuple[int, ...]]

    @classmethod
    def read(cls, path: PathLike, writer: Writer) -> "Lexicon":
        if isinstance(writer.tokenizer, PhonemeTokenizer):
            return cls._of_phones(path, writer.tokenizer)
        forms = [(word, _written(word, writer)) for word in read_words(path)]
        words = [form for _, form in forms if form]
        _report(path, [word for word, form in forms if not form], words, "letters")
        return cls(writer, WordList.of(words), frozenset(map(spell, words)))

    @classmethod
    def _of_phones(cls, path: PathLike, tokenizer: PhonemeTokenizer) -> "Lexicon":
        ids, sounds = tokenizer.ids, defaultdict[tuple[int, ...], dict[str, None]](dict)
        entries = read_pronunciations(path)
        for word, phones, _ in entries:
            tokens = tuple(ids.get(x, ids.get(x.rstrip("0123456789"), -1)) for x in phones)
            if min(tokens) >= 0:
                sounds[tokens][word] = None
        words = WordTokenizer.create((x for homophones in sounds.values() for x in homophones), {})
        _report(path, [x.word for x in entries if x.word not in words.ids], words.units, "phones")
        numbered = {tokens: [words.ids[x] for x in own] for tokens, own in sounds.items()}
        table = Pronunciations.of(numbered, words.size)
        return cls(Writer(words), table, frozenset(map(spell, words.units)))

    def has(self, phrase: str) -> bool:
        return all(spell(word) in self.spellings for word in phrase.split())

    def whole_words(self, result: Recognized, is_unfinished: bool) -> Recognized:
        """Without a last word that the audio cut short. Phones become the writer's words."""
        if isinstance(self.table, Pronunciations):
            words = self.table.words_of(result.tokens)
            frames = [(result.frames[at][0, 0], result.frames[at][-1, 1]) for _, at in words]
            return result._replace(
                tokens=[word for word, _ in words],
                frames=np.array(frames, int).reshape(-1, 2),
                scores=np.array([result.scores[at].mean() for _, at in words]),
            )
        count, decode = len(result.tokens), self.writer.tokenizer.decode
        if is_unfinished:
            whole = spell(decode(result.tokens)).count(BOUNDARY)
            while (left := spell(decode(result.tokens[:count]))) and left.count(BOUNDARY) >= whole:
                count -= 1
        return result.cut(count)


def phrases_of(
    weights: dict[str, float], writer: Writer, lexicon: Lexicon | None
) -> tuple[Phrases, list[str]]:
    """The hotwords that can be written, and the others."""
    usable: dict[str, Any] = {phrase: _written(phrase, writer) for phrase in weights}
    usable = {x: form for x, form in usable.items() if form and (not lexicon or lexicon.has(form))}
    phrases = Phrases.of({form: weights[phrase] for phrase, form in usable.items()})
    return phrases, [phrase for phrase in weights if phrase not in usable]


def _written(text: str, writer: Writer) -> str | None:
    """The text itself, or without its accents for a model that has none."""
    if writer.can_write(text):
        return text
    bare = without_accents(text)
    return bare if writer.can_write(bare) else None


def _report(path: PathLike, lost: Sequence[str], kept: Sequence[str], parts: str) -> None:
    if not kept:
        raise ZooError(f"The model lacks {parts} of every word in {path}.")
    if lost:
        log.warning("The model lacks %s of these words in %s: %s.", parts, path, some(lost, 10))
