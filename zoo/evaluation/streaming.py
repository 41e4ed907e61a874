"""Runs a manifest's clips as streams, and times their text against the words that were spoken."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zoo.audio.boundaries import speech_bounds
from zoo.audio.pauses import frame_levels
from zoo.audio.reading import Clip, Waveform, read_blocks, read_pieces
from zoo.data.manifests import Utterance
from zoo.errors import AudioError, ZooError, some
from zoo.evaluation.aligned import Row
from zoo.evaluation.latency import StreamingScore, Timeline
from zoo.evaluation.rows import heard_in
from zoo.files import PathLike
from zoo.inference import Recognizer, Stream, Streams, Transcript, Word, load
from zoo.inference.forced_alignment import can_align
from zoo.progress import transcription_bar

log = logging.getLogger(__name__)
RATE = 16_000


def stream_each(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    own_options: Sequence[dict[str, Any]],
    slots: int,
    show_progress: bool,
) -> Iterator[tuple[int, Row]]:
    """Each clip's number and what was heard, with its "timeline", as soon as it ends.

    Neighbours with like options run at once.
    """
    with transcription_bar(len(utterances), show_progress) as (_, advance):
        for options, run in itertools.groupby(range(len(utterances)), own_options.__getitem__):
            streams, clips = (
                recognizer.streams(slots, **options),
                {n: utterances[n].clip for n in run},
            )
            for number, result, line in _run(streams, clips, recognizer.sample_rate):
                timed = {"timeline": vars(line), "chunk_ms": streams.chunk_ms}
                yield number, heard_in(utterances[number], result) | timed
                advance()


def _run(
    streams: Streams, clips: dict[int, Clip], rate: int
) -> Iterator[tuple[int, Transcript | AudioError, Timeline]]:
    """A new clip joins as soon as one leaves."""
    running: dict[int, tuple[Stream, Iterator[Waveform], Timeline]] = {}
    size = round(streams.chunk_ms * rate / 1000)
    while clips or running:
        for number in list(itertools.islice(clips, streams.free)):
            line, pieces = Timeline(), read_pieces(clips.pop(number), rate, size)
            running[number] = streams.open(line.add), pieces, line
        for number, (stream, pieces, _) in list(running.items()):
            try:
                stream.end() if (piece := next(pieces, None)) is None else stream.push(piece, rate)
            except AudioError as error:
                log.warning("%s", error)
                running.pop(number)[0].close()
                yield number, error, Timeline()
        streams.advance()
        for number in [x for x in running if running[x][0].latest.final]:
            stream, _, line = running.pop(number)
            yield number, stream.transcript, line


class WordTimes:
    """Of references: from the manifest's `words`, else by forced alignment."""

    def __init__(
        self,
        recognizer: Recognizer,
        aligner: Recognizer | PathLike | None,
        utterances: Sequence[Utterance],
    ) -> None:
        self._listed = {
            x.id: _listed(x) for x in utterances if isinstance(x.tags.get("words"), list | tuple)
        }
        self._model = (
            recognizer
            if aligner is None
            else aligner
            if isinstance(aligner, Recognizer)
            else load(aligner)
        )
        self._aligns = can_align(self._model.model)
        self.source = "the aligner" if isinstance(aligner, Recognizer) else str(aligner)
        self._is_own = aligner is None
        if self._is_own:
            self.source = "loudness and the model's own " + (
                "alignment" if self._aligns else "offline transcript"
            )
        if len(self._listed) == len(utterances):
            self.source = "the manifest"
        self._untimed: list[str] = []

    def score(self, utterances: Sequence[Utterance], lines: Sequence[Timeline]) -> StreamingScore:
        pairs = [(x, line) for x, line in zip(utterances, lines, strict=True) if line.events]
        spoken = {x.id: self._of(x) for x, _ in pairs}
        if self._is_own:
            spoken |= _calibrated(
                [(x, spoken[x.id]) for x, _ in pairs if spoken[x.id] and x.id not in self._listed]
            )
        score = StreamingScore.of([(line, spoken[x.id]) for x, line in pairs])
        if self._untimed:
            log.warning(
                "These clips cannot be aligned, so they have no latency: %s.", some(self._untimed)
            )
        return dataclasses.replace(score, word_times=self.source)

    def _of(self, utterance: Utterance) -> Sequence[Word]:
        if utterance.id in self._listed or not (utterance.text or "").strip():
            return self._listed.get(utterance.id, ())
        if not self._aligns:
            return self._model.transcribe(utterance.clip, word_timestamps=True).words
        try:
            return self._model.align(utterance.clip, utterance.text or "").words
        except ZooError:
            self._untimed.append(utterance.id)
            return ()


def _calibrated(clips: list[tuple[Utterance, Sequence[Word]]]) -> dict[str, Sequence[Word]]:
    """A model that writes late also aligns late, which would hide its latency.

    So speech starts and ends where the clip is loud, and the times between are moved by the median
    of how late the model put the start.
    """
    bounds = []
    for utterance, _ in clips:
        levels = [frame_levels(block, RATE) for block in read_blocks(utterance.clip, RATE)]
        bounds.append(speech_bounds(np.concatenate([*levels, [0.0]])))
    lags = [words[0].start - start for (_, words), (start, _) in zip(clips, bounds, strict=True)]
    lag, moved = float(np.median(lags or [0])), dict[str, Sequence[Word]]()
    for (utterance, words), (start, end) in zip(clips, bounds, strict=True):
        times = np.clip([(word.start - lag, word.end - lag) for word in words], start, end)
        times[0, 0], times[-1, 1] = start, end
        moved[utterance.id] = [
            Word(x.word, a, b, x.confidence) for x, (a, b) in zip(words, times, strict=True)
        ]
    return moved


def _listed(utterance: Utterance) -> list[Word]:
    try:
        return [
            Word(str(x["word"]), float(x["start"]), float(x["end"]), 1.0)
            for x in utterance.tags["words"]
        ]
    except (KeyError, TypeError, ValueError):
        raise ZooError(
            f"The words of {utterance.id} must each have a word, a start and an end."
        ) from None
