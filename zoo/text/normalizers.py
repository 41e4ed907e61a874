"""What scoring does to references and hypotheses alike before it compares them."""

import functools
import unicodedata
from collections.abc import Callable

from zoo.errors import unknown
from zoo.text.punctuation import strip_punctuation

Normalizer = Callable[[str], str]


def unchanged(text: str) -> str:
    return text


def basic(text: str) -> str:
    """Folds case and removes punctuation. Vowel marks, accents and decimals stay."""
    # Folding turns Turkish İ into an i with a second dot.
    folded = text.casefold().replace("i\u0307", "i")
    return strip_punctuation(unicodedata.normalize("NFC", folded))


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
    "whisper-english": whisper_english,
}


def get_normalizer(name: str) -> Normalizer:
    if name not in NORMALIZERS:
        raise unknown("normalizer", name, NORMALIZERS)
    return NORMALIZERS[name]
