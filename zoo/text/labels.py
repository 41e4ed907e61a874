"""Turns a manifest's raw text into what a model learns to write."""

import functools
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from zoo.components import component
from zoo.text.punctuation import strip_punctuation


@component
@dataclass(frozen=True)
class LabelTransform:
    case: Literal["keep", "lower", "upper"] = "lower"
    punctuation: Literal["keep", "remove"] = "remove"
    script: Literal["keep", "simplified", "traditional"] = "keep"
    """Which form of Chinese characters to write."""

    def __call__(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        if self.script != "keep":
            text = _chinese_converter(self.script)(text)
        if self.case != "keep":
            text = text.lower() if self.case == "lower" else text.upper()
        if self.punctuation == "remove":
            text = strip_punctuation(text)
        return " ".join(text.split())


@functools.cache
def _chinese_converter(script: str) -> Callable[[str], str]:
    import opencc

    return opencc.OpenCC("t2s" if script == "simplified" else "s2t").convert
