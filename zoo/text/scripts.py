"""Scripts that are written without spaces between words."""

from collections.abc import Container, Iterable

import regex

UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"\u30fc\u3000-\u303f\uff01-\uff1f]"
)
_UNSPACED = regex.compile(UNSPACED)
_WORD = regex.compile(r"\w+")
_UNIT = regex.compile(rf"{UNSPACED}\p{{M}}*|(?:(?!{UNSPACED})\S)+")
LONGEST_WORD = 16
"""In characters of an unspaced script."""
_OPENING = r"[\p{Ps}\p{Pi}]"
_TIMED_WORD = regex.compile(
    rf"(?:{_OPENING}|[^\P{{P}}%&@#])*+"
    rf"(?P<spoken>{UNSPACED}\p{{M}}*|(?:(?!{UNSPACED})\S)*(?!{UNSPACED})(?:[^\s\p{{P}}]|[%&@#]))"
    rf"(?:(?!{_OPENING})\p{{P}})*"
)


def is_unspaced(texts: Iterable[str]) -> bool:
    """Whether the texts have more characters of unspaced scripts than words of other scripts."""
    balance = 0
    for text in texts:
        rest, characters = _UNSPACED.subn(" ", text)
        balance += characters - len(_WORD.findall(rest))
    return balance > 0


def count_unspaced(text: str) -> int:
    return 0 if text.isascii() else len(_UNSPACED.findall(text))


def find_words(text: str) -> list[regex.Match[str]]:
    """The units that get times: words, or characters in unspaced scripts, with their punctuation.

    Each one's group "spoken" is without the punctuation.
    """
    return list(_TIMED_WORD.finditer(text))


def split_words(text: str, known: Container[str] = ()) -> list[str]:
    """Splits at spaces. Unspaced scripts are cut into the longest `known` words, or characters."""
    if text.isascii():
        return text.split()
    if not known:
        return _UNIT.findall(text)
    words = []
    for run in text.split():
        units, first = _UNIT.findall(run), 0
        while first < len(units):
            ends = range(min(first + LONGEST_WORD, len(units)), first + 1, -1)
            end = next((end for end in ends if "".join(units[first:end]) in known), first + 1)
            words.append("".join(units[first:end]))
            first = end
    return words


def join_texts(texts: Iterable[str]) -> str:
    """Joins consecutive passages with spaces, except within an unspaced script."""
    parts: list[str] = []
    for text in filter(None, texts):
        if parts and not (_UNSPACED.match(parts[-1][-1]) and _UNSPACED.match(text[0])):
            parts.append(" ")
        parts.append(text)
    return "".join(parts)
