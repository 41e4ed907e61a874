"""One self-contained page with a run's summary and its worst utterances."""

from typing import Any

import jinja2
from rapidfuzz.distance import Levenshtein

from zoo.text import get_normalizer

MOST_UTTERANCES = 500


def render_report(results: dict[str, Any], rows: list[dict[str, Any]]) -> str:
    normalize = get_normalizer(results["normalizer"])
    space = "" if results["metric"] == "cer" else " "

    def units(text: str) -> list[str]:
        words = normalize(text).split()
        return words if space else list("".join(words))

    def align(row: dict[str, Any]) -> dict[str, Any]:
        said, heard = units(row["reference"]), units(row["text"])
        edits = Levenshtein.editops(said, heard)
        spans = [
            (
                op.tag,
                space.join(said[op.src_start : op.src_end]),
                space.join(heard[op.dest_start : op.dest_end]),
            )
            for op in edits.as_opcodes()
        ]
        return {"id": row["id"], "errors": len(edits), "length": len(said), "spans": spans}

    wrong = sorted((x for x in map(align, rows) if x["errors"]), key=lambda x: -x["errors"])
    pages = jinja2.Environment(loader=jinja2.PackageLoader("zoo.evaluation", "."), autoescape=True)
    return pages.get_template("report.html").render(
        results=results, wrong=len(wrong), worst=wrong[:MOST_UTTERANCES], space=space
    )
