"""Pictures of alignments."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from zoo.errors import unknown
from zoo.files import PathLike, atomically
from zoo.inference.alignment import Alignment

log = logging.getLogger(__name__)
FORMATS = (".png", ".svg", ".pdf")
COLUMNS = 3
# Tokens stay text: they are not read as formulas, and an SVG leaves them to the viewer's fonts.
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}


def plot_alignments(alignments: Mapping[str, Alignment], path: PathLike) -> None:
    """Draws what `Recognizer.alignment` returns, in a panel under each title."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise unknown("picture format", suffix, FORMATS)
    columns = min(len(alignments), COLUMNS)
    rows, most = -(-len(alignments) // columns), max(len(x.tokens) for x in alignments.values())
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure((4 * columns, rows * (1.2 + 0.15 * max(most, 8))), layout="constrained")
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
        with atomically(Path(path)) as partial, warnings.catch_warnings(record=True) as complaints:
            warnings.simplefilter("always")
            figure.savefig(partial, dpi=100)
    if suffix != ".svg" and any("Glyph" in str(x.message) for x in complaints):
        log.warning("Matplotlib's font lacks some of these characters. Write an .svg file.")
