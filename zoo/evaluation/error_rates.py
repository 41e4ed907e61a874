"""Corpus word and character error rates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from zoo.errors import ZooError, some
from zoo.text import get_normalizer, is_unspaced

Texts = Mapping[str, str] | Sequence[str]


@dataclass(frozen=True)
class Score:
    """Rates are in percent, of errors summed over the corpus. The counts of edits are in words."""

    wer: float
    cer: float
    words: int
    substitutions: int
    deletions: int
    insertions: int
    characters: int
    utterances: int
    normalizer: str
    metric: str
    """Which rate suits the references: "cer" for unspaced scripts, else "wer".

    With "per" the texts are phones, so the words that it counts are phones too.
    """

    @property
    def error(self) -> float:
        return self.cer if self.metric == "cer" else self.wer

    def __str__(self) -> str:
        name, units = ("PER", "phones") if self.metric == "per" else ("WER", "words")
        wer = (
            f"{name} {self.wer:.2f}% of {self.words} {units} ({self.substitutions} substitutions, "
            f"{self.deletions} deletions, {self.insertions} insertions)"
        )
        if self.metric == "per":
            return f"{wer}; utterances {self.utterances}"
        cer = f"CER {self.cer:.2f}% of {self.characters} characters"
        rates = f"{cer}; {wer}" if self.metric == "cer" else f"{wer}; {cer}"
        return f"{rates}; utterances {self.utterances}; normalizer {self.normalizer}"


def score(references: Texts, hypotheses: Texts, normalizer: str = "basic") -> Score:
    """Scores texts paired by id, or by position. Every text must have its partner."""
    normalize = get_normalizer(normalizer)
    pairs = [(normalize(left), normalize(right)) for left, right in _pair(references, hypotheses)]
    totals: Counter[str] = Counter()
    for reference, hypothesis in pairs:
        said, heard = reference.split(), hypothesis.split()
        space = "" if is_unspaced([reference or hypothesis]) else " "
        totals.update(_edits(said, heard), words=len(said), characters=len(space.join(said)))
        totals["wrong_characters"] += Levenshtein.distance(space.join(said), space.join(heard))
    edits = {kind: totals[kind] for kind in ("substitutions", "deletions", "insertions")}
    return Score(
        wer=100 * sum(edits.values()) / max(totals["words"], 1),
        cer=100 * totals["wrong_characters"] / max(totals["characters"], 1),
        words=totals["words"],
        characters=totals["characters"],
        utterances=len(pairs),
        normalizer=normalizer,
        metric="cer" if is_unspaced(reference for reference, _ in pairs) else "wer",
        **edits,
    )


def _edits(said: list[str], heard: list[str]) -> dict[str, int]:
    """Of the shortest edit scripts, counts the one with the most correct words, as sclite does."""
    unit = len(said) + 1  # A substitution costs a trifle more, so the remainder counts them.
    cost = Levenshtein.distance(said, heard, weights=(unit, unit, unit + 1))
    errors, substitutions = divmod(cost, unit)
    deletions = (errors - substitutions + len(said) - len(heard)) // 2
    insertions = errors - substitutions - deletions
    return {"substitutions": substitutions, "deletions": deletions, "insertions": insertions}


def _pair(references: Texts, hypotheses: Texts) -> list[tuple[str, str]]:
    said, heard = _by_id(references), _by_id(hypotheses)
    if not said:
        raise ZooError("There are no references to score against.")
    faults = [
        f"{len(names)} of the {side} have no {other}: {some(names)}."
        for side, other, names in (
            ("references", "hypothesis", [name for name in said if name not in heard]),
            ("hypotheses", "reference", [name for name in heard if name not in said]),
        )
        if names
    ]
    if faults:
        raise ZooError(" ".join(faults))
    for name, text in (*said.items(), *heard.items()):
        if not isinstance(text, str):
            raise ZooError(f"Scoring takes strings, but {name} is a {type(text).__name__}.")
    return [(text, heard[name]) for name, text in said.items()]


def _by_id(texts: Texts) -> dict[str, str]:
    if isinstance(texts, Mapping):
        return {str(name): text for name, text in texts.items()}
    listed = [texts] if isinstance(texts, str) else texts
    return {f"number {place}": text for place, text in enumerate(listed, 1)}
