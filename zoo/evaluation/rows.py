"""The lines of hypotheses.jsonl: what the manifest says of an utterance, and what was heard."""

import dataclasses
import itertools
import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rapidfuzz.distance import Levenshtein

from zoo.data.manifests import Utterance, read_manifest
from zoo.errors import AudioError, ZooError, some
from zoo.evaluation.aligned import Row, texts_of
from zoo.evaluation.drift import LONG_SECONDS
from zoo.evaluation.error_rates import Score, score
from zoo.files import PathLike
from zoo.text import PhonemeTokenizer, Tokenizer
from zoo.text.normalizers import basic
from zoo.text.scripts import split_words

if TYPE_CHECKING:
    from zoo.inference import Transcript

log = logging.getLogger(__name__)
NOT_GROUPS = {"translation", "hotwords", "names", "words", "segments", "reference"}
MOST_LAGS = 200


def read_labelled(manifest: PathLike | Sequence[Utterance]) -> list[Utterance]:
    """Utterances that each have an id of their own, and a reference."""
    if isinstance(manifest, str | os.PathLike):
        name, utterances = str(manifest), list(read_manifest(manifest))
    else:
        name, utterances = "The list of utterances", list(manifest)
    if not utterances:
        raise ZooError(f"{name} is empty.")
    if bare := [utterance.id for utterance in utterances if utterance.text is None]:
        raise ZooError(f"{name}: {len(bare)} utterances have no text to score: {some(bare)}.")
    if repeated := [x for x, count in Counter(x.id for x in utterances).items() if count > 1]:
        raise ZooError(f"{name} has these ids more than once: {some(repeated)}.")
    return utterances


def listed(tag: Any) -> Any:
    """A table's cell holds a list as text."""
    return re.split("[,;|\n]", tag) if isinstance(tag, str) else tag or ()


def described(utterance: Utterance, tokenizer: Tokenizer | None = None) -> Row:
    """A row with no hypothesis yet. A phoneme model's reference is in its phones."""
    reference = utterance.text or ""
    if isinstance(tokenizer, PhonemeTokenizer):
        reference = tokenizer.decode(tokenizer.encode(reference))
    given = {name.strip().lower(): value for name, value in utterance.tags.items()}
    if (starts := _timed(utterance, "segments")) and any(
        later[0] < earlier[1] - 0.05 for earlier, later in itertools.pairwise(starts)
    ):
        given.setdefault("overlap", True)
    given |= {"speaker": utterance.speaker, "language": utterance.language}
    tags = {
        name: value.strip() if isinstance(value, str) else value
        for name, value in given.items()
        if name not in NOT_GROUPS and isinstance(value, str | int | float) and str(value).strip()
    }
    clip = dataclasses.asdict(utterance.clip) | {"path": str(utterance.audio.absolute())}
    row = {"id": utterance.id, "text": "", "reference": reference, "tags": tags}
    row["clip"] = {name: value for name, value in clip.items() if value is not None}
    if isinstance(names := listed(given.get("names")), list | tuple) and names:
        row["names"] = list(map(str, names))
    return row


def heard_in(utterance: Utterance, result: "Transcript | AudioError") -> Row:
    if isinstance(result, AudioError):
        return {"text": "", "language": None, "duration": 0.0, "error": str(result)}
    row: Row = {"text": result.text, "language": result.language, "duration": result.duration}
    row["segments"] = [{"start": x.start, "end": x.end, "text": x.text} for x in result.segments]
    if result.n_best:
        from zoo.inference.formats import listed_parts

        row["n_best"] = [listed_parts(dataclasses.asdict(x)) for x in result.n_best]
    if result.duration >= LONG_SECONDS and (lags := _lags(utterance, result)):
        row["lags"] = lags
    return row


def has_times(utterance: Utterance) -> bool:
    return bool(utterance.tags.get("words") or utterance.tags.get("segments"))


def score_rows(rows: Sequence[Row], tokenizer: Tokenizer | None, normalizer: str | None) -> Score:
    if not isinstance(tokenizer, PhonemeTokenizer):
        return score(*texts_of(rows), normalizer)
    return dataclasses.replace(score(*texts_of(rows), "none"), metric="per")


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


def _timed(utterance: Utterance, tag: str) -> list[tuple[float, float, str]]:
    """The start, end and text of its `words` or `segments`, if that tag is a list of them."""
    key = "word" if tag == "words" else "text"
    try:
        return sorted((float(x["start"]), float(x["end"]), x[key]) for x in utterance.tags[tag])
    except (KeyError, TypeError, ValueError):
        return []


def _lags(utterance: Utterance, result: "Transcript") -> list[tuple[float, float]]:
    """For some right words with a known start: their share of the way, and how late they came."""

    def starts(timed: Any) -> list[tuple[str, float | None]]:
        words = ((start, split_words(basic(str(text)))) for start, text in timed)
        return [(x, None if n else start) for start, own in words for n, x in enumerate(own)]

    known = _timed(utterance, "words") or _timed(utterance, "segments")
    said = starts((start, text) for start, _, text in known)
    heard = starts((x.start, x.word) for x in result.words)
    edits = Levenshtein.editops([x for x, _ in said], [x for x, _ in heard])
    lags = [
        (round((x.a + n) / len(said), 6), round(written - spoken, 3))
        for x in edits.as_matching_blocks()
        for n in range(x.size)
        if (spoken := said[x.a + n][1]) is not None and (written := heard[x.b + n][1]) is not None
    ]
    return lags[:: len(lags) // MOST_LAGS + 1]
