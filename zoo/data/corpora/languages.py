"""Picks among the languages of a multilingual corpus."""

from collections.abc import Iterable

from zoo.errors import unknown
from zoo.text.languages import language_code

CODES = {
    "arabic": "ar",
    "bengali": "bn",
    "chinese": "zh",
    "cmn": "zh",
    "dutch": "nl",
    "english": "en",
    "french": "fr",
    "german": "de",
    "hebrew": "he",
    "italian": "it",
    "japanese": "ja",
    "korean": "ko",
    "mandarin": "zh",
    "polish": "pl",
    "portuguese": "pt",
    "spanish": "es",
}
"""For the names that MLS, FLEURS and Lhotse's recipes use."""


def as_code(language: str) -> str:
    return CODES.get(language.lower(), language)


def base_code(language: str) -> str:
    return as_code(language_code(language))


def pick_languages(names: Iterable[str], wanted: str | None) -> list[str]:
    """All, or those that a list such as "de,zh-TW" asks for, in full or else by their code."""
    names = sorted(set(names))
    picked: list[str] = []
    for language in wanted.split(",") if wanted else ():
        spelt = language.strip().lower().replace("-", "_")
        exact = [name for name in names if name.lower().replace("-", "_") == spelt]
        near = [name for name in names if base_code(name) == base_code(language)]
        # zh-TW must not stand in for zh-CN.
        near = [name for name in near if "_" not in spelt or "-" not in name]
        if not (exact or near):
            raise unknown("language", language, names)
        picked += exact or near
    return sorted(set(picked)) or names
