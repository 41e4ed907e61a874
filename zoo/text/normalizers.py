"""What scoring does to references and hypotheses alike before it compares them."""

import functools
import unicodedata
from collections.abc import Callable, Sequence

from zoo.errors import unknown
from zoo.text.chinese import has_han, has_kana, standard_form
from zoo.text.punctuation import strip_punctuation
from zoo.text.scripts import join_texts, split_words

Normalizer = Callable[[str], str]
BY_SCRIPT = "basic+chinese"
"""For a corpus of several languages: each pair of texts gets the one that suits its reference."""


def unchanged(text: str) -> str:
    return text


def basic(text: str) -> str:
    """Folds case and removes punctuation. Vowel marks, accents and decimals stay."""
    # Folding turns Turkish İ into an i with a second dot.
    folded = text.casefold().replace("i\u0307", "i")
    return strip_punctuation(unicodedata.normalize("NFC", folded))


def chinese(text: str) -> str:
    """`basic`, in Simplified characters and half-width forms, with numbers as they are read."""
    return join_texts(split_words(basic(standard_form(text))))


def whisper_english(text: str) -> str:
    """The English normaliser of Radford et al. (2022), which also rewrites numbers and spelling."""
    return _whisper_english()(text)


@functools.cache
def _whisper_english() -> Normalizer:
    from whisper_normalizer.english import EnglishTextNormalizer

    normalizer = EnglishTextNormalizer()
    for word in ("cause", "kinda", "sorta", "dunno"):  # The package adds these to OpenAI's rules.
        normalizer.replacers.pop(rf"\b{word}\b", None)
    return normalizer


NORMALIZERS: dict[str, Normalizer] = {
    "none": unchanged,
    "basic": basic,
    "chinese": chinese,
    "whisper-english": whisper_english,
}


def get_normalizer(name: str, reference: str = "") -> Normalizer:
    if name == BY_SCRIPT:
        return chinese if _is_chinese(reference) else basic
    if name not in NORMALIZERS:
        raise unknown("normalizer", name, [*NORMALIZERS, BY_SCRIPT])
    return NORMALIZERS[name]


def default_normalizer(references: Sequence[str]) -> str:
    count = sum(map(_is_chinese, references))
    if count <= sum(map(has_kana, references)):  # Some Japanese sentences are all kanji.
        return "basic"
    return "chinese" if 2 * count > sum(map(bool, references)) else BY_SCRIPT


def _is_chinese(text: str) -> bool:
    return has_han(text) and not has_kana(text)
