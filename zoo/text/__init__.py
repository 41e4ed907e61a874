"""Tokenizers, the transform that makes training labels, and the normalisers used in scoring."""

from zoo.text.labels import LabelTransform
from zoo.text.languages import language_code
from zoo.text.normalizers import NORMALIZERS, get_normalizer
from zoo.text.scripts import is_unspaced, join_texts
from zoo.text.tokenizers import (
    CharacterTokenizer,
    HuggingFaceTokenizer,
    SentencePieceTokenizer,
    Tokenizer,
    find_tokenizer,
)
from zoo.text.units import Characters, SentencePieces, Units

__all__ = [
    "NORMALIZERS",
    "CharacterTokenizer",
    "Characters",
    "HuggingFaceTokenizer",
    "LabelTransform",
    "SentencePieceTokenizer",
    "SentencePieces",
    "Tokenizer",
    "Units",
    "find_tokenizer",
    "get_normalizer",
    "is_unspaced",
    "join_texts",
    "language_code",
]
