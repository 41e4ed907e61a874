"""From a line of a manifest to the clips and tokens that a run learns from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from zoo.data.manifests import Utterance
from zoo.data.segments import cut_at_segments, segments_of, translation_of
from zoo.text import Tokenizer, language_code


class Labels(NamedTuple):
    tokens: list[int]
    language: str | None
    translation: list[int] | None = None
    segments: Sequence[tuple[float, float, list[int]]] = ()
    """The start, end and tokens of each."""

    @property
    def count(self) -> int:  # type: ignore[override]
        """The most tokens that any of them takes in a row. A segment has two times and a space."""
        timed = sum(len(tokens) + 3 for _, _, tokens in self.segments) - 3
        return max(len(self.tokens), len(self.translation or ()), timed)


@dataclass(frozen=True)
class Labeller:
    transform: Callable[[str], str]
    tokenizer: Tokenizer | None
    """None for a run that needs no text."""
    max_seconds: float
    max_tokens: float = math.inf
    multitask: bool = False

    def clips(self, utterance: Utterance) -> list[Utterance]:
        return list(cut_at_segments(utterance, self.max_seconds)) if self.multitask else [utterance]

    def __call__(self, clip: Utterance) -> Labels | None:
        """None if the tokenizer cannot write them."""
        language, tokenizer = (
            language_code(clip.language) if clip.language else None,
            self.tokenizer,
        )
        if tokenizer is None:
            return Labels([], language)
        segments = segments_of(clip) if self.multitask else []
        raw = [clip.text, self.multitask and translation_of(clip), *(x.text for x in segments)]
        texts = [self.transform(text) if text else "" for text in raw]
        if any(text and tokenizer.uncovered(text) for text in texts):
            return None
        tokens, translation, *timed = (tokenizer.encode(text) if text else [] for text in texts)
        spans = [(x.start, x.end, words) for x, words in zip(segments, timed, strict=True)]
        return Labels(tokens, language, translation or None, spans)
