"""Transcripts as files."""

import dataclasses
import html
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from zoo.errors import AudioError, ZooError, unknown
from zoo.files import json_line
from zoo.inference.streaming.streams import Update
from zoo.inference.subtitles import Cue, cues_of
from zoo.inference.textgrid import textgrid
from zoo.inference.transcript import Transcript

Format = Literal["txt", "jsonl", "srt", "vtt", "ctm", "textgrid"]
SUBTITLES = ("srt", "vtt")
FROM_WORDS = (*SUBTITLES, "ctm", "textgrid")


def render(
    result: Transcript | AudioError, format: Format, audio: str = "audio", words: bool = False
) -> str:
    """The text of a file. `audio` names the recording, and `words` lists even none in jsonl."""
    if format not in get_args(Format):
        raise unknown("format", format, get_args(Format))
    if isinstance(
        result, AudioError
    ):  # It still takes a line, so that lines and inputs stay in step.
        return {"txt": "\n", "jsonl": json_line({"audio": audio, "error": str(result)})}.get(
            format, ""
        )
    if format in FROM_WORDS and result.text and not result.words:
        raise ZooError(f"For {format}, transcribe with word_timestamps=True.")
    match format:
        case "txt":
            return result.text + "\n"
        case "jsonl":
            return json_line({"audio": audio, **_fields(result, words)})
        case "srt":
            return "".join(
                f"{n}\n{_cue(cue, ',', _plain)}" for n, cue in enumerate(cues_of(result), 1)
            )
        case "vtt":
            return "WEBVTT\n\n" + "".join(_cue(cue, ".", _escaped) for cue in cues_of(result))
        case "textgrid":
            return textgrid(result)
        case "ctm":
            name = "_".join(audio.split())
            return "".join(
                f"{name} 1 {x.start:.3f} {x.end - x.start:.3f} {x.word} {x.confidence:.3f}\n"
                for x in result.words
            )


def _fields(result: Transcript, words: bool) -> dict[str, Any]:
    fields = dataclasses.asdict(result)
    if result.no_speech_probability is None:
        del fields["no_speech_probability"], fields["language_probabilities"]
    if n_best := fields.pop("n_best"):
        fields["n_best"] = list(map(listed_parts, n_best))
    timed = [word for segment in fields["segments"] for word in segment.pop("words")]
    timed = [{name: x for name, x in word.items() if x != ()} for word in timed]
    return fields | ({"words": timed} if timed or words else {})


def update_fields(update: Update, whole: Transcript | None) -> dict[str, Any]:
    """A stream's last update also has the times of its transcript, and any n-best list."""
    fields = dataclasses.asdict(update) | {"time": round(update.time, 3)}
    del fields["compute"]
    return fields if whole is None else fields | _fields(whole, True)


def listed_parts(hypothesis: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Hypothesis` that the search had, rounded."""
    used = {name: x for name, x in hypothesis.items() if x is not None}
    return {name: round(x, 4) if isinstance(x, float) else x for name, x in used.items()}


def _cue(cue: Cue, decimal_mark: str, as_text: Callable[[str], str]) -> str:
    def clock(seconds: float) -> str:
        minutes, thousandths = divmod(int(seconds * 1000 + 1e-3), 60_000)
        rest = f"{thousandths / 1000:06.3f}".replace(".", decimal_mark)
        return f"{minutes // 60:02}:{minutes % 60:02}:{rest}"

    return "\n".join([f"{clock(cue.start)} --> {clock(cue.end)}", *map(as_text, cue.lines), "\n"])


def _plain(line: str) -> str:
    """SubRip has no escapes, so what players would take for markup becomes a lookalike."""
    return line.translate(str.maketrans("<>{}", "‹›｛｝"))


def _escaped(line: str) -> str:
    return html.escape(line, quote=False)


def output_names(audio: Sequence[str]) -> list[str]:
    """A separate name for each input: its stem, with its folders or suffix where stems collide."""
    inputs = [Path(os.path.abspath(name)) for name in audio]  # noqa: PTH100 (keeps a link's name)
    root = os.path.commonpath([path.parent for path in inputs])
    names = {path: path.stem for path in inputs}
    for longer in (lambda path: path.with_name(path.stem), lambda path: path):
        uses = Counter(name.casefold() for name in names.values())
        for path in [path for path in names if uses[names[path].casefold()] > 1]:
            names[path] = str(longer(path).relative_to(root))
    if len(set(names.values())) < len(names):
        raise ZooError("Two inputs would share an output file. Transcribe them separately.")
    return [names[path] for path in inputs]
