"""One host's share of an evaluation, less what an interrupted run has done."""

import logging
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from zoo.data.manifests import Utterance
from zoo.evaluation.added_noise import AddedNoise
from zoo.evaluation.aligned import Row
from zoo.evaluation.journal import Journal
from zoo.evaluation.provenance import digest, peak_memory
from zoo.evaluation.streaming import stream_each
from zoo.evaluation.survey import survey
from zoo.evaluation.transcribing import OWN, hear_each, options_of
from zoo.inference import Recognizer
from zoo.inference.batching import READERS, map_ahead
from zoo.runtime import timed_compilations

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Passes:
    """The clips are heard as they are, and again at each level of added noise."""

    recognizer: Recognizer
    utterances: Sequence[Utterance]
    options: dict[str, Any]
    settings: Any
    """All that decides a transcript, but for the utterance itself."""
    noise: AddedNoise
    streaming: bool
    batch_size: int | None
    show_progress: bool

    def run(self, journal: Journal) -> dict[str, Any]:
        """For each of this host's utterances: its number, its survey, and what each pass heard."""
        own = [n for n in range(len(self.utterances)) if self._host_of(n) == jax.process_index()]
        surveys = list(map_ahead(survey, (self.utterances[n].clip for n in own), READERS))
        settings, keys = digest(self.settings), {}
        for number, found in zip(own, surveys, strict=True):
            one, chosen = self.utterances[number], options_of(self.options, number)
            told = [chosen.get(x) for x in OWN if isinstance(self.options.get(x), list)]
            timed = [one.tags.get(x) for x in ("words", "segments")]
            keys[number] = digest([settings, one.id, found.digest, told, timed])
        with timed_compilations() as compiling:
            try:
                heard = [self._pass(journal, keys, snr) for snr in (None, *self.noise.levels)]
            finally:
                journal.save()
        clips = list(zip(own, surveys, zip(*heard, strict=True), strict=True))
        return {"clips": clips, "compiling": sum(compiling), "memory": peak_memory()}

    def _speaker(self, number: int) -> str | None:
        """Where a model normalises each speaker's clips together, they are never parted."""
        return options_of(self.options, number).get("speaker")

    def _host_of(self, number: int) -> int:
        speaker = self._speaker(number)
        return (zlib.crc32(speaker.encode()) if speaker else number) % jax.process_count()

    def _pass(self, journal: Journal, keys: dict[int, str], snr: float | None) -> list[Row]:
        if snr is not None:
            noise = digest([snr, self.noise.clips])
            keys = {number: f"{key} {noise}" for number, key in keys.items()}
        lacking = {number for number, key in keys.items() if key not in journal.known}
        speakers = {*map(self._speaker, lacking)} - {None}
        left = [number for number in keys if number in lacking or self._speaker(number) in speakers]
        if len(left) < len(keys):
            log.info("Resuming: %d of %d utterances are done.", len(keys) - len(left), len(keys))
        last = time.perf_counter()
        for place, heard in self._hear(left, snr) if left else ():
            now = time.perf_counter()
            journal.add(keys[left[place]], heard | {"seconds": now - last})
            last = now
        return [journal.known[key] for key in keys.values()]

    def _hear(self, numbers: list[int], snr: float | None) -> Iterator[tuple[int, Row]]:
        utterances, shown = [self.utterances[n] for n in numbers], self.show_progress
        if self.streaming:
            each = [options_of(self.options, n) for n in numbers]
            return stream_each(self.recognizer, utterances, each, self.batch_size or 1, shown)
        rate = self.recognizer.sample_rate
        sources = [x.clip if snr is None else self.noise.over(x, snr, rate) for x in utterances]
        options = options_of(self.options, numbers) | {"batch_size": self.batch_size}
        heard = hear_each(self.recognizer, utterances, sources, [{}], shown, **options)
        return enumerate(row for (row,) in heard)
