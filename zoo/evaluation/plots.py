"""Pictures of alignments, and of error rates against latency."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from zoo.errors import ZooError, unknown
from zoo.evaluation.comparison import Comparison
from zoo.files import PathLike, atomically
from zoo.inference.alignment import Alignment

log = logging.getLogger(__name__)
FORMATS = (".png", ".svg", ".pdf")
COLUMNS = 3
# Tokens stay text: they are not read as formulas, and an SVG leaves them to the viewer's fonts.
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}


def plot_alignments(alignments: Mapping[str, Alignment], path: PathLike) -> None:
    """Draws what `Recognizer.alignment` returns, in a panel under each title."""
    columns = min(len(alignments), COLUMNS)
    rows, most = -(-len(alignments) // columns), max(len(x.tokens) for x in alignments.values())
    with _drawing(path, 4 * columns, rows * (1.2 + 0.15 * max(most, 8))) as figure:
        for place, (title, (tokens, weights, seconds)) in enumerate(alignments.items(), 1):
            axes = figure.add_subplot(rows, columns, place, title=title, xlabel="Seconds")
            if weights.size:
                extent = 0, weights.shape[1] * seconds, -0.5, len(tokens) - 0.5
                axes.imshow(
                    weights,
                    "Blues",
                    aspect="auto",
                    vmin=0,
                    vmax=1,
                    origin="lower",
                    extent=extent,
                    interpolation="nearest",
                )
            axes.set_yticks(range(len(tokens)), [token.replace(" ", "_") for token in tokens])
            if not tokens:
                axes.text(0.5, 0.5, "No text", ha="center", transform=axes.transAxes)


def plot_latency(comparison: Comparison, path: PathLike) -> None:
    """A point for each streaming run, at the median latency of its stable text, with a bar to the
    90th percentile. Runs of one model are joined, and an offline run is a level line."""
    timed = {
        name: x
        for name, x in comparison.runs.items()
        if (x.get("streaming") or {}).get("stable_text")
    }
    if not timed:
        raise ZooError("None of these runs has a latency. Make some with zoo evaluate --streaming.")
    colours, curves = dict[str, str](), defaultdict[str, list[tuple[float, float]]](list)
    with _drawing(path, 6.4, 4) as figure:
        metric = next(iter(timed.values()))["metric"]
        axes = figure.add_subplot(
            xlabel="Latency of stable text, ms (median to 90th percentile)",
            ylabel=f"{metric.upper()}, %",
        )
        for name, results in comparison.runs.items():
            model, error = str(results.get("model", name)), results[results["metric"]]
            colour = colours.setdefault(model, f"C{len(colours)}")
            if name in timed:
                spread = results["streaming"]["stable_text"]["total"]
                curves[model].append(point := (spread["median"], error))
                axes.errorbar(
                    *point,
                    xerr=[[0], [spread["p90"] - point[0]]],
                    color=colour,
                    linewidth=0.6,
                    capsize=3,
                )
                label = f"{Path(name).name} ({results['streaming']['chunk_ms']:g} ms)"
                axes.annotate(label, point, (5, 5), textcoords="offset points")
            elif "streaming" not in results:
                axes.axhline(error, color=colour, linestyle=":")
                axes.annotate(
                    Path(name).name,
                    (0.01, error),
                    (0, 3),
                    axes.get_yaxis_transform(),
                    "offset points",
                )
        for model, points in curves.items():
            line = zip(*sorted(points), strict=True)
            axes.plot(*line, "o-", color=colours[model], label="/".join(Path(model).parts[-2:]))
        axes.margins(0.1)
        axes.legend()


@contextmanager
def _drawing(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise unknown("picture format", suffix, FORMATS)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        yield (figure := Figure((width, height), layout="constrained"))
        with atomically(Path(path)) as partial, warnings.catch_warnings(record=True) as complaints:
            warnings.simplefilter("always")
            figure.savefig(partial, dpi=100)
    if suffix != ".svg" and any("Glyph" in str(x.message) for x in complaints):
        log.warning("Matplotlib's font lacks some of these characters. Write an .svg file.")
