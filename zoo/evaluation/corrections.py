"""errors.csv, in which a user corrects the suggested categories."""

from collections.abc import Sequence
from pathlib import Path

from zoo.data.transcripts import find_header, read_table
from zoo.errors import ZooError
from zoo.evaluation.categories import CATEGORIES, Error
from zoo.evaluation.tables import as_csv
from zoo.files import read_lines

COLUMNS = (
    "category",
    "status",
    "id",
    "before",
    "reference",
    "hypothesis",
    "after",
    "suggested",
    "key",
)
NEEDED = ("key", "category", "suggested")


def errors_csv(errors: Sequence[Error]) -> str:
    own = ("category", "status", "suggested", "key")
    rows = [
        {x: getattr(one, x) for x in own} | one.texts | {"id": one.one.row["id"]} for one in errors
    ]
    return as_csv(rows, COLUMNS)


def read_corrections(path: Path) -> dict[str, str]:
    """The categories that differ from their suggestion, by key."""
    if not (header := find_header(read_lines(path), lambda names: {*NEEDED} <= {*names})):
        raise ZooError(f"{path} needs the columns {', '.join(NEEDED)}, as errors.csv has them.")
    given, places = dict[str, str](), [header.names.index(name) for name in NEEDED]
    corrections = {}
    for number, cells in read_table(path, header, "utf-8-sig"):
        key, category, suggested = (_plain(cells[place]) for place in places)
        if not key and not suggested:  # A note or a total.
            continue
        if not key or given.setdefault(key, category) != category:
            fault = (
                "its key is on an earlier line, with another category" if key else "it has no key"
            )
            raise ZooError(f"{path}, line {number}: {fault}.")
        if category != suggested:
            corrections[key] = category
    return corrections


def _plain(cell: str) -> str:
    name = " ".join(cell.removeprefix("'").replace("_", " ").casefold().split())
    return name.removesuffix("s") if name.removesuffix("s") in CATEGORIES else name
