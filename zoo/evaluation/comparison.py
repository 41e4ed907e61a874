"""Saved evaluations side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from zoo.errors import ZooError
from zoo.evaluation.runs import FORMAT_VERSION
from zoo.files import PathLike, as_path, read_versioned

LATENCIES = {"first_token": "First token", "stable_text": "Stable text", "final": "Final"}


@dataclass(frozen=True)
class Comparison:
    runs: dict[str, dict[str, Any]]
    """Each folder's results.json."""

    def __str__(self) -> str:
        rows = [{"Run": name} | _cells(results) for name, results in self.runs.items()]
        headings = {heading: heading for row in rows for heading in row}
        widths = {x: max(len(row.get(x, "")) for row in [headings, *rows]) for x in headings}
        return "\n".join(
            "  ".join(row.get(x, "-").ljust(width) for x, width in widths.items()).rstrip()
            for row in [headings, *rows]
        )


def compare(folders: Sequence[PathLike]) -> Comparison:
    for folder in folders:
        if not (as_path(folder) / "results.json").is_file():
            raise ZooError(f"{folder} has no results.json. Give the --output-dir of zoo evaluate.")
    return Comparison(
        {str(x): read_versioned(as_path(x) / "results.json", FORMAT_VERSION) for x in folders}
    )


def _cells(results: dict[str, Any]) -> dict[str, str]:
    cells = {"WER": f"{results['wer']:.2f}", "CER": f"{results['cer']:.2f}"}
    cells |= {"Words": str(results["words"]), "Normalizer": results["normalizer"]}
    if (streaming := results.get("streaming")) is None:
        return cells
    cells["Chunk ms"] = f"{streaming['chunk_ms']:g}"
    for key, name in LATENCIES.items():
        if streaming[key]:
            cells[f"{name} ms"] = "{median:.0f} / {p90:.0f}".format(**streaming[key]["total"])
    return cells | {
        "Revisions": str(streaming["revisions"]),
        "RTF": f"{streaming['real_time_factor']:.3f}",
    }
