"""Training rows for a model like Whisper, which takes a whole window however short a clip is.

So clips share one. For a pretrained Whisper, the rows also keep up what untimed clips of speech
alone would wear away: timestamps, and silence.
"""

from dataclasses import dataclass

import numpy as np

from zoo.data.labelling import Labels
from zoo.data.pipeline import Example
from zoo.data.plan import Window
from zoo.nn import TransformerDecoder
from zoo.storage.bundle import ModelSpec

TIMED, THINNED, SILENT = 0.25, 0.2, 0.03
"""The shares of rows that have timestamp tokens, only their first clips, and only faint noise."""
TIMED_FROM_SCRATCH, TRANSLATED = 0.75, 0.5
"""For a multitask model of our own. The second is a share of the rows that have a translation."""
LONGEST_GAP_SECONDS = 1.0


@dataclass(frozen=True)
class Windows:
    spec: ModelSpec
    language: str | None
    """Of the clips that state none."""
    space: list[int]
    """What is written between two clips, unless the tokens of each start with it."""

    @property
    def size(self) -> Window:
        model = self.spec.model
        assert model.window is not None
        if self.spec.whisper is None:
            frames = model.window // model.frame_samples
            most = (model.decoder and model.decoder.most_tokens) or frames + 1
            return Window(model.window, min(frames, most - 1), 0, len(self.space))
        assert isinstance(model.decoder, TransformerDecoder)
        return Window(model.window, model.decoder.max_positions, 5, 2 + len(self.space))

    def join(self, examples: list[Example], random: np.random.RandomState) -> Example:
        rate, tokens, draw = self.spec.model.front_end.sample_rate, self.spec.whisper, random.rand()
        language, task = examples[0].labels.language or self.language, "transcribe"
        timed = random.rand() < (TIMED_FROM_SCRATCH if tokens and tokens.from_scratch else TIMED)
        if draw < SILENT:
            hiss = random.randn(
                random.randint(min(rate, self.size.samples // 2), self.size.samples)
            )
            hiss *= 10 ** random.uniform(-5, -2)
            examples = [Example(hiss.astype(np.float32), Labels([], language))]
        elif draw < SILENT + THINNED:
            examples = examples[: random.randint(len(examples)) + 1]
        translations = [
            Example(samples, Labels(labels.translation, language))
            for samples, labels in examples
            if labels.translation
        ]
        if translations and random.rand() < TRANSLATED:
            examples, task = translations, "translate"

        spare = max(self.size.samples - sum(len(example.samples) for example in examples), 0)
        widest = min(spare // len(examples), round(LONGEST_GAP_SECONDS * rate))
        text: list[int] = []
        parts, start = [], 0
        for samples, labels in examples:
            end, gap = min(start + len(samples), self.size.samples), random.randint(widest + 1)
            whole = [(0.0, np.inf, labels.tokens)]
            for early, late, words in (timed and labels.segments) or whole:
                words = [*self.space, *words] if text and words else words
                if words and tokens is not None and timed:
                    opens, closes = (min(start / rate + time, end / rate) for time in (early, late))
                    words = [tokens.timestamp(opens), *words, tokens.timestamp(closes)]
                text += words
            parts += [samples, np.zeros(gap, np.float32)]
            start = end + gap
        if tokens is not None:
            opening = tokens.prefix(str(language), task, timed) if text else [tokens.no_speech]
            text = [tokens.start, *opening, *text, tokens.end]
        return Example(np.concatenate(parts), Labels(text, language))
