"""An evaluation's folder: results.json, hypotheses.jsonl, errors.csv and report.html."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from zoo.errors import ZooError, some
from zoo.evaluation import journal
from zoo.evaluation.aligned import Row
from zoo.evaluation.analysis import Analysis
from zoo.evaluation.categories import sample
from zoo.evaluation.corrections import errors_csv, read_corrections
from zoo.evaluation.report import render_report
from zoo.files import (
    PathLike,
    as_path,
    checksum,
    copy,
    read_json_lines,
    read_versioned,
    write_json,
    write_json_lines,
    write_text,
)
from zoo.text.hotwords import as_hotwords

log = logging.getLogger(__name__)
FORMAT_VERSION = 1
RESULTS, HYPOTHESES, ERRORS, REPORT = (
    "results.json",
    "hypotheses.jsonl",
    "errors.csv",
    "report.html",
)


def read_results(folder: PathLike) -> dict[str, Any]:
    if not (path := as_path(folder) / RESULTS).is_file():
        if (as_path(folder) / journal.FOLDER).exists():
            raise ZooError(f"{folder} is unfinished. Run its zoo evaluate again to go on.")
        raise ZooError(f"{folder} has no {RESULTS}. Give the --output-dir of zoo evaluate.")
    results = read_versioned(path, FORMAT_VERSION)
    if lacking := sorted({"wer", "cer", "words", "metric", "normalizer"} - results.keys()):
        raise ZooError(f"{path} is not an evaluation's: it lacks {some(lacking)}.")
    return results


def read_hypotheses(folder: PathLike) -> list[Row]:
    rows = list(read_json_lines(path := as_path(folder) / HYPOTHESES))
    if not all(isinstance(row.get(x), str) for row in rows for x in ("id", "text", "reference")):
        raise ZooError(f"Each line of {path} needs an id, a text and a reference.")
    return rows


def refuse_to_overwrite(folder: PathLike, *inputs: PathLike) -> None:
    written = {(as_path(folder) / x).resolve() for x in (RESULTS, HYPOTHESES, ERRORS, REPORT)}
    for path in filter(lambda x: as_path(x).resolve() in written, inputs):
        raise ZooError(f"{path} would be overwritten. Choose another --output-dir.")


def write_folder(
    folder: PathLike,
    results: dict[str, Any],
    rows: Sequence[Row],
    terms: Iterable[str] = (),
    *,
    categories: PathLike | None = None,
    seed: int = 0,
    audio: bool = True,
) -> dict[str, Any]:
    """Adds the analysis to the results, and returns them. Corrections in the folder are kept."""
    folder, analysis = as_path(folder), Analysis(rows, results["normalizer"], terms)
    corrections = _corrections(folder, {x.key for x in analysis.errors}, categories)
    errors = sample(analysis.errors, seed, corrections)
    score = asdict(analysis.tally.score) | ({"metric": "per"} if "per" in results else {})
    results = results | score | analysis.summary() | {"format_version": FORMAT_VERSION}
    write_text(folder / ERRORS, errors_csv(errors))
    results["error_sample"] = {
        "sha256": checksum(folder / ERRORS),
        "seed": seed,
        "categories": dict(Counter(error.category for error in errors)),
        "corrected": sum(error.status == "corrected" for error in errors),
    }
    write_json_lines(folder / HYPOTHESES, rows)
    write_text(folder / REPORT, render_report(results, analysis, errors, audio))
    write_json(folder / RESULTS, results)
    return results


def update_report(
    folder: PathLike,
    *,
    categories: PathLike | None = None,
    terms: PathLike | Iterable[str] | None = None,
    seed: int | None = None,
    audio: bool = True,
) -> dict[str, Any]:
    """Analyses a saved evaluation again, with the categories as corrected. Returns its results.

    Args:
        folder: What `evaluate` wrote.
        categories: A corrected copy of its errors.csv. By default, that file itself.
        terms: A file or a list of domain terms, in place of the evaluation's own.
        seed: Draws another sample of errors.
        audio: Whether the page plays the sampled errors.
    """
    results, own = read_results(folder), as_path(folder) / ERRORS
    return write_folder(
        folder,
        results,
        read_hypotheses(folder),
        results.get("each_term", ()) if terms is None else as_hotwords(terms),
        categories=categories or (own if own.exists() else None),
        seed=results.get("error_sample", {}).get("seed", 0) if seed is None else seed,
        audio=audio,
    )


def _corrections(folder: Path, keys: set[str], categories: PathLike | None) -> dict[str, str]:
    """An errors.csv with anything that the next one might lack is first copied beside it."""
    path, own, written = folder / ERRORS, dict[str, str](), None
    given = read_corrections(as_path(categories)) if categories else {}
    if strange := sorted(given.keys() - keys):
        raise ZooError(f"{categories} corrects errors that {folder} lacks: {some(strange)}.")
    if not path.exists():
        return given
    try:
        own = read_corrections(path)
        written = read_results(folder).get("error_sample", {}).get("sha256")
    except ZooError as error:
        log.warning("%s", error)
    lost = sum(key not in keys or given.get(key, own[key]) != own[key] for key in own)
    if lost or written != checksum(path):
        copy(path, kept := path.with_name(f"errors-{checksum(path)[:8]}.csv"))
        log.info(
            "Your %s is kept as %s. Corrections that no longer apply: %d.", path, kept.name, lost
        )
    return own | given
