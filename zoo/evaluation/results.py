"""What an evaluation found."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zoo.audio.reading import duration_of
from zoo.data.manifests import Utterance, read_manifest
from zoo.data.transcripts import read_transcripts
from zoo.errors import AudioError, ZooError
from zoo.evaluation.aligned import Row
from zoo.evaluation.analysis import Analysis
from zoo.evaluation.error_rates import Score, score
from zoo.evaluation.folders import RESULTS, read_results, write_folder
from zoo.evaluation.hotwords import HotwordScore
from zoo.evaluation.rows import described
from zoo.evaluation.survey import survey
from zoo.files import PathLike, as_path

if TYPE_CHECKING:
    from zoo.evaluation.latency import StreamingScore


@dataclass(frozen=True)
class Evaluation:
    score: Score
    rows: list[Row]
    """The lines of hypotheses.jsonl."""
    seconds: float
    """Spent on reading and transcribing, compilation included."""
    unpronounced: Sequence[str] = ()
    """For a phoneme model: the ids that were left out, since the lexicon lacks a word of theirs."""
    hotwords: HotwordScore | None = None
    streaming: "StreamingScore | None" = None
    in_noise: dict[float, Score] = field(default_factory=dict)
    """By the ratio of speech to added noise, in decibels."""
    terms: Sequence[str] = ()
    record: dict[str, Any] = field(default_factory=dict)
    """What it was measured with, and what it used."""

    @classmethod
    def of_files(
        cls,
        references: PathLike,
        hypotheses: PathLike,
        normalizer: str | None = None,
    ) -> "Evaluation":
        """Of any system's transcripts. If the references are a manifest, its tags count too."""
        said, heard = read_transcripts(references), read_transcripts(hypotheses)
        overall = score(said, heard, normalizer)
        try:
            rows = [described(x) | _measured(x) for x in read_manifest(references)]
        except ZooError:
            rows = [{"id": name, "reference": text} for name, text in said.items()]
        rows = [row | {"text": heard[str(row["id"])]} for row in rows]
        record = {"model": Path(hypotheses).name, "manifest": str(references)}
        return cls(overall, rows, 0, record=record)

    @property
    def unreadable(self) -> list[str]:
        """The ids whose audio could not be read. They are scored as empty hypotheses."""
        return [row["id"] for row in self.rows if "error" in row]

    @functools.cached_property
    def analysis(self) -> dict[str, Any]:
        """The buckets, accuracies and confusions, as results.json has them."""
        return Analysis(self.rows, self.score.normalizer, self.terms).summary()

    def save(self, folder: PathLike, audio: bool = True, **notes: Any) -> dict[str, Any]:
        """Writes the folder, with `notes` in results.json, and returns what that holds."""
        is_taken = (as_path(folder) / RESULTS).exists() and not self.seconds
        if is_taken and read_results(folder).get("elapsed_seconds"):
            raise ZooError(f"{folder} holds a model's evaluation. Choose another --output-dir.")
        results = dataclasses.asdict(self.score)
        if self.score.metric == "per":
            results |= {"per": self.score.wer, "unpronounced": list(self.unpronounced)}
        for name, part in ("hotword_score", self.hotwords), ("streaming", self.streaming):
            if part is not None:
                results[name] = dataclasses.asdict(part)
        if self.in_noise:
            results["in_noise"] = [
                {"snr": snr, "rate": x.error, "interval": x.interval}
                for snr, x in self.in_noise.items()
            ]
        heard = sum(row.get("duration", 0) for row in self.rows)
        results |= {
            "audio_seconds": round(heard, 2),
            "elapsed_seconds": round(self.seconds, 2),
            "real_time_factor": round(self.seconds / heard, 5) if heard and self.seconds else None,
            "unreadable": self.unreadable,
        }
        return write_folder(
            folder, results | self.record | notes, self.rows, self.terms, audio=audio
        )

    def __str__(self) -> str:
        noisy = [
            f"In noise at {snr:g} dB: {x.metric.upper()} {x.error:.2f}%"
            for snr, x in self.in_noise.items()
        ]
        return "\n".join(
            map(str, filter(None, [self.score, self.hotwords, self.streaming, *noisy]))
        )


def _measured(utterance: Utterance) -> Row:
    try:
        return {
            "duration": duration_of(utterance.clip),
            "estimated_snr": survey(utterance.clip).snr,
        }
    except AudioError:
        return {}
