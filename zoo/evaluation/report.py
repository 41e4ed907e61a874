"""One self-contained page with a run's summary, buckets, errors and alignments."""

from collections.abc import Sequence
from typing import Any

import jinja2

from zoo.evaluation.analysis import Analysis
from zoo.evaluation.categories import CATEGORIES, Error
from zoo.evaluation.error_rates import UNITS
from zoo.text.scripts import join_texts

MOST_UTTERANCES = 20_000


def render_report(
    results: dict[str, Any], analysis: Analysis, errors: Sequence[Error], audio: bool
) -> str:
    sounds: Sequence[str | None] = [None] * len(errors)
    if audio and errors:
        from zoo.evaluation.excerpts import excerpts

        sounds = excerpts(errors)
    groups: dict[str, list[Any]] = {name: [] for name in CATEGORIES}
    for error, sound in zip(errors, sounds, strict=True):
        groups.setdefault(error.category or "no category", []).append((error, sound))
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("zoo.evaluation", "page"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return pages.get_template("report.html").render(
        results=results, units=UNITS[results["metric"]], groups=groups, utterances=_listed(analysis)
    )


def _listed(analysis: Analysis) -> list[dict[str, Any]]:
    """What the page's script draws, a screenful at a time. Of a large run, the worst."""
    errors, lengths = analysis.tally.errors.tolist(), analysis.tally.lengths.tolist()
    listed = []
    for number in sorted(range(len(errors)), key=lambda n: -errors[n])[:MOST_UTTERANCES]:
        one = analysis.aligned[number]
        spans = [
            [join_texts(x.said), join_texts(x.heard)] if x.is_error else join_texts(x.said)
            for x in one.spans
        ]
        listed.append(
            {
                "id": one.row["id"],
                "errors": errors[number],
                "length": lengths[number],
                "seconds": round(one.row.get("duration", 0), 1),
                "tags": [f"{name}: {value}" for name, value in one.tags.items()],
                "spans": spans,
            }
        )
    return listed
