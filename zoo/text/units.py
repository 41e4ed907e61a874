"""The output units that a config can choose. Each builds its tokenizer from training labels."""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zoo.components import Size, component
from zoo.errors import ZooError
from zoo.text.lexical_tokenizers import (
    MorphemeTokenizer,
    PhonemeTokenizer,
    PronouncingTokenizer,
    WordTokenizer,
    marked,
)
from zoo.text.lexicon import lexicon_key, read_lexicon, read_pronunciations, unstressed
from zoo.text.scripts import split_words
from zoo.text.tokenizers import (
    ByteTokenizer,
    CharacterTokenizer,
    HuggingFaceTokenizer,
    SentencePieceTokenizer,
    Tokenizer,
)

TOKENIZERS = (
    CharacterTokenizer,
    SentencePieceTokenizer,
    HuggingFaceTokenizer,
    ByteTokenizer,
    WordTokenizer,
    PhonemeTokenizer,
    MorphemeTokenizer,
    PronouncingTokenizer,
)


class Units:
    def build(self, labels: Iterable[str]) -> Tokenizer:
        raise NotImplementedError


@component
@dataclass(frozen=True)
class Characters(Units):
    def build(self, labels: Iterable[str]) -> Tokenizer:
        characters = sorted({character for label in labels for character in label})
        return CharacterTokenizer(json.dumps(characters, ensure_ascii=False).encode())


@component
@dataclass(frozen=True)
class SentencePieces(Units):
    size: Size = 1024
    """The most pieces. A small corpus may give fewer."""
    algorithm: Literal["unigram", "bpe"] = "unigram"

    def build(self, labels: Iterable[str]) -> Tokenizer:
        import sentencepiece

        stored = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(labels),
                model_writer=stored,
                model_type=self.algorithm,
                vocab_size=self.size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                normalization_rule_name="identity",  # The default, NFKC, rewrites the labels.
                max_sentence_length=1 << 16,
                bos_id=-1,
                eos_id=-1,
                num_threads=1,  # The pieces depend on the number of threads.
                minloglevel=2,
            )
        except RuntimeError as error:
            reason = str(error).rpartition("] ")[2].partition(" Increase")[0]
            raise ZooError(f"SentencePieces.size = {self.size} does not work: {reason}") from None
        return SentencePieceTokenizer(stored.getvalue())


@component
@dataclass(frozen=True)
class Bytes(Units):
    def build(self, labels: Iterable[str]) -> Tokenizer:
        return ByteTokenizer(b'{"encoding": "utf-8"}')


@component
@dataclass(frozen=True)
class Words(Units):
    """Every word of the training text."""

    segmented: bool = False
    """Whether spaces mark the words of unspaced scripts. If not, each character is one."""

    def build(self, labels: Iterable[str]) -> Tokenizer:
        split = str.split if self.segmented else split_words
        return WordTokenizer.create((word for label in labels for word in split(label)), {})


@component
@dataclass(frozen=True)
class Phonemes(Units):
    """Every phone of the lexicon. A word takes its first pronunciation."""

    lexicon: str
    keep_stress: bool = True
    """If not, digits are cut from the end of each phone."""

    def build(self, labels: Iterable[str]) -> Tokenizer:
        lexicon: dict[str, str] = {}
        for word, phones, _ in read_pronunciations(self.lexicon):
            lexicon.setdefault(
                word, " ".join(phones if self.keep_stress else map(unstressed, phones))
            )
        return PhonemeTokenizer.create(" ".join(lexicon.values()).split(), lexicon)


@component
@dataclass(frozen=True)
class PronouncedWords(Units):
    """For an HMM: every word of the lexicon, with all of its pronunciations."""

    lexicon: str = ""
    """By default, the lexicon.txt beside the manifests."""
    keep_stress: bool = False

    def build(self, labels: Iterable[str]) -> Tokenizer:
        return PronouncingTokenizer.of(
            (word, phones if self.keep_stress else list(map(unstressed, phones)))
            for word, phones, _ in read_pronunciations(self.lexicon)
        )


@component
@dataclass(frozen=True)
class Morphemes(Units):
    """The morphemes of the training text, and its characters to spell other words with."""

    lexicon: str

    def build(self, labels: Iterable[str]) -> Tokenizer:
        lexicon: dict[str, str] = {}
        for word, parts, line in read_lexicon(self.lexicon):
            morphemes = lexicon_key(" ".join(parts)).replace("+", " ").split()
            if "".join(morphemes) != word:
                raise ZooError(
                    f"{self.lexicon}, line {line}: {' '.join(parts)!r} does not spell {word!r}."
                )
            lexicon.setdefault(word, " ".join(morphemes))
        cutter, units = MorphemeTokenizer.create((), lexicon), set[str]()
        for word, parts in (found for label in labels for found in cutter.morphemes(label)):
            units.update(parts, word, *map(marked, word))
        return MorphemeTokenizer.create(units, lexicon)


def find_tokenizer(folder: Path) -> Tokenizer | None:
    """The tokenizer stored in a folder, if there is one."""
    for kind in TOKENIZERS:
        if (path := folder / kind.filename).exists():
            try:
                return kind(path.read_bytes())
            except Exception as error:  # The tokenizers library raises plain Exceptions.
                raise ZooError(f"Cannot read the tokenizer {path}: {error}") from None
    return None
