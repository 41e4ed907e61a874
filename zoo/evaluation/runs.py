"""Transcribes a manifest and scores the result."""

import dataclasses
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from zoo.data.manifests import Utterance, read_manifest
from zoo.errors import AudioError, ZooError, some
from zoo.evaluation.error_rates import Score, score
from zoo.evaluation.report import render_report
from zoo.files import PathLike, as_path, write_json, write_json_lines, write_text
from zoo.inference import Recognizer, Transcript, load
from zoo.progress import transcription_bar
from zoo.text import PhonemeTokenizer, Tokenizer, get_normalizer

log = logging.getLogger(__name__)
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Evaluation:
    score: Score
    rows: list[dict[str, Any]]
    """For each utterance: id, text, reference, language, duration, and error if it was unread."""
    seconds: float
    """Spent on reading and transcribing, compilation included."""
    unpronounced: Sequence[str] = ()
    """For a phoneme model: the ids that were left out, since the lexicon lacks a word of theirs."""

    @property
    def unreadable(self) -> list[str]:
        """The ids whose audio could not be read. They are scored as empty hypotheses."""
        return [row["id"] for row in self.rows if "error" in row]

    def save(self, folder: PathLike, **notes: Any) -> None:
        """Writes results.json, with `notes` in it, hypotheses.jsonl and report.html."""
        results = dataclasses.asdict(self.score) | notes
        if self.score.metric == "per":
            results |= {"per": self.score.wer, "unpronounced": list(self.unpronounced)}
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
    **options: Any,
) -> Evaluation:
    """A model that can be told a language gets `language`, or else each utterance's own.

    `options` are those of `Recognizer.transcribe`.
    """
    get_normalizer(normalizer)
    if not isinstance(recognizer, Recognizer):
        recognizer = load(recognizer)
    utterances = manifest if isinstance(manifest, list | tuple) else read_labelled(str(manifest))
    tokenizer, listed = recognizer.tokenizer, [utterance.id for utterance in utterances]
    utterances = scorable(utterances, tokenizer)
    began = time.perf_counter()
    rows = transcribe_rows(
        recognizer, utterances, language, show_progress, batch_size=batch_size, **options
    )
    seconds, unscored = time.perf_counter() - began, {*listed} - {row["id"] for row in rows}
    return Evaluation(score_rows(rows, tokenizer, normalizer), rows, seconds, sorted(unscored))


def transcribe_rows(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    language: str | None = None,
    show_progress: bool = False,
    **options: Any,
) -> list[dict[str, Any]]:
    """The rows of an `Evaluation`. A phoneme model's references are in its phones."""
    languages, tokenizer, rows = [language] * len(utterances), recognizer.tokenizer, []
    if language is None and recognizer.takes_language:
        languages = [utterance.language or None for utterance in utterances]
        if odd := [
            f"{x.id} ({x.language})"
            for x in utterances
            if x.language and not recognizer.knows(x.language)
        ]:
            raise ZooError(f"The model lacks the language of {some(odd)}. Use codes such as en.")
    with transcription_bar(len(utterances), show_progress) as (show, advance):
        clips = [utterance.clip for utterance in utterances]
        results = recognizer.transcribe_each(clips, language=languages, on_progress=show, **options)
        for utterance, result in zip(utterances, results, strict=True):
            rows.append(_row(utterance, result))
            advance()
    if isinstance(tokenizer, PhonemeTokenizer):
        for row in rows:
            row["reference"] = tokenizer.decode(tokenizer.encode(row["reference"]))
    return rows


def score_rows(rows: list[dict[str, Any]], tokenizer: Tokenizer, normalizer: str) -> Score:
    references, hypotheses = ([row[key] for row in rows] for key in ("reference", "text"))
    if not isinstance(tokenizer, PhonemeTokenizer):
        return score(references, hypotheses, normalizer)
    return dataclasses.replace(score(references, hypotheses, "none"), metric="per")


def scorable(utterances: Sequence[Utterance], tokenizer: Tokenizer) -> list[Utterance]:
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


def _row(utterance: Utterance, result: Transcript | AudioError) -> dict[str, Any]:
    row = {"id": utterance.id, "text": "", "reference": utterance.text or ""}
    if isinstance(result, AudioError):
        log.warning("%s", result)
        return {**row, "language": None, "duration": 0.0, "error": str(result)}
    return {**row, "text": result.text, "language": result.language, "duration": result.duration}
