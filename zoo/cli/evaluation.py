"""zoo evaluate, score, report, compare and plot."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli import options
from zoo.defaults import DEFAULT_MODEL
from zoo.errors import ZooError, some

Terms = Annotated[
    Path | None, Option(help="A file of domain terms, one on each line, to report the accuracy on.")
]
Audio = Annotated[bool, Option(help="Put the audio of the sampled errors in the report.")]


@options.with_search(*options.STREAMING, *options.SEARCH)
def evaluate(
    search: dict[str, Any],
    manifest: Annotated[str, Argument(help="A manifest with reference texts.")],
    output_dir: Annotated[
        str, Option(help="Where results.json, hypotheses.jsonl, errors.csv and report.html go.")
    ],
    model: options.Model = DEFAULT_MODEL,
    language: options.Language = None,
    normalizer: options.Normalizer = None,
    terms: Terms = None,
    snr: Annotated[
        str | None,
        Option(metavar="DB,DB", help="Score again with noise added at each of these levels."),
    ] = None,
    noise: Annotated[
        str | None, Option(help="A manifest or a folder of the noise for --snr. Default: white.")
    ] = None,
    audio: Audio = True,
    batch_size: options.BatchSize = None,
    speech_detection: options.SpeechDetection = True,
    fallback: options.Fallback = True,
    pack: options.Pack = False,
    streaming: Annotated[
        bool, Option("--streaming", help="Run each clip as a stream, and report its latency too.")
    ] = False,
    aligner: Annotated[
        str | None, Option(help="With --streaming: the model that times the references' words.")
    ] = None,
) -> None:
    """Transcribe a manifest, score it and explain the errors. Run it again to go on after a stop.

    On a cluster, run it on every host.
    """
    try:
        levels = [float(level) for level in snr.split(",")] if snr else []
    except ValueError:
        raise ZooError(f"--snr takes decibels, such as 20,10,0, not {snr!r}.") from None
    zoo.join_hosts()
    evaluation = zoo.evaluation.evaluate(
        model,
        manifest,
        output_dir=output_dir,
        language=language,
        normalizer=normalizer,
        terms=terms or (),
        snr=levels,
        noise=noise,
        audio=audio,
        batch_size=batch_size,
        show_progress=True,
        streaming=streaming,
        aligner=aligner,
        speech_detection=speech_detection,
        fallback=fallback,
        pack=pack,
        **search,
    )
    print(evaluation)
    if unread := evaluation.unreadable:
        raise ZooError(f"Clips that could not be read, and count as empty: {some(unread)}.")


def score(
    ref: Annotated[Path, Argument(help="References: a manifest, `id text` lines, or .trn.")],
    hyp: Annotated[Path, Argument(help="Hypotheses, in any of the same forms.")],
    normalizer: options.Normalizer = None,
    baseline: Annotated[
        Path | None, Option(help="Another system's hypotheses, for a paired test against them.")
    ] = None,
    output_dir: Annotated[
        str | None, Option(help="Also write a folder with a report, as zoo evaluate does.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Score hypotheses against references, paired by id."""
    references, hypotheses = zoo.data.read_transcripts(ref), zoo.data.read_transcripts(hyp)
    result, gap = zoo.evaluation.score(references, hypotheses, normalizer), None
    if baseline is not None:
        others = zoo.data.read_transcripts(baseline)
        try:
            gap = zoo.evaluation.paired_test(references, others, hypotheses, normalizer)
        except ZooError as error:
            raise ZooError(f"{baseline}: {error}") from None
    if output_dir is not None:
        from zoo.evaluation.folders import refuse_to_overwrite

        refuse_to_overwrite(output_dir, ref, hyp)
        zoo.evaluation.Evaluation.of_files(ref, hyp, normalizer).save(output_dir)
    if as_json:
        tested = {"difference": dataclasses.asdict(gap)} if gap else {}
        print(json.dumps(dataclasses.asdict(result) | tested))
    else:
        print(f"{result}\nAgainst {baseline}: {gap}" if gap else result)


def report(
    run: Annotated[str, Argument(help="A folder that zoo evaluate wrote.")],
    categories: Annotated[
        Path | None, Option(help="A corrected copy of errors.csv. Default: the run's own.")
    ] = None,
    terms: Terms = None,
    seed: Annotated[int | None, Option(help="Draw another sample of errors.")] = None,
    audio: Audio = True,
) -> None:
    """Write a report again. It takes the error categories as you corrected them."""
    settings: dict[str, Any] = {"categories": categories, "terms": terms, "seed": seed}
    sample = zoo.evaluation.update_report(run, audio=audio, **settings)["error_sample"]
    for category, count in sample["categories"].items():
        print(f"{count:5}  {category or 'no category'}")
    print(f"Corrected: {sample['corrected']} of {sum(sample['categories'].values())}.")


def compare(
    runs: Annotated[list[str], Argument(help="Folders that zoo evaluate wrote.")],
    plot: Annotated[
        Path | None,
        Option(help="Draw the streaming runs' WER against latency: .png, .svg or .pdf."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show evaluations side by side. Each is tested against the first."""
    comparison = zoo.evaluation.compare(runs)
    print(json.dumps(dataclasses.asdict(comparison), ensure_ascii=False) if as_json else comparison)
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
