"""Takes recordings through an engine, batch by batch, and puts their transcripts together."""

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from zoo.errors import AudioError
from zoo.inference.batching import Job, Piece, form_batches, pad_batch, read_pools
from zoo.inference.engines import Engine, Recognized
from zoo.inference.guidance import Guidance
from zoo.inference.packing import packed, unpacked
from zoo.inference.transcript import SURE_OF_LANGUAGE, Passage, Transcript
from zoo.inference.words import passage_of
from zoo.models import Variables
from zoo.storage.bundle import ModelSpec
from zoo.text import Tokenizer

log = logging.getLogger(__name__)
POOLED_BATCHES, USUAL_POOL = (4, 8), 32
"""The fewest and most batches of whole pieces that are sorted together, and the usual pieces."""


@dataclass(frozen=True)
class Run:
    spec: ModelSpec
    engine: Engine
    guidance: Guidance
    variables: Variables
    devices: int
    weights: Sequence[Mapping[str, Any]]
    """Each recording gets a transcript under each of these changes to its options."""
    warns_of_loops: bool

    @property
    def _rate(self) -> int:
        return self.spec.model.front_end.sample_rate

    def results(
        self, jobs: Iterable[Job], batch_size: int | None, on_progress: Callable[[float], object]
    ) -> Iterator[list[Transcript | AudioError]]:
        rows, done = batch_size or self.devices * self.engine.usual_rows(self._rate), 0
        size = min(max(USUAL_POOL, rows * POOLED_BATCHES[0]), rows * POOLED_BATCHES[1])

        def recognize(pieces: list[Piece]) -> Iterator[int]:
            batches = form_batches(pieces, self.spec, self.engine, batch_size, self.devices)
            return executor.map(lambda batch: self._recognize(*batch), batches)

        # A second batch keeps the device busy while the first waits for memory or for the host.
        with ThreadPoolExecutor(2) as executor:
            for pieces, finished in read_pools(jobs, self.spec, size):
                packs = bool(pieces) and pieces[0].options.pack
                for samples in recognize(packed(pieces, self.spec) if packs else pieces):
                    done += samples
                    on_progress(done / self._rate)
                if packs:  # Whisper often stops at a change of speaker, or skips one.
                    list(recognize([x for x in pieces if not x.job.passages[x.start][0].text]))
                list(recognize(list(_in_doubted_languages(pieces))))
                pieces.clear()  # Frees their audio before the next pool is read.
                yield from map(self._transcripts, finished)

    def _recognize(self, pieces: list[Piece], batch_size: int) -> int:
        """Adds each piece's text to its job, and returns the number of samples done."""
        length = self.engine.padded_length(len(pieces[0].samples))
        batch = pad_batch([piece.samples for piece in pieces], length, batch_size, self.devices)
        heard, tried = self.engine.listen(self.variables, *batch), []
        for changes in self.weights:
            options = [dataclasses.replace(piece.options, **changes) for piece in pieces]
            tried.append(self.engine.recognize(self.variables, heard, *batch, options))
        tokenizer = self.guidance.tokenizer_for(pieces[0].options)
        return sum(self._record(x, own, tokenizer) for x, *own in zip(pieces, *tried, strict=True))

    def _record(self, piece: Piece, results: Sequence[Recognized], tokenizer: Tokenizer) -> int:
        if piece.parts:
            each = zip(*(unpacked(piece, x, self.spec, tokenizer) for x in results), strict=True)
            pairs = zip(piece.parts, each, strict=True)
            return sum(self._record(part, own, tokenizer) for (_, part), own in pairs)
        if results[0].looping and self.warns_of_loops:
            span = piece.start / self._rate, (piece.start + len(piece.samples)) / self._rate
            message = "%s, %.1f to %.1f s: the text repeats itself or never ends."
            log.warning(message, piece.job.source, *span)
        piece.job.passages[piece.start] = [
            passage_of(x, piece.samples, piece.start, piece.options, self.spec, tokenizer)
            for x in results
        ]
        return len(piece.samples)

    def _transcripts(self, job: Job) -> list[Transcript | AudioError]:
        passages = [job.passages[start] for start in sorted(job.passages)]
        facts = job.samples / self._rate, job.options.language, job.options.n_best or 0
        return [
            job.error or Transcript.of([x[n] for x in passages], *facts)
            for n in range(len(self.weights))
        ]


def _in_doubted_languages(pieces: list[Piece]) -> Iterator[Piece]:
    """The pieces that left their recording's language on weak evidence, set to keep to it."""
    for piece in pieces:
        own = piece.job.passages[piece.start][0]
        if piece.options.language is None and own.text and not _is_sure(own):
            passages = {start: tried[0] for start, tried in piece.job.passages.items()}
            earlier = [
                start for start in passages if start < piece.start and _is_sure(passages[start])
            ]
            if earlier and (language := passages[max(earlier)].language) != own.language:
                yield piece._replace(options=dataclasses.replace(piece.options, language=language))


def _is_sure(passage: Passage) -> bool:
    chance = passage.language_probabilities.get(str(passage.language), 1)
    return bool(passage.text) and chance >= SURE_OF_LANGUAGE
