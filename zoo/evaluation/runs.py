"""Transcribes a manifest and scores the result."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax

from zoo.data.manifests import Utterance
from zoo.errors import ZooError
from zoo.evaluation import journal
from zoo.evaluation.added_noise import AddedNoise
from zoo.evaluation.aligned import Row, texts_of
from zoo.evaluation.folders import refuse_to_overwrite
from zoo.evaluation.hotwords import HotwordScore, score_hotwords
from zoo.evaluation.latency import StreamingScore, Timeline
from zoo.evaluation.passes import Passes
from zoo.evaluation.provenance import digest, provenance
from zoo.evaluation.results import Evaluation
from zoo.evaluation.rows import described, has_times, read_labelled, scorable, score_rows
from zoo.evaluation.streaming import WordTimes
from zoo.evaluation.transcribing import options_of, with_own_options, written_by
from zoo.files import PathLike, as_path, is_remote, remove_folder
from zoo.hosts import on_every_host, on_first_host
from zoo.inference import Recognizer, load
from zoo.text import get_normalizer
from zoo.text.hotwords import as_hotwords

STREAMING_ONLY = {"aligner", "endpoint_ms", "second_pass", "second_pass_weight"}


def evaluate(
    recognizer: Recognizer | PathLike,
    manifest: PathLike | Sequence[Utterance],
    *,
    output_dir: PathLike | None = None,
    normalizer: str | None = None,
    terms: PathLike | Iterable[str] = (),
    snr: float | Sequence[float] = (),
    noise: PathLike | None = None,
    audio: bool = True,
    batch_size: int | None = None,
    show_progress: bool = False,
    streaming: bool = False,
    aligner: Recognizer | PathLike | None = None,
    notes: dict[str, Any] | None = None,
    **options: Any,
) -> Evaluation:
    """Hosts that have been joined share out the utterances, so each has to call it alike.

    Args:
        recognizer: Or anything that `zoo.load` takes.
        manifest: Its utterances need a text.
        output_dir: Where to save the result. A run that was interrupted there goes on.
        normalizer: By default "chinese" for Chinese references, and "basic" for others.
        terms: A file or a list of domain terms to report on. They do not steer the search.
        snr: Ratios of speech to added noise, in decibels. Each takes a further pass.
        noise: A manifest or a folder of the noise to add. By default it is white.
        audio: Whether the report plays the sampled errors.
        batch_size: Pieces at a time or, with `streaming`, streams at once.
        show_progress: Whether a terminal gets a bar.
        streaming: Runs each clip as a stream, and measures its latency.
        aligner: Times the references' words for that, in place of the model itself.
        notes: Further keys for results.json.
        options: Those of `Recognizer.transcribe`, or of `Recognizer.streams`. Without a `language`,
            each utterance has its own. Its own hotwords join any here.
    """
    get_normalizer(normalizer or "basic")
    utterances, terms, added = (
        read_labelled(manifest),
        list(as_hotwords(terms)),
        AddedNoise.of(noise, snr),
    )
    _check_streaming(streaming, options | {"aligner": aligner}, added)
    folder = None if output_dir is None else _output_folder(output_dir, manifest)
    if not isinstance(recognizer, Recognizer):
        recognizer = load(recognizer)
    record, tokenizer = provenance(recognizer, options), written_by(recognizer, options)
    listed, utterances = [x.id for x in utterances], scorable(utterances, tokenizer)
    options = with_own_options(
        recognizer, utterances, {"speaker": None} | options if streaming else options
    )
    times = WordTimes(recognizer, aligner, utterances) if streaming else None
    if not streaming and any(map(has_times, utterances)):
        options["word_timestamps"] = True
    settings = [record, repr(recognizer.model), streaming and (batch_size or 1)]
    passes = Passes(
        recognizer, utterances, options, settings, added, streaming, batch_size, show_progress
    )
    shares = on_every_host(lambda: passes.run(journal.Journal(folder)))

    _, surveys, heard = zip(*sorted(x for share in shares for x in share["clips"]), strict=True)
    known = [
        described(x, tokenizer) | {"estimated_snr": level}
        for x, (_, level) in zip(utterances, surveys, strict=True)
    ]
    rows, *noisy = (
        [x | _without_timing(y) for x, y in zip(known, own, strict=True)]
        for own in zip(*heard, strict=True)
    )
    overall = score_rows(rows, tokenizer, normalizer)
    record |= _usage(shares) | ({"noise": added.source} if added.levels else {})
    record["manifest"] = None if isinstance(manifest, list | tuple) else str(manifest)
    record["data_sha256"] = digest(
        sorted((x.id, x.text, own[0]) for x, own in zip(utterances, surveys, strict=True))
    )
    evaluation = Evaluation(
        overall,
        rows,
        max(sum(own[0]["seconds"] for _, _, own in share["clips"]) for share in shares),
        sorted({*listed} - {x.id for x in utterances}),
        _hotword_score(rows, options, overall.normalizer),
        _latency(times, utterances, [own[0] for own in heard], batch_size or 1) if times else None,
        {
            x: score_rows(own, tokenizer, normalizer)
            for x, own in zip(added.levels, noisy, strict=True)
        },
        terms,
        record | (notes or {}),
    )
    if folder is not None:
        on_first_host(lambda: _finish(evaluation, folder, audio))
    return evaluation


def _finish(evaluation: Evaluation, folder: Path, audio: bool) -> None:
    evaluation.save(folder, audio)
    remove_folder(folder / journal.FOLDER)


def _check_streaming(streaming: bool, options: dict[str, Any], added: AddedNoise) -> None:
    for name in sorted(options.keys() & STREAMING_ONLY):
        if not streaming and options[name] is not None:
            raise ZooError(f"The option {name} is for streams. Add --streaming, or leave it out.")
    if streaming and added.levels:
        raise ZooError(
            "--snr does not go with --streaming. --chunk-ms gives a native stream's text."
        )


def _output_folder(name: PathLike, manifest: Any) -> Path:
    """One that cannot be written fails before the work, and not after it."""
    folder = as_path(name)
    if not isinstance(manifest, list | tuple):
        refuse_to_overwrite(folder, manifest)
    if not is_remote(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _without_timing(heard: Row) -> Row:
    return {name: x for name, x in heard.items() if name not in ("seconds", "timeline", "chunk_ms")}


def _usage(shares: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "hosts": len(shares),
        "devices": jax.device_count(),
        "compile_seconds": round(max(share["compiling"] for share in shares), 2),
        "peak_memory_mb": {
            x: max(share["memory"][x] for share in shares) for x in shares[0]["memory"]
        },
    }


def _hotword_score(
    rows: list[Row], options: dict[str, Any], normalizer: str
) -> HotwordScore | None:
    if options["hotwords"] is None:
        return None
    lists = (options_of(options, number)["hotwords"] for number in range(len(rows)))
    return score_hotwords(*texts_of(rows), lists, normalizer)


def _latency(
    times: WordTimes, utterances: Sequence[Utterance], heard: list[Row], streams: int
) -> StreamingScore:
    score = times.score(utterances, [Timeline.restored(x["timeline"]) for x in heard])
    return dataclasses.replace(score, chunk_ms=heard[0]["chunk_ms"], streams=streams)
