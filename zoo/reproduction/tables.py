"""Our figures beside the published ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.evaluation.tables import as_csv, as_markdown, as_text
from zoo.files import write_text
from zoo.reproduction.entries import Entry


@dataclass(frozen=True)
class Outcome:
    entry: Entry
    folder: Path
    """Its evaluation, which `zoo compare` takes."""
    results: dict[str, Any]
    """Its results.json. Empty if it failed."""
    departures: list[str]
    """Why it is not comparable with the published figure."""
    failure: str | None = None

    @property
    def error(self) -> float | None:
        return self.results[self.results["metric"]] if self.results else None

    @property
    def note(self) -> str:
        if not self.results:
            return "failed"
        if self.departures:
            return f"not comparable: {'; '.join(self.departures)}"
        if (published := self.entry.published) is None:
            return "none published"
        return (
            f"{abs(gap := self.error - published):.2f} {'above' if gap > 0 else 'below'} published"  # type: ignore[operator]
        )

    def cells(self) -> dict[str, str]:
        low, high = self.results.get("interval") or (None, None)
        figures = {
            "Ours": self.error,
            "95% from": low,
            "95% to": high,
            "Published": self.entry.published,
        }
        return {
            "Entry": self.entry.name,
            "Metric": self.results.get("metric", "").upper(),
            **{name: "" if x is None else f"{x:.2f}" for name, x in figures.items()},
            "Utterances": str(self.results.get("utterances", "")),
            "Normalizer": self.results.get("normalizer", ""),
            "Note": self.note,
            "Source": self.entry.source,
        }


@dataclass(frozen=True)
class Table:
    rows: list[Outcome]

    def __str__(self) -> str:
        return as_text(
            [{k: x for k, x in row.cells().items() if k != "Source"} for row in self.rows]
        )

    def save(self, stem: Path) -> None:
        cells = [row.cells() for row in self.rows]
        write_text(stem.with_name(f"{stem.name}.md"), as_markdown(cells))
        write_text(stem.with_name(f"{stem.name}.csv"), as_csv(cells, list(cells[0])))
