"""Transcribes a manifest and scores the result."""

import dataclasses
import logging
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from zoo.data.manifests import Utterance, read_manifest
from zoo.errors import AudioError, ZooError, some
from zoo.evaluation.error_rates import Score, score
from zoo.evaluation.hotwords import HotwordScore, score_hotwords
from zoo.evaluation.latency import StreamingScore
from zoo.evaluation.report import render_report
from zoo.evaluation.streaming import WordTimes, stream_clips
from zoo.files import PathLike, as_path, write_json, write_json_lines, write_text
from zoo.inference import Recognizer, Transcript, load
from zoo.inference.formats import listed_parts
from zoo.progress import transcription_bar
from zoo.text import PhonemeTokenizer, Tokenizer, get_normalizer
from zoo.text.hotwords import as_hotwords

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
STREAMING_ONLY = {"aligner", "endpoint_ms", "second_pass", "second_pass_weight"}


@dataclass(frozen=True)
class Evaluation:
    score: Score
    rows: list[dict[str, Any]]
    """For each utterance: id, text, reference, language, duration, and error if it was unread."""
    seconds: float
    """Spent on reading and transcribing, compilation included."""
    unpronounced: Sequence[str] = ()
    """For a phoneme model: the ids that were left out, since the lexicon lacks a word of theirs."""
    hotwords: HotwordScore | None = None
    streaming: StreamingScore | None = None

    @property
    def unreadable(self) -> list[str]:
        """The ids whose audio could not be read. They are scored as empty hypotheses."""
        return [row["id"] for row in self.rows if "error" in row]

    def save(self, folder: PathLike, **notes: Any) -> None:
        """Writes results.json, with `notes` in it, hypotheses.jsonl and report.html."""
        results = dataclasses.asdict(self.score) | notes
        if self.score.metric == "per":
            results |= {"per": self.score.wer, "unpronounced": list(self.unpronounced)}
        if self.hotwords is not None:
            results["hotword_score"] = dataclasses.asdict(self.hotwords)
        if self.streaming is not None:
            results["streaming"] = dataclasses.asdict(self.streaming)
        results |= {
            "audio_seconds": round(sum(row["duration"] for row in self.rows), 2),
            "elapsed_seconds": round(self.seconds, 2),
            "unreadable": self.unreadable,
            "format_version": FORMAT_VERSION,
        }
        write_json_lines(as_path(folder) / "hypotheses.jsonl", self.rows)
        write_json(as_path(folder) / "results.json", results)
        write_text(as_path(folder) / "report.html", render_report(results, self.rows))


def read_labelled(manifest: PathLike) -> list[Utterance]:
    """A manifest whose utterances all have a reference."""
    if not (utterances := list(read_manifest(manifest))):
        raise ZooError(f"{manifest} is empty.")
    if bare := [utterance.id for utterance in utterances if utterance.text is None]:
        raise ZooError(f"{manifest}: {len(bare)} utterances have no text to score: {some(bare)}.")
    return utterances


def evaluate(
    recognizer: Recognizer | PathLike,
    manifest: PathLike | Sequence[Utterance],
    *,
    language: str | None = None,
    normalizer: str = "basic",
    batch_size: int | None = None,
    show_progress: bool = False,
    streaming: bool = False,
    aligner: Recognizer | PathLike | None = None,
    **options: Any,
) -> Evaluation:
    """A model that can be told a language gets `language`, or else each utterance's own.

    `options` are those of `Recognizer.transcribe`. Each utterance's own hotwords join any there.
    With `streaming` they are those of `Recognizer.streams`, and `batch_size` streams run at once.
    The `aligner` times the references' words, in place of the model itself.
    """
    get_normalizer(normalizer)
    for name in (options | {"aligner": aligner}).keys() & STREAMING_ONLY:
        if not streaming and (name != "aligner" or aligner):
            raise ZooError(f"The option {name} is for streams. Add --streaming, or leave it out.")
    if not isinstance(recognizer, Recognizer):
        recognizer = load(recognizer)
    utterances = manifest if isinstance(manifest, list | tuple) else read_labelled(str(manifest))
    tokenizer, listed = written_by(recognizer, options), [utterance.id for utterance in utterances]
    utterances = scorable(utterances, tokenizer)
    options = with_own_hotwords(utterances, options)
    times = WordTimes(recognizer, aligner, utterances) if streaming else None
    began, latency = time.perf_counter(), None
    if times is None:
        rows = transcribe_rows(
            recognizer, utterances, language, show_progress, batch_size=batch_size, **options
        )
        seconds = time.perf_counter() - began
    else:
        each, slots = _stream_options(recognizer, utterances, language, options), batch_size or 1
        with transcription_bar(len(utterances), show_progress) as (_, advance):
            streamed, chunk_ms = stream_clips(recognizer, utterances, each, slots, advance)
        rows = [
            _row(x, result, tokenizer) for x, (result, _) in zip(utterances, streamed, strict=True)
        ]
        seconds = time.perf_counter() - began
        latency = dataclasses.replace(
            times.score(utterances, streamed), chunk_ms=chunk_ms, streams=slots
        )
    unscored = {*listed} - {row["id"] for row in rows}
    listed_score = None
    if (lists := options.get("hotwords")) is not None:
        references, hypotheses = ([row[key] for row in rows] for key in ("reference", "text"))
        each = lists if isinstance(lists, list) else [lists] * len(rows)
        listed_score = score_hotwords(references, hypotheses, each, normalizer)
    overall = score_rows(rows, tokenizer, normalizer)
    return Evaluation(overall, rows, seconds, sorted(unscored), listed_score, latency)


def written_by(recognizer: Recognizer, options: dict[str, Any]) -> Tokenizer | None:
    """The tokenizer whose units are scored. With a lexicon, a phoneme model writes words."""
    return recognizer.tokenizer if options.get("lexicon") is None else None


def with_own_hotwords(utterances: Sequence[Utterance], options: dict[str, Any]) -> dict[str, Any]:
    """The options with one mapping of hotwords for all, or a list with one for each utterance."""
    given = options.get("hotwords")
    shared = None if given is None else as_hotwords(given)
    if not any(utterance.tags.get("hotwords") for utterance in utterances):
        return options | {"hotwords": shared}
    lists = []
    for utterance in utterances:
        own = utterance.tags.get("hotwords") or ()
        try:  # A table's cell holds them as text.
            own = as_hotwords(re.split("[,;|\n]", own) if isinstance(own, str) else own)
        except ZooError as error:
            raise ZooError(f"The hotwords of {utterance.id}: {error}") from None
        lists.append((shared or {}) | own)
    return options | {"hotwords": lists}


def transcribe_rows(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    language: str | None = None,
    show_progress: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """The rows of an `Evaluation`. A phoneme model's references are in its phones."""
    return sweep_rows(recognizer, utterances, [{}], language, show_progress, **options)[0]


def sweep_rows(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    weights: Sequence[Mapping[str, float]],
    language: str | None = None,
    show_progress: bool = False,
    **options: Any,
) -> list[list[dict[str, Any]]]:
    """Those rows for each of the weights."""
    languages, tokenizer = (
        _languages(recognizer, utterances, language),
        written_by(recognizer, options),
    )
    tried: list[list[dict[str, Any]]] = [[] for _ in weights]
    if recognizer.takes_speaker:
        options = {"speaker": [utterance.speaker or None for utterance in utterances]} | options
    with transcription_bar(len(utterances), show_progress) as (show, advance):
        clips = [utterance.clip for utterance in utterances]
        results = recognizer.sweep(clips, weights, language=languages, on_progress=show, **options)
        for utterance, own in zip(utterances, results, strict=True):
            if isinstance(own[0], AudioError):
                log.warning("%s", own[0])
            for rows, result in zip(tried, own, strict=True):
                rows.append(_row(utterance, result, tokenizer))
            advance()
    return tried


def _languages(
    recognizer: Recognizer, utterances: Sequence[Utterance], language: str | None
) -> list[str | None]:
    if language is not None or not recognizer.takes_language:
        return [language] * len(utterances)
    if odd := [
        f"{x.id} ({x.language})"
        for x in utterances
        if x.language and not recognizer.knows(x.language)
    ]:
        raise ZooError(f"The model lacks the language of {some(odd)}. Use codes such as en.")
    return [utterance.language or None for utterance in utterances]


def _stream_options(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    language: str | None,
    options: dict[str, Any],
) -> list[dict[str, Any]]:
    lists = options.get("hotwords")
    lists = lists if isinstance(lists, list) else [lists] * len(utterances)
    pairs = zip(_languages(recognizer, utterances, language), lists, strict=True)
    return [options | {"language": code, "hotwords": own} for code, own in pairs]


def score_rows(rows: list[dict[str, Any]], tokenizer: Tokenizer | None, normalizer: str) -> Score:
    references, hypotheses = ([row[key] for row in rows] for key in ("reference", "text"))
    if not isinstance(tokenizer, PhonemeTokenizer):
        return score(references, hypotheses, normalizer)
    return dataclasses.replace(score(references, hypotheses, "none"), metric="per")


def scorable(utterances: Sequence[Utterance], tokenizer: Tokenizer | None) -> list[Utterance]:
    """All of them. But a phoneme model can be scored only on words that its lexicon has."""
    if not isinstance(tokenizer, PhonemeTokenizer):
        return list(utterances)
    missing = [tokenizer.uncovered(utterance.text or "") for utterance in utterances]
    words = some(sorted(set[str]().union(*missing)), 20)
    if all(missing):
        raise ZooError(f"No utterance can be scored, since the lexicon lacks {words}.")
    if count := sum(map(bool, missing)):
        log.warning("Utterances not scored: %d, since the lexicon lacks %s.", count, words)
    return [utterance for utterance, lacks in zip(utterances, missing, strict=True) if not lacks]


def _row(
    utterance: Utterance, result: Transcript | AudioError, tokenizer: Tokenizer | None
) -> dict[str, Any]:
    row: dict[str, Any] = {"id": utterance.id, "text": "", "reference": utterance.text or ""}
    if isinstance(tokenizer, PhonemeTokenizer):
        row["reference"] = tokenizer.decode(tokenizer.encode(row["reference"]))
    if isinstance(result, AudioError):
        return {**row, "language": None, "duration": 0.0, "error": str(result)}
    row |= {"text": result.text, "language": result.language, "duration": result.duration}
    n_best = [listed_parts(dataclasses.asdict(x)) for x in result.n_best]
    return row | {"n_best": n_best} if n_best else row
