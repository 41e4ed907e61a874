"""zoo stream."""

import contextlib
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import zoo
from zoo.cli import options
from zoo.errors import AudioError, ZooError
from zoo.files import json_line

if TYPE_CHECKING:
    from zoo.inference import Stream, Update

log = logging.getLogger(__name__)
PIECES_PER_SECOND, MOST_LAG_SECONDS = 50, 10


@options.with_search(*options.STREAMING, *options.SEARCH)
def stream(
    search: dict[str, Any],
    audio: Annotated[str, Argument(help="A file, or - for raw samples on stdin.")],
    model: options.Model,
    format: Annotated[
        Literal["txt", "jsonl"] | None,
        Option(help="txt, the default, has a line for each utterance, and jsonl for each update."),
    ] = None,
    sample_rate: Annotated[int | None, Option(help="Of stdin. Default: 16000.")] = None,
    channels: Annotated[int | None, Option(min=1, max=8, help="Of stdin. Default: 1.")] = None,
    encoding: Annotated[
        Literal["s16le", "s32le", "f32le", "u8"] | None, Option(help="Of stdin. Default: s16le.")
    ] = None,
    real_time: Annotated[
        bool, Option("--real-time", help="Take the audio no faster than it was spoken.")
    ] = False,
    language: options.Language = None,
    prompt: options.Prompt = None,
    speech_detection: options.SpeechDetection = True,
) -> None:
    """Turn audio into text as it arrives. Ctrl-C finishes the text and stops."""
    from zoo.audio.conversion import check_rate
    from zoo.audio.pcm import PcmPipe
    from zoo.audio.reading import read_pieces
    from zoo.audio.records import exists
    from zoo.files import as_path

    format = options.format_for(search, format)
    pipe, rate = None, 16_000 if sample_rate is None else sample_rate
    if audio == "-":
        if sys.stdin.isatty():
            raise ZooError("Pipe in raw samples: arecord -t raw -f S16_LE -r 16000 | zoo stream -")
        try:
            check_rate(rate)
        except AudioError as error:
            raise AudioError(f"Cannot read stdin: {error}.") from None
        pipe = PcmPipe(sys.stdin.fileno(), encoding or "s16le", channels or 1)
    elif sample_rate or channels or encoding:
        raise ZooError(
            "--sample-rate, --channels and --encoding describe stdin. A file has its own."
        )
    elif not exists(as_path(audio)):
        raise AudioError(f"There is no file {audio}.")
    elif audio.lower().endswith((".raw", ".pcm")):
        raise AudioError(f"Raw samples come by stdin: zoo stream - --sample-rate N < {audio}")
    recognizer, updates = zoo.load(model), list["Update"]()
    search |= {"language": language, "prompt": prompt, "speech_detection": speech_detection}
    live = recognizer.stream(updates.append, **search)
    with _interruptible() as stopped, _records(live) if format == "jsonl" else _lines() as show:
        if pipe is None:
            rate = recognizer.sample_rate
            pieces = read_pieces(audio, rate, rate // PIECES_PER_SECOND)
        else:
            pieces = pipe.pieces(stopped.is_set)
        try:
            for piece in _paced(pieces, rate) if real_time else pieces:
                live.feed(piece, rate)
                while updates:
                    show(updates.pop(0))
                if stopped.is_set():
                    break
        except AudioError as error:
            raise AudioError(f"{error} Check --encoding." if encoding else str(error)) from None
        finally:  # Audio that breaks off keeps the text up to there.
            live.finish()
            for update in updates:
                show(update)


def _paced(pieces: Iterable[Any], rate: int) -> Iterator[Any]:
    due = time.monotonic()
    for piece in pieces:
        due += len(piece) / rate
        time.sleep(max(due - time.monotonic(), 0))
        yield piece


@contextlib.contextmanager
def _interruptible() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, and a second stops the program."""
    stopped, usual = threading.Event(), signal.getsignal(signal.SIGINT)

    def stop(*_: object) -> None:
        stopped.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, stop)
    try:
        yield stopped
    finally:
        signal.signal(signal.SIGINT, usual)


@contextlib.contextmanager
def _records(live: "Stream") -> Iterator[Callable[["Update"], None]]:
    """A line for each update that brings news."""
    from zoo.inference.formats import update_fields

    last = "", ""

    def show(update: "Update") -> None:
        nonlocal last
        if last != (last := (update.text, update.stable)) or update.endpoint or update.final:
            fields = update_fields(update, live.transcript if update.final else None)
            print(json_line(fields), end="", flush=True)

    yield _warning_of_lag(show)


@contextlib.contextmanager
def _lines() -> Iterator[Callable[["Update"], None]]:
    """A line for each utterance on stdout. A terminal shows the one under way, dim if unstable."""
    from rich.live import Live
    from rich.text import Text

    from zoo.progress import console

    printed = 0

    def show(update: "Update") -> None:
        nonlocal printed
        if (update.endpoint or update.final) and (len(update.text) > printed or not printed):
            line.update("", refresh=True)
            print(update.text[printed:].strip(), flush=True)
            printed = len(update.text)
        first = max(printed, len(update.text) - 4 * console.width)
        text = Text(update.text[first:].lstrip())
        text.stylize("dim", max(len(text) - len(update.text) + len(update.stable), 0))
        line.update(text, refresh=True)

    line = Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()
    )
    with line if console.is_terminal else contextlib.nullcontext():
        yield _warning_of_lag(show)


def _warning_of_lag(show: Callable[["Update"], None]) -> Callable[["Update"], None]:
    spent = 0.0

    def watched(update: "Update") -> None:
        nonlocal spent
        if (spent := spent + update.compute) > update.time + MOST_LAG_SECONDS:
            log.warning("This model is slower than speech here. Raise --chunk-ms to keep up.")
            spent = -float("inf")
        show(update)

    return watched
