"""Text as words of letters, with no case or punctuation, so that any two writers' words compare.

An apostrophe counts only inside a word, and in an unspaced script each character is a word.
"""

import functools
import unicodedata

import numpy as np
import regex
from jaxtyping import Int

from zoo.text.labels import in_script
from zoo.text.scripts import UNSPACED

LETTER, ALONE, MARK, SPACE, APOSTROPHE, IGNORED = range(6)
BOUNDARY, AFTER_APOSTROPHE = ord(" "), 1 << 21
"""The symbol that ends a word, and what is added to a letter's when an apostrophe comes first."""
CHARACTERS = 0x10000
"""Those past the table are letters."""
_HAN = slice(0x3400, 0xA000)
_KINDS = {
    ALONE: UNSPACED,
    MARK: r"\p{M}",
    SPACE: r"[\s\p{P}\u200b](?<![%&@#])",
    APOSTROPHE: r"['’ʼ]",
    IGNORED: r"[\0\u00ad\u200e\u200f\u2060\ufeff]",
}


@functools.cache
def alphabet() -> Int[np.ndarray, "C 2"]:
    """Each character's kind, and its code point in lower case or simplified."""
    characters = "".join(map(chr, range(CHARACTERS)))
    table = np.full((CHARACTERS, 2), LETTER, np.int32)
    table[:, 1] = [ord(x.lower()[0].replace("ς", "σ")) for x in characters]
    # Whisper mixes the two Chinese scripts. With spaces between, each character is converted alone.
    simplified = in_script(" ".join(characters[_HAN]), "simplified").split(" ")
    table[_HAN, 1] = [ord(character[0]) for character in simplified]
    for kind, pattern in _KINDS.items():
        for run in regex.finditer(f"(?:{pattern})+", characters):
            table[run.start() : run.end(), 0] = kind
    return table


@functools.cache
def _classified(character: str) -> list[int]:
    code = ord(character)
    return alphabet()[code].tolist() if code < CHARACTERS else [LETTER, code]


def spell(text: str) -> tuple[int, ...]:
    """A symbol for each letter, with a boundary between words."""
    symbols, last, added = list[int](), SPACE, 0
    for kind, letter in map(_classified, unicodedata.normalize("NFC", text)):
        if kind == SPACE:
            last, added = SPACE, 0
        elif kind == APOSTROPHE:
            added = AFTER_APOSTROPHE * (last == LETTER)
        elif kind != IGNORED:
            if symbols and (last == SPACE or kind == ALONE or (last == ALONE and kind != MARK)):
                symbols.append(BOUNDARY)
            symbols.append(letter + added * (kind != ALONE))
            last, added = ALONE if kind == MARK and last == ALONE else kind % MARK, 0
    return tuple(symbols)
