"""Tells which file a Kaldi or Lhotse shell command reads. No command is ever run."""

import re
import shlex
from pathlib import PurePath

from zoo.errors import ZooError

_FILE = r"(?P<file>-|[^-\0][^\0]*)"
_VALUE = r"[^\0]+"
_SOX = (
    rf"(?:(?:-[trbec]|--(?:type|rate|bits|encoding|channels)) {_VALUE} "
    rf"|-[trbec]{_VALUE} |-[DGRqs12]+ |-V\d? |--(?:no-dither|ignore-length|guard) )*"
)
_SPH2PIPE = rf"(?:-[pua] |-f {_VALUE} |-c (?P<from_1>[12]) )*"
_FLAC = r"(?:-[cdsfF]+ |--(?:decode|stdout|silent|totally-silent|force) )*"
_FFMPEG = (
    rf"(?:-(?:f|ar|ac|ab|b:a|acodec|c:a|sample_fmt|loglevel|v|threads) {_VALUE} "
    r"|-(?:y|vn|nostdin|nostats|hide_banner) )"
)
# Each word ends with a space here, and with a NUL when matched, since a path may hold spaces.
_COMMANDS = {
    "cat": f"{_FILE} ",
    "sph2pipe": f"{_SPH2PIPE}{_FILE} ",
    "flac": f"{_FLAC}{_FILE} {_FLAC}",
    "sox": rf"{_SOX}{_FILE} {_SOX}- (?:remix (?:-|(?P<from_1>[1-9]\d*)) |channels 1 |dither "
    r"|rate (?:-[a-zA-Z] )*[\d.]+k? )*",
    "ffmpeg": rf"{_FFMPEG}*-i {_FILE} (?:{_FFMPEG}|-map_channel 0\.0\.(?P<from_0>\d+) )*"
    r"(?:-|pipe:1?|/dev/stdout) ",
}
_PATTERNS = {name: re.compile(words.replace(" ", r"\x00")) for name, words in _COMMANDS.items()}


def file_of(command: str) -> tuple[str, int | None]:
    """The file and the channel, from 0, of a pipe that only decodes, resamples or picks one."""
    stages = [_stage(stage) for stage in command.strip().removesuffix("|").split("|")]
    files = [match["file"] if match else None for match in stages]
    piped = [file in ("-", "pipe:", "pipe:0") for file in files]
    if not files[0] or piped[0] or not all(piped[1:]) or re.search(r"[;&<>$`*]", command):
        raise ZooError(
            f"commands are never run, and {command!r} is not one of {', '.join(_COMMANDS)} merely "
            "reading a file. Write its output to a file, and list that"
        )
    channels = (
        int(number) - first
        for match in filter(None, stages)
        for first in (0, 1)
        if (number := match.groupdict().get(f"from_{first}"))
    )
    return files[0], next(channels, None)


def _stage(command: str) -> re.Match[str] | None:
    try:
        program, *words = shlex.split(command)
    except ValueError:
        return None
    pattern = _PATTERNS.get(PurePath(program).name)
    return pattern.fullmatch("".join(f"{word}\0" for word in words)) if pattern else None
