"""Saved evaluations side by side, each tested against the first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from zoo.errors import ZooError
from zoo.evaluation.analysis import Analysis
from zoo.evaluation.folders import read_hypotheses, read_results
from zoo.evaluation.significance import Difference, difference
from zoo.evaluation.spotting import Accuracy
from zoo.evaluation.tables import as_text
from zoo.files import PathLike

LATENCIES = {"first_token": "First token", "stable_text": "Stable text", "final": "Final"}
LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    runs: dict[str, dict[str, Any]]
    """Each folder's results.json."""
    accuracies: dict[str, dict[str, Accuracy]]
    """Each run's, on the numbers, and on the names and terms that any of the runs knows."""
    differences: dict[str, Difference]
    """From the first run, for those with its references and its normaliser."""
    notes: list[str]

    def __str__(self) -> str:
        table = as_text([{"Run": name} | self._cells(name) for name in self.runs])
        return "\n\n".join(filter(None, [table, "\n".join(self.notes)]))

    def _cells(self, name: str) -> dict[str, str]:
        results = self.runs[name]
        cells = {"WER": f"{results['wer']:.2f}", "CER": f"{results['cer']:.2f}"}
        if limits := results.get("interval"):
            cells[f"95% of {results['metric'].upper()}"] = "{:.2f}-{:.2f}".format(*limits)
        cells |= {"Words": str(results["words"]), "Normalizer": results["normalizer"]}
        for kind, own in self.accuracies[name].items():
            if own.said:
                cells[f"{kind.capitalize()} right"] = f"{own.accuracy:.1f}% of {own.said}"
        streaming = results.get("streaming") or {}
        if (factor := (streaming or results).get("real_time_factor")) is not None:
            cells["RTF"] = f"{factor:.3f}"
        if streaming:
            cells |= {
                "Chunk ms": f"{streaming['chunk_ms']:g}",
                "Revisions": str(streaming["revisions"]),
            }
        for key, title in LATENCIES.items():
            if streaming.get(key):
                cells[f"{title} ms"] = "{median:.0f} / {p90:.0f}".format(**streaming[key]["total"])
        return cells


def compare(folders: Sequence[PathLike]) -> Comparison:
    if isinstance(folders, str) or not folders:
        raise ZooError("Give a list of the folders that zoo evaluate wrote.")
    runs = {str(folder): read_results(folder) for folder in folders}
    analyses = {
        name: Analysis(sorted(read_hypotheses(name), key=lambda x: x["id"]), x["normalizer"])
        for name, x in runs.items()
    }
    names = set[str]().union(*(x.names for x in analyses.values()))
    terms = {term for x in runs.values() for term in x.get("each_term", ())}
    accuracies = {name: x.accuracies(names, terms) for name, x in analyses.items()}
    (first, base), *others = analyses.items()
    differences, notes = {}, []
    for name, own in others:
        if obstacle := _obstacle(base, own):
            notes.append(f"{name} cannot be tested against {first}: {obstacle}.")
            continue
        gap = differences[name] = difference(
            base.tally.errors, own.tally.errors, base.tally.lengths
        )
        verdict = (
            "within chance" if gap.p_value >= LEVEL else "better" if gap.points < 0 else "worse"
        )
        metric = runs[first]["metric"].upper()
        notes.append(f"{name} against {first}: {metric} {gap}: {verdict}.")
        if len({runs[x].get("data_sha256") for x in (first, name)} - {None}) > 1:
            notes.append(f"{name} has the references of {first}, but other audio.")
        if gap.points:
            better, worse = (name, first) if gap.points < 0 else (first, name)
            notes += [
                f"Watch out: {better} has a lower {metric} than {worse}, but {loss}."
                for loss in _losses(accuracies[worse], accuracies[better])
            ]
    return Comparison(runs, accuracies, differences, notes)


def _obstacle(base: Analysis, other: Analysis) -> str | None:
    one, two = ([(row["id"], row["reference"]) for row in x.rows] for x in (base, other))
    if one != two:
        return "their utterances or references differ"
    if base.tally.normalizer != other.tally.normalizer:
        return "their normalizers differ"
    return None


def _losses(before: dict[str, Accuracy], after: dict[str, Accuracy]) -> Iterator[str]:
    for kind, old in before.items():
        if after[kind].right < old.right:
            yield f"{kind} got worse: from {old.right} to {after[kind].right} right of {old.said}"
