"""zoo models and zoo transcribe."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

import zoo
from zoo.cli import options
from zoo.defaults import DEFAULT_MODEL
from zoo.errors import AudioError
from zoo.files import write_text
from zoo.progress import transcription_bar

log = logging.getLogger(__name__)


def models() -> None:
    """List the shipped configs and the pretrained families."""
    from zoo.pretrained import FAMILIES
    from zoo.training.shipped import shipped_configs

    print("Configs, for `zoo train CONFIG`:")
    for name, description in shipped_configs().items():
        print(f"  {name:28}{description}")
    print("\nPretrained families, for `--model`:")
    for name, family in FAMILIES.items():
        print(f"  {name:28}{family.description}, such as {family.example}")


def transcribe(
    audio: Annotated[list[str], Argument(help="Audio or video files, of any length.")],
    model: options.Model = DEFAULT_MODEL,
    language: options.Language = None,
    task: Annotated[
        Literal["transcribe", "translate"], Option(help="Translation is into English.")
    ] = "transcribe",
    format: Annotated[Literal["txt", "jsonl"], Option(help="A line for each file.")] = "txt",
    output_dir: Annotated[
        Path | None, Option(help="Write a file for each input here, instead of printing.")
    ] = None,
    batch_size: options.BatchSize = None,
) -> None:
    """Turn recordings into text, in the order given."""
    from zoo.inference.formats import FORMATS, output_paths

    if not any(Path(name).is_file() for name in audio):  # Say so before a model is downloaded.
        raise AudioError("\n".join(f"There is no file {name}." for name in audio))
    if output_dir is not None:
        output_dir.mkdir(parents=True, exist_ok=True)
    targets = output_dir and output_paths(audio, output_dir, format)
    recognizer, failed = zoo.load(model), False
    with transcription_bar(len(audio), wanted=True) as (show, advance):
        results = recognizer.transcribe_each(
            audio, language=language, task=task, batch_size=batch_size, on_progress=show
        )
        for place, result in enumerate(results):
            advance()
            if isinstance(result, AudioError):
                log.error("%s", result)
                failed = True
            if not targets:
                print(FORMATS[format](audio[place], result), end="", flush=True)
            elif not isinstance(result, AudioError):
                write_text(targets[place], FORMATS[format](audio[place], result))
    raise Exit(int(failed))
