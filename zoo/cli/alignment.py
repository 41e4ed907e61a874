"""zoo align."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import zoo
from zoo.cli import options
from zoo.errors import AudioError, ZooError
from zoo.files import as_path, read_lines
from zoo.progress import transcription_bar

ALIGNMENT_MODEL = "facebook/wav2vec2-base-960h"
"""It is small, and its frames of 20 ms give the closest times."""


def align(
    audio: Annotated[str, Argument(help="An audio or video file, of any length.")],
    text: Annotated[Path, Argument(help="A UTF-8 text file with what is said in it.")],
    model: options.Model = ALIGNMENT_MODEL,
    format: Annotated[
        Literal["jsonl", "ctm", "textgrid"],
        Option(case_sensitive=False, help="ctm has a line for each word. textgrid is for Praat."),
    ] = "jsonl",
) -> None:
    """Find when each word of a known text is spoken.

    It takes a CTC or transducer model. The default knows only English.
    """
    from zoo.audio.records import exists
    from zoo.inference.formats import output_names, render

    if not exists(as_path(audio)):  # Say so before a model is downloaded.
        raise AudioError(f"There is no file {audio}.")
    words = _read_text(text)
    recognizer = zoo.load(model)
    with transcription_bar(1, wanted=True) as (show, _):
        result = recognizer.align(audio, words, on_progress=show)
    name = output_names([audio])[0] if format == "ctm" else audio
    print(render(result, format, name, words=True), end="")


def _read_text(path: Path) -> str:
    from zoo.inference.forced_alignment import MOST_CHARACTERS

    lines, size = [], 0
    for _, line in read_lines(path):
        lines.append(line)
        if (size := size + len(line)) > MOST_CHARACTERS:
            raise ZooError(
                f"{path} has over {MOST_CHARACTERS:,} characters, the limit for alignment. "
                "Split it and its recording into chapters."
            )
    return "\n".join(lines)
