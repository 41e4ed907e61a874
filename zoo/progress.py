"""Progress bars, on stderr, shown only in a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

console = Console(stderr=True, soft_wrap=True)


def progress_bar(wanted: bool = True) -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left"),
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # Results then scroll past above the bar.
        disable=not (wanted and console.is_terminal),
        speed_estimate_period=120,
    )


@contextmanager
def transcription_bar(
    recordings: int, wanted: bool
) -> Iterator[tuple[Callable[[float], None], Callable[[], None]]]:
    """Yields what to call with the seconds of audio done, and what to call after each recording."""
    with progress_bar(wanted) as bar:
        task = bar.add_task("Transcribing", total=recordings)
        yield (
            lambda seconds: bar.update(task, description=f"Transcribed {seconds / 60:.1f} min"),
            lambda: bar.advance(task),
        )
