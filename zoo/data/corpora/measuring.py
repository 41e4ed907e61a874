"""Gives each utterance a duration, and leaves out those whose audio cannot be read."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from zoo.audio.decoding import stated_duration
from zoo.audio.reading import Clip, duration_of, read_audio
from zoo.data.manifests import Utterance
from zoo.errors import AudioError

log = logging.getLogger(__name__)
THREADS, CHUNK = 16, 2048
OPENED = 100_000
"""Past this many utterances of a split, a file of known duration has only to exist."""
OVERSHOOT = 0.5
"""Seconds. Rounded times may pass the end of a file by a little."""


def measured(utterances: Iterable[Utterance], failures: Counter[str]) -> Iterator[Utterance]:
    """Logs each fault once, and counts in `failures` the utterances that it cost."""
    utterances, overlong = iter(utterances), False
    with ThreadPoolExecutor(THREADS) as pool:
        for done in itertools.count(0, CHUNK):
            if not (chunk := list(itertools.islice(utterances, CHUNK))):
                return
            untimed = {utterance.audio for utterance in chunk if utterance.duration is None}
            lengths = {
                path: pool.submit(_length, path, path in untimed, done < OPENED)
                for path in dict.fromkeys(utterance.audio for utterance in chunk)
            }
            for utterance in chunk:
                try:
                    left = _seconds_left(utterance, lengths[utterance.audio].result())
                except AudioError as error:
                    if str(error) not in failures:
                        log.error("%s", error)
                    failures[str(error)] += 1
                    continue
                if utterance.duration is None:
                    utterance = replace(utterance, duration=left)
                elif left is not None and utterance.duration > left + OVERSHOOT:
                    if not overlong:
                        message = "%s runs past the end of %s. Any such clip is cut to fit."
                        log.warning(message, utterance.id, utterance.audio)
                    utterance, overlong = replace(utterance, duration=left), True
                yield utterance


def _length(path: Path, needed: bool, opened: bool) -> float | None:
    """The file's duration, unless that is not needed and would take decoding all of it."""
    try:
        if needed:
            return duration_of(Clip(path))
        if not opened and path.is_file():
            return None
        if (length := stated_duration(path)) is None:
            read_audio(Clip(path, duration=0.01))
        return length
    except OSError as error:
        raise AudioError(f"Cannot read {path}: {error.strerror}.") from None


def _seconds_left(utterance: Utterance, length: float | None) -> float | None:
    if length is None:
        return None
    if utterance.offset >= length and utterance.offset:
        raise AudioError(
            f"Cannot read {utterance.audio}: the offset {utterance.offset} s lies past its end."
        )
    return length - utterance.offset
