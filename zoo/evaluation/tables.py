"""Rows of text as a table for a terminal, for Markdown or for a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

Table = Sequence[Mapping[str, str]]
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")


def as_text(rows: Table) -> str:
    headings = {heading: heading for row in rows for heading in row}
    widths = {x: max(len(row.get(x, "")) for row in [headings, *rows]) for x in headings}
    return "\n".join(
        "  ".join((row.get(x) or "-").ljust(width) for x, width in widths.items()).rstrip()
        for row in [headings, *rows]
    )


def as_markdown(rows: Table) -> str:
    headings = list(rows[0])
    cells = (
        [re.sub(r"([\\|<>*`\[\]])", r"\\\1", " ".join(row[x].split())) for x in headings]
        for row in rows
    )
    return "".join(f"| {' | '.join(x)} |\n" for x in (headings, ["---"] * len(headings), *cells))


def as_csv(rows: Table, headings: Sequence[str]) -> str:
    """With the mark by which Excel knows UTF-8, and an apostrophe before any formula."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(headings)
    writer.writerows(
        ["'" * bool(_FORMULA.match(row[x])) + row[x] for x in headings] for row in rows
    )
    return "\ufeff" + text.getvalue()
