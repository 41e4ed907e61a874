"""zoo evaluate, score, compare and plot."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli import options
from zoo.defaults import DEFAULT_MODEL
from zoo.errors import ZooError, some
from zoo.files import as_path, is_remote


@options.with_search(*options.STREAMING, *options.SEARCH)
def evaluate(
    search: dict[str, Any],
    manifest: Annotated[str, Argument(help="A manifest with reference texts.")],
    output_dir: Annotated[
        str, Option(help="Where results.json, hypotheses.jsonl and report.html go.")
    ],
    model: options.Model = DEFAULT_MODEL,
    language: options.Language = None,
    normalizer: options.Normalizer = "basic",
    batch_size: options.BatchSize = None,
    speech_detection: options.SpeechDetection = True,
    fallback: options.Fallback = True,
    streaming: Annotated[
        bool, Option("--streaming", help="Run each clip as a stream, and report its latency too.")
    ] = False,
    aligner: Annotated[
        str | None, Option(help="With --streaming: the model that times the references' words.")
    ] = None,
) -> None:
    """Transcribe a manifest and score the result."""
    from zoo.evaluation.runs import read_labelled

    zoo.text.get_normalizer(normalizer)
    utterances = read_labelled(manifest)
    if not is_remote(folder := as_path(output_dir)):
        folder.mkdir(parents=True, exist_ok=True)
    search |= {"speech_detection": speech_detection, "fallback": fallback}
    evaluation = zoo.evaluation.evaluate(
        zoo.load(model),
        utterances,
        language=language,
        normalizer=normalizer,
        batch_size=batch_size,
        show_progress=True,
        streaming=streaming,
        aligner=aligner,
        **search,
    )
    evaluation.save(output_dir, model=model, manifest=str(manifest), language=language, **search)
    print(*filter(None, [evaluation.score, evaluation.hotwords, evaluation.streaming]), sep="\n")
    if unread := evaluation.unreadable:
        raise ZooError(
            f"{len(unread)} clips could not be read, and count as empty: {some(unread)}."
        )


def score(
    ref: Annotated[Path, Argument(help="References: a manifest, `id text` lines, or .trn.")],
    hyp: Annotated[Path, Argument(help="Hypotheses, in any of the same forms.")],
    normalizer: options.Normalizer = "basic",
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Score hypotheses against references, paired by id."""
    references, hypotheses = zoo.data.read_transcripts(ref), zoo.data.read_transcripts(hyp)
    result = zoo.evaluation.score(references, hypotheses, normalizer)
    print(json.dumps(dataclasses.asdict(result)) if as_json else result)


def compare(
    runs: Annotated[list[str], Argument(help="Folders that zoo evaluate wrote.")],
    plot: Annotated[
        Path | None,
        Option(help="Draw the streaming runs' WER against latency: .png, .svg or .pdf."),
    ] = None,
) -> None:
    """Show evaluations side by side."""
    comparison = zoo.evaluation.compare(runs)
    print(comparison)
    if plot is not None:
        zoo.evaluation.plot_latency(comparison, plot)


def plot(
    audio: Annotated[Path, Argument(help="A short clip.")],
    models: Annotated[
        list[str], Option("--model", help="As for transcribe. Repeat it for a panel each.")
    ],
    output: Annotated[Path, Option(help="A .png, .svg or .pdf file.")],
) -> None:
    """Draw which frames of a clip a model takes each token from."""
    alignments = {model: zoo.load(model).alignment(audio) for model in models}
    zoo.evaluation.plot_alignments(alignments, output)
