"""The `zoo` command. Each subcommand imports what it needs, so that `--help` answers at once."""

import atexit
import gc
import io
import logging
import os
import re
import signal
import sys
from typing import Annotated

import typer

from zoo.cli import alignment, corpora, evaluation, inference, lm, reproduction, streaming, training
from zoo.components import import_components
from zoo.errors import ZooError
from zoo.progress import console

app = typer.Typer(
    help="Train, export and run speech-recognition models in JAX.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _import_components(
    modules: Annotated[
        list[str] | None,
        typer.Option("--import", help="A module that registers your own components. Repeatable."),
    ] = None,
) -> None:
    for module in modules or ():
        import_components(module)


for command in (
    inference.models,
    inference.transcribe,
    streaming.stream,
    alignment.align,
    corpora.prepare,
    training.shard,
    training.train,
    training.export,
    evaluation.evaluate,
    evaluation.score,
    evaluation.report,
    evaluation.compare,
    reproduction.reproduce,
    evaluation.plot,
):
    app.command()(command)
app.add_typer(lm.app, name="lm")


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.capitalize()}: " if record.levelno > logging.INFO else ""
        console.out(label + record.getMessage(), highlight=False)


def _quieten_orbax() -> None:
    """A failed save or load raises its error, but also prints tracebacks for every array."""
    for name in ("absl", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    report = sys.unraisablehook
    sys.unraisablehook = lambda event: (
        None if str(event.exc_value) == "Event loop is closed" else report(event)
    )


def main() -> None:
    gc.set_threshold(10_000)  # Importing and tracing make many objects, and little garbage.
    atexit.register(gc.freeze)  # Nor are they worth collecting on the way out.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Results are UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    log = logging.getLogger("zoo")
    log.handlers, log.propagate = [_AboveProgressBars()], False
    log.setLevel(logging.INFO)
    _quieten_orbax()
    if not console.is_terminal:
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app(prog_name="zoo")
    except Exception as error:
        if (message := _message_for(error)) is None:
            raise
        log.error("%s", message)
        sys.exit(1)
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            log.info("Interrupted. What was written is whole.")
        raise


def _message_for(error: Exception) -> str | None:
    """None for a fault of our own, which deserves its traceback."""
    if isinstance(error, FileExistsError):
        return f"{error.filename} is a file, where a folder is needed."
    if isinstance(error, NotADirectoryError):
        return f"{error.filename} lies under a file, where a folder is needed."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ZooError | OSError):
        return str(error)
    if isinstance(error, MemoryError) or re.search("RESOURCE_EXHAUSTED|Out of memory", str(error)):
        return (
            f"Out of memory ({str(error).partition(chr(10))[0][:200] or 'on the host'}). Lower "
            "--batch-size or --beam-size. For training, raise Mesh.accumulation or set "
            "Mesh.remat = 'layers': a run resumes with either."
        )
    return None
