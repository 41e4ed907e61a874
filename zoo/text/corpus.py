"""The text that a language model learns from."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import regex

from zoo.errors import ZooError
from zoo.files import PathLike, as_path, open_text, read_json_lines
from zoo.text.punctuation import SENTENCE_END
from zoo.text.scripts import join_texts

LONGEST_PARAGRAPH = 200
"""In lines."""
_ENDS = regex.compile(r"\p{Sentence_Terminal}\p{P}*$")
_BETWEEN = regex.compile(rf"(?<={SENTENCE_END})\s+")


def read_sentences(path: PathLike) -> Iterator[str]:
    """A manifest's texts, or a text file's lines. Wrapped prose is cut into sentences instead."""
    path = as_path(path).expanduser()
    sentences = _texts(path) if ".jsonl" in path.name.lower() else _lines(path)
    if (first := next(sentences, None)) is None:
        raise ZooError(f"{path} has no text.")
    return itertools.chain([first], sentences)


def _texts(path: Path) -> Iterator[str]:
    for row in read_json_lines(path):
        texts = [value for key, value in row.items() if key.strip().lower() == "text"]
        yield from (text for x in texts if type(x) in (str, int) and (text := str(x).strip()))


def _lines(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        for is_text, lines in itertools.groupby(map(str.strip, file), bool):
            while is_text and (paragraph := list(itertools.islice(lines, LONGEST_PARAGRAPH))):
                if "\0" in paragraph[0]:
                    raise UnicodeError
                is_prose = len(paragraph) < LONGEST_PARAGRAPH and _is_wrapped(paragraph)
                yield from _BETWEEN.split(join_texts(paragraph)) if is_prose else paragraph


def _is_wrapped(lines: list[str]) -> bool:
    """A paragraph ends with a sentence, and most of its other lines do not."""
    *inner, last = (bool(_ENDS.search(line[-8:])) for line in lines)
    return last and 2 * sum(inner) < len(inner)
