"""What a caller may ask for, checked against what a model can do."""

import dataclasses
import re
from dataclasses import dataclass
from numbers import Integral
from typing import Any, get_args

from zoo.classical import Hmm
from zoo.errors import ZooError, unknown
from zoo.inference.search_options import SearchOptions
from zoo.storage.bundle import ModelSpec
from zoo.text import language_code
from zoo.text.labels import Script

TASKS = ("transcribe", "translate")
MOST_PROMPT_CHARACTERS = 100_000


@dataclass(frozen=True)
class Options(SearchOptions):
    language: str | None = None
    """A code such as "de". A model that knows several detects it if this is None."""
    task: str = "transcribe"
    """Or "translate", into English."""
    prompt: str | None = None
    """Text that Whisper takes to have come before each piece: names, terms, a style."""
    word_timestamps: bool = False
    speech_detection: bool = True
    """Gives no text for pieces that hold no speech."""
    fallback: bool = True
    """Tries again where a decoder's text loops, or Whisper's is improbable."""
    seed: int = 0
    """Of that sampling."""
    script: Script | None = None
    """Of Whisper's Chinese: "simplified", "traditional", or "keep" for the model's own mix."""
    speaker: Any = None
    """For a GMM-HMM: a name, or a list with one for each recording. Those of a call that share a
    name are normalised together."""
    pack: bool = False
    """Has short clips share Whisper's window. It is faster, but each sways the others' text."""

    def fitted_to(self, spec: ModelSpec) -> "Options":
        """These options with the model's defaults filled in. Refuses what it cannot follow."""
        self._check_values()
        if self.task == "translate" and not (
            spec.whisper and self.task in dict(spec.whisper.tasks)
        ):
            raise ZooError(
                "This model cannot translate. Multilingual Whisper models can, and multitask "
                "models that were trained on translations."
            )
        if self.script and not takes_language(spec):
            raise ZooError("This model cannot choose a script. Multilingual Whisper models can.")
        if self.prompt and (spec.whisper is None or spec.whisper.from_scratch):
            raise ZooError("This model cannot follow a prompt. Whisper models can.")
        if self.speaker is not None and not takes_speaker(spec):
            raise ZooError("This model has no use for a speaker. GMM-HMMs do.")
        searched = self.with_search_of(spec)
        if self.pack and not spec.model.window:
            raise ZooError("This model pads no clip to a window, so it cannot pack. Whisper can.")
        if self.pack and not self._code(spec):
            raise ZooError("Packing needs a language. Give --language.")
        if self.pack and (self.n_best or self.task != "transcribe"):
            raise ZooError("Packed clips can neither be translated nor get an n-best list.")
        return dataclasses.replace(searched, language=self._code(spec), script=self._script(spec))

    def _check_values(self) -> None:
        if self.task not in TASKS:
            raise unknown("task", self.task, TASKS)
        if self.script not in (None, *get_args(Script)):
            raise unknown("script", str(self.script), get_args(Script))
        if not (isinstance(self.seed, Integral) and 0 <= self.seed < 2**31):
            raise ZooError(f"The seed must be from 0 to 2**31 - 1, not {self.seed!r}.")
        if (
            not isinstance(self.prompt, str | None)
            or len(self.prompt or "") > MOST_PROMPT_CHARACTERS
        ):
            raise ZooError(f"A prompt is text of at most {MOST_PROMPT_CHARACTERS} characters.")

    def _code(self, spec: ModelSpec) -> str | None:
        if self.language is None:
            return spec.languages[0] if len(spec.languages) == 1 else None
        code, known = language_code(self.language), " ".join(sorted(spec.languages))
        if code in spec.languages or not spec.languages:
            return code
        if takes_language(spec):
            raise ZooError(
                f"This model has no language {self.language!r}. Give none to have it detected, or "
                f"a code: {known}."
            )
        raise ZooError(
            f"This model knows {known}, and cannot be told to expect {self.language!r}. "
            "Multilingual Whisper models can."
        )

    def _script(self, spec: ModelSpec) -> Script:
        if self.script or spec.whisper is None:
            return self.script or "keep"
        tags = set(re.split("[-_]", (self.language or "").lower())[1:])
        if tags & {"hans", "cn", "sg"}:
            return "simplified"
        if tags & {"hant", "tw", "hk", "mo"}:
            return "traditional"
        is_mixed = spec.labels.script == "keep" and not spec.whisper.from_scratch
        return "simplified" if is_mixed else spec.labels.script


def takes_language(spec: ModelSpec) -> bool:
    """Whether a model can be told which of its languages to expect."""
    return spec.whisper is not None and bool(spec.whisper.languages)


def takes_speaker(spec: ModelSpec) -> bool:
    return isinstance(spec.model.head, Hmm) and spec.model.head.by_speaker
