"""Training rows for Whisper, which takes 30 s however short a clip is. So clips share a window.

The rows also keep up what untimed clips of speech alone would wear away: timestamps, and silence.
"""

from dataclasses import dataclass

import numpy as np

from zoo.data.pipeline import Example
from zoo.data.plan import Window
from zoo.storage.bundle import ModelSpec

TIMED, THINNED, SILENT = 0.25, 0.2, 0.03
"""The shares of rows that have timestamp tokens, only their first clips, and only faint noise."""
LONGEST_GAP_SECONDS = 1.0


@dataclass(frozen=True)
class Windows:
    spec: ModelSpec
    language: str | None
    """Of the clips that state none."""
    space: list[int]
    """What a CTC head writes between two clips."""

    @property
    def size(self) -> Window:
        model = self.spec.model
        assert model.window is not None
        if model.decoder is None:
            return Window(model.window, model.window // model.frame_samples, 0, len(self.space))
        return Window(model.window, model.decoder.max_positions, 5, 2)

    def join(self, examples: list[Example], random: np.random.RandomState) -> Example:
        rate, tokens, draw = self.spec.model.front_end.sample_rate, self.spec.whisper, random.rand()
        language, timed = examples[0].language or self.language, random.rand() < TIMED
        if draw < SILENT:
            hiss = random.randn(random.randint(rate, self.size.samples)) * 10 ** random.uniform(
                -5, -2
            )
            examples = [Example(hiss.astype(np.float32), [], language)]
        elif draw < SILENT + THINNED:
            examples = examples[: random.randint(len(examples)) + 1]

        spare = max(self.size.samples - sum(len(example.samples) for example in examples), 0)
        widest = min(spare // len(examples), round(LONGEST_GAP_SECONDS * rate))
        text: list[int] = []
        parts, start = [], 0
        for samples, words, _ in examples:
            end, gap = min(start + len(samples), self.size.samples), random.randint(widest + 1)
            if words and tokens is not None and timed:
                words = [tokens.timestamp(start / rate), *words, tokens.timestamp(end / rate)]
            text += [*self.space, *words] if text and words else words
            parts += [samples, np.zeros(gap, np.float32)]
            start = end + gap
        if tokens is not None:
            opening = (
                tokens.prefix(str(language), "transcribe", timed) if text else [tokens.no_speech]
            )
            text = [tokens.start, *opening, *text, tokens.end]
        return Example(np.concatenate(parts), text, language)
