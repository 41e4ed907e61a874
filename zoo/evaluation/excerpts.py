"""A few seconds of audio around an error, small enough to embed in a page."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import soundfile

from zoo.audio.reading import Clip, read_audio
from zoo.errors import AudioError
from zoo.evaluation.categories import Error

SECONDS, RATE = 8, 16_000


def excerpts(errors: Sequence[Error]) -> list[str | None]:
    """A data URL for each error whose audio can be read."""
    clips = list(map(_around, errors))
    with ThreadPoolExecutor() as executor:
        urls = dict(zip(distinct := {*clips}, executor.map(_encoded, distinct), strict=True))
    return [urls[clip] for clip in clips]


def _around(error: Error) -> Clip | None:
    row, span = error.one.row, error.span
    if "clip" not in row:
        return None
    clip, whole = Clip(**row["clip"]), row.get("duration") or SECONDS
    if whole <= SECONDS:
        return replace(clip, duration=whole)
    middle = whole * (span.start + len(span.said) / 2) / max(len(error.one.said), 1)
    if segments := row.get("segments"):
        ends = np.cumsum([0, *(len(error.one.words(x["text"])) for x in segments)])
        places = np.stack([ends[:-1] + 0.25, ends[1:] - 0.25], 1).ravel()
        times = [x[edge] for x in segments for edge in ("start", "end")]
        middle = float(np.interp(span.heard_start + min(len(span.heard), 4) / 2, places, times))
    start = min(max(middle - SECONDS / 2, 0), whole - SECONDS)
    return replace(clip, offset=clip.offset + start, duration=SECONDS)


def _encoded(clip: Clip | None) -> str | None:
    try:
        if clip is None or not len(samples := read_audio(clip, RATE)):
            return None
    except AudioError:
        return None
    settings = {"format": "MP3", "bitrate_mode": "CONSTANT", "compression_level": 0.9}
    soundfile.write(file := io.BytesIO(), samples.clip(-1, 1), RATE, **settings)
    return "data:audio/mpeg;base64," + base64.b64encode(file.getvalue()).decode()
