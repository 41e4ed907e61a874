"""zoo models and zoo transcribe."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import zoo
from zoo.cli import options
from zoo.defaults import DEFAULT_MODEL
from zoo.errors import AudioError, ZooError
from zoo.files import write_text
from zoo.progress import transcription_bar

log = logging.getLogger(__name__)


def models() -> None:
    """List the shipped configs and the pretrained families."""
    from zoo.pretrained import FAMILIES
    from zoo.pretrained.language_models import LM_FAMILIES
    from zoo.training.shipped import shipped_configs

    print("Configs, for `zoo train CONFIG`:")
    for name, description in shipped_configs().items():
        print(f"  {name:28}{description}")
    print("\nPretrained families, for `--model`:")
    for name, family in FAMILIES.items():
        print(f"  {name:28}{family.description}, such as {family.example}")
    print("\nPretrained language models, for `--rescore-lm`:")
    for name, kind in LM_FAMILIES.items():
        print(f"  {name:28}{kind.description}, such as {kind.example}")


@options.with_search("chunk_ms", *options.SEARCH)
def transcribe(
    search: dict[str, Any],
    audio: Annotated[
        list[str], Argument(help="Audio or video files of any length, or folders of them.")
    ],
    model: options.Model = DEFAULT_MODEL,
    language: options.Language = None,
    task: Annotated[
        Literal["transcribe", "translate"], Option(help="Translation is into English.")
    ] = "transcribe",
    prompt: options.Prompt = None,
    word_timestamps: Annotated[
        bool, Option("--word-timestamps", help="Add each word's times and confidence to jsonl.")
    ] = False,
    format: Annotated[
        Literal["txt", "jsonl", "srt", "vtt", "ctm"] | None,
        Option(
            help="txt, the default, and jsonl have a line for each file, and ctm for each word."
        ),
    ] = None,
    output_dir: Annotated[
        Path | None, Option(help="Write a file for each input here, instead of printing.")
    ] = None,
    batch_size: options.BatchSize = None,
    speech_detection: options.SpeechDetection = True,
    fallback: options.Fallback = True,
    pack: options.Pack = False,
    seed: Annotated[int, Option(min=0, help="Of the fallback's sampling.")] = 0,
    script: Annotated[
        Literal["simplified", "traditional", "keep"] | None,
        Option(help="Of Whisper's Chinese. Default: simplified, or traditional for zh-TW."),
    ] = None,
) -> None:
    """Turn recordings into text, in the order given."""
    from zoo.audio.records import exists
    from zoo.files import as_path
    from zoo.inference.formats import FROM_WORDS, SUBTITLES, output_names, render

    audio = [path for name in audio for path in _recordings(name)]
    if not any(exists(as_path(name)) for name in audio):  # Say so before a model is downloaded.
        raise AudioError("\n".join(f"There is no file {name}." for name in audio))
    format = options.format_for(search, format)
    if output_dir is not None:
        output_dir.mkdir(parents=True, exist_ok=True)
    elif format in SUBTITLES and len(audio) > 1:
        raise ZooError(f"Each recording needs its own {format} file. Give --output-dir.")
    names = output_names(audio) if output_dir or format == "ctm" else audio
    recognizer, failed = zoo.load(model), False
    with transcription_bar(len(audio), wanted=True) as (show, advance):
        results = recognizer.transcribe_each(
            audio,
            language=language,
            task=task,
            prompt=prompt,
            word_timestamps=word_timestamps or format in FROM_WORDS,
            batch_size=batch_size,
            speech_detection=speech_detection,
            fallback=fallback,
            pack=pack,
            seed=seed,
            script=script,
            on_progress=show,
            **search,
        )
        for path, name, result in zip(audio, names, results, strict=True):
            advance()
            if isinstance(result, AudioError):
                log.error("%s", result)
                failed = True
            text = render(result, format, name if format == "ctm" else path, word_timestamps)
            if output_dir is None:
                print(text, end="", flush=True)
            elif not isinstance(result, AudioError):
                write_text(output_dir / f"{name}.{format}", text)
    raise Exit(int(failed))


def _recordings(name: str) -> list[str]:
    from zoo.audio.reading import audio_files

    if not Path(name).is_dir():
        return [name]
    if not (found := audio_files(Path(name))):
        raise AudioError(f"The folder {name} has no audio or video files.")
    return list(map(str, found))
