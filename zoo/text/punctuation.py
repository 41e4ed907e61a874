"""Removes punctuation without harming words or numbers, in any script."""

import re

import regex

SENTENCE_END = r"(?<!\b(?:\p{Lu}|Mr|Mrs|Ms|Dr|St))\p{Sentence_Terminal}\p{P}*"
_APOSTROPHES = str.maketrans("’ʼ", "''")
_INVISIBLE = regex.compile(r"[\u00ad\u200e\u200f\u2060\ufeff]")
_PLAIN = re.compile(r"[A-Za-z0-9 ]*+(?:(?<=[A-Za-z])'(?=[A-Za-z])[A-Za-z0-9 ]*+)*+")
"""Most references have nothing to remove, and this tells so much sooner."""
_PUNCTUATION = regex.compile(
    r"""
    (?: (?<=\p{L}\p{M}*) ' (?=\p{L})        # don't
      | (?<=\d) [.,:/] (?=\d)               # 3.5, 10:30
      | (?<!\S) [-.] (?=\d)                 # -5, .5
      | [%&@\#]                             # spoken as words
    ) (*SKIP)(*FAIL)
    | [\p{P}\u200b]
    """,
    regex.VERBOSE,
)


def strip_punctuation(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return " ".join(text.split())
    text = _INVISIBLE.sub("", text.translate(_APOSTROPHES))
    return " ".join(_PUNCTUATION.sub(" ", text).split())
