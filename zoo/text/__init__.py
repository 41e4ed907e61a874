"""Tokenizers, the transform that makes training labels, and the normalisers used in scoring."""

from zoo.text.labels import LabelTransform
from zoo.text.languages import language_code
from zoo.text.lexical_tokenizers import PhonemeTokenizer, PronouncingTokenizer
from zoo.text.lexicon import read_lexicon
from zoo.text.normalizers import NORMALIZERS, get_normalizer
from zoo.text.scripts import is_unspaced, join_texts
from zoo.text.tokenizers import (
    CharacterTokenizer,
    HuggingFaceTokenizer,
    SentencePieceTokenizer,
    Tokenizer,
)
from zoo.text.units import (
    Bytes,
    Characters,
    Morphemes,
    Phonemes,
    PronouncedWords,
    SentencePieces,
    Units,
    Words,
    find_tokenizer,
)

__all__ = [
    "NORMALIZERS",
    "Bytes",
    "CharacterTokenizer",
    "Characters",
    "HuggingFaceTokenizer",
    "LabelTransform",
    "Morphemes",
    "PhonemeTokenizer",
    "Phonemes",
    "PronouncedWords",
    "PronouncingTokenizer",
    "SentencePieceTokenizer",
    "SentencePieces",
    "Tokenizer",
    "Units",
    "Words",
    "find_tokenizer",
    "get_normalizer",
    "is_unspaced",
    "join_texts",
    "language_code",
    "read_lexicon",
]
