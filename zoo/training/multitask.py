"""Whisper's multitask training (Radford et al., 2022), from scratch and over any units."""

import dataclasses
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass

from zoo.components import component
from zoo.data.manifests import Utterance
from zoo.data.segments import translation_of
from zoo.errors import ZooError
from zoo.models import SpeechModel, WhisperTokens
from zoo.nn import TransformerDecoder
from zoo.storage.bundle import ModelSpec
from zoo.text import language_code

log = logging.getLogger(__name__)


@component
@dataclass(frozen=True)
class Multitask:
    """One decoder learns to name the language, transcribe, translate, and write times."""

    language: str | None = None
    """Of the clips that state none."""

    def check(self, model: SpeechModel) -> None:
        is_fit = isinstance(model.decoder, TransformerDecoder) and len(model.heads) == 1
        if not (model.window and is_fit):
            raise ZooError(
                "Recipe.multitask needs SpeechModel.front_end = @WhisperLogMel(), "
                "SpeechModel.decoder = @TransformerDecoder(), and no other head."
            )

    def prepare(self, spec: ModelSpec, vocabulary: int, clips: Iterable[Utterance]) -> ModelSpec:
        """Adds the special tokens, in Whisper's order, after the `vocabulary` of the text."""
        model, codes, translates = spec.model, set(), False
        for clip in clips:
            if clip.text and not (clip.language or self.language):
                raise ZooError(
                    f'{clip.id} states no language. Give each line its "language", or set '
                    "Multitask.language."
                )
            if language := clip.language or self.language:
                codes.add(code := language_code(language))
                if not re.fullmatch("[a-z]{2,3}", code):
                    raise ZooError(
                        f"{clip.id} has the language {language!r}. Use a code such as en."
                    )
            translates |= translation_of(clip) is not None
        languages, tasks = sorted(codes), ["transcribe", *["translate"] * translates]
        log.info("Languages: %s. Tasks: %s.", ", ".join(languages), ", ".join(tasks))
        first_task = vocabulary + 2 + len(languages)
        tokens = WhisperTokens(
            start=vocabulary + 1,
            end=vocabulary,
            no_timestamps=first_task + len(tasks) + 2,
            languages=tuple((code, n) for n, code in enumerate(languages, vocabulary + 2)),
            tasks=tuple((task, n) for n, task in enumerate(tasks, first_task)),
            suppressed=(),
            suppressed_first=(),
            from_scratch=True,
        )
        decoder = model.decoder
        assert isinstance(decoder, TransformerDecoder) and model.window
        upper = range(decoder.layers // 2, decoder.layers)
        decoder = decoder.clone(
            vocabulary=tokens.timestamp(model.window / model.front_end.sample_rate) + 1,
            alignment_heads=decoder.alignment_heads
            or tuple((layer, head) for layer in upper for head in range(decoder.heads)),
        )
        model = model.clone(decoder=decoder)
        return dataclasses.replace(spec, model=model, whisper=tokens, languages=tuple(languages))
