"""Scripts that are written without spaces between words."""

from collections.abc import Iterable

import regex

UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"\u30fc\u3000-\u303f\uff01-\uff1f]"
)
_UNSPACED = regex.compile(UNSPACED)
_WORD = regex.compile(r"\w+")


def is_unspaced(texts: Iterable[str]) -> bool:
    """Whether the texts have more characters of unspaced scripts than words of other scripts."""
    balance = 0
    for text in texts:
        rest, characters = _UNSPACED.subn(" ", text)
        balance += characters - len(_WORD.findall(rest))
    return balance > 0


def join_texts(texts: Iterable[str]) -> str:
    """Joins consecutive passages with spaces, except within an unspaced script."""
    parts: list[str] = []
    for text in filter(None, texts):
        if parts and not (_UNSPACED.match(parts[-1][-1]) and _UNSPACED.match(text[0])):
            parts.append(" ")
        parts.append(text)
    return "".join(parts)
