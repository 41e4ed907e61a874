"""Turns a manifest's raw text into what a model learns to write."""

import functools
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import regex

from zoo.components import component
from zoo.text.punctuation import strip_punctuation

Script = Literal["keep", "simplified", "traditional"]
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}])\p{M}+")


@component
@dataclass(frozen=True)
class LabelTransform:
    case: Literal["keep", "lower", "upper"] = "lower"
    punctuation: Literal["keep", "remove"] = "remove"
    script: Script = "keep"
    """Which form of Chinese characters to write."""

    def __call__(self, text: str) -> str:
        text = in_script(unicodedata.normalize("NFC", text), self.script)
        if self.case != "keep":
            text = text.lower() if self.case == "lower" else text.upper()
        if self.punctuation == "remove":
            text = strip_punctuation(text)
        return " ".join(text.split())


def without_accents(text: str) -> str:
    """In the alphabets whose marks are accents. Those of Hindi or Thai are letters."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text))


def in_script(text: str, script: Script) -> str:
    return text if script == "keep" else _chinese_converter(script)(text)


@functools.cache
def _chinese_converter(script: str) -> Callable[[str], str]:
    import opencc

    return opencc.OpenCC("t2s" if script == "simplified" else "s2t").convert
