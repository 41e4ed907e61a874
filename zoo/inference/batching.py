"""Reads recordings ahead, cuts them into pieces, and groups pieces of like length into batches."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from zoo.audio.pauses import cut_at_pauses
from zoo.audio.reading import Source, Waveform, read_blocks
from zoo.errors import AudioError
from zoo.inference.engines import Engine
from zoo.inference.options import Options
from zoo.inference.transcript import Passage
from zoo.runtime import on_cpu, round_up
from zoo.storage.bundle import ModelSpec

READERS = 4
WIDE = 512
"""From this width on, padding costs a CPU more than compiling further shapes does."""
BATCH_FRAMES = 48
"""Reading the weights for one more batch costs a CPU about as much as this many frames."""
MOST_OPEN_FILES, MOST_FOR_A_WHOLE_PIECE = 256, 4


@dataclass
class Job:
    """One recording, on its way through."""

    source: Source
    options: Options
    passages: dict[int, list[Passage]] = field(default_factory=dict)
    """By the first sample of their pieces, with one for each setting that is tried."""
    samples: int = 0
    error: AudioError | None = None


class Piece(NamedTuple):
    job: Job
    start: int
    samples: Waveform
    options: Options
    parts: tuple[tuple[int, "Piece"], ...] = ()
    """If it was packed from several: each one, after the sample at which it stands here."""


class Pool(NamedTuple):
    pieces: list[Piece]
    """Longest first."""
    finished: list[Job]
    """The jobs, in order, that have no pieces in a later pool."""


def pieces_of(source: Source, spec: ModelSpec) -> Iterator[Waveform]:
    """A model with a fixed window pays for all of it, so its pieces are as full as they can be."""
    rate, is_fixed = spec.model.front_end.sample_rate, bool(spec.model.window)
    return cut_at_pauses(read_blocks(source, rate), round(spec.max_seconds * rate), rate, is_fixed)


def read_pools(jobs: Iterable[Job], spec: ModelSpec, size: int) -> Iterator[Pool]:
    """Pools with the audio of `size` whole pieces. Memory depends on that, not on the recordings.

    Short pieces come in greater numbers, so that each batch of them is nearer to one length.
    """
    rate = spec.model.front_end.sample_rate
    whole = round(spec.max_seconds * rate)

    def cut(job: Job) -> Iterator[Piece]:
        try:
            for samples in pieces_of(job.source, spec):
                start, job.samples = job.samples, job.samples + len(samples)
                yield Piece(job, start, samples, job.options)
        except AudioError as error:
            job.error = error

    def begin(job: Job) -> tuple[Job, Iterable[Piece]]:
        pieces = cut(job)
        return job, itertools.chain(list(itertools.islice(pieces, 1)), pieces)

    pool, held = Pool([], []), 0
    for job, pieces in map_ahead(begin, jobs, min(size, MOST_OPEN_FILES)):
        for piece in pieces:
            if held + whole > size * whole:
                yield _sorted(pool)
                pool, held = Pool([], []), 0
            if may_hold_speech(piece.samples, rate):
                pool.pieces.append(piece)
                held += max(len(piece.samples), whole // MOST_FOR_A_WHOLE_PIECE)
        pool.finished.append(job)
    yield _sorted(pool)


def _sorted(pool: Pool) -> Pool:
    pool.pieces.sort(key=lambda piece: -len(piece.samples))
    return pool


def may_hold_speech(samples: Waveform, sample_rate: int) -> bool:
    """No word fits in 25 ms, or in the last two bits of 16."""
    return len(samples) >= 0.025 * sample_rate and bool(np.ptp(samples) > 2.5 / 2**15)


def map_ahead(function: Callable, items: Iterable, ahead: int) -> Iterator:
    """`map` on threads that keep `ahead` items in front of the consumer."""
    with ThreadPoolExecutor(READERS) as executor:
        pending: deque[Future] = deque()
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def is_costly(spec: ModelSpec) -> bool:
    return on_cpu() and not spec.model.window and spec.model.encoder.width >= WIDE


def form_batches(
    pieces: list[Piece], spec: ModelSpec, engine: Engine, batch_size: int | None, devices: int
) -> Iterator[tuple[list[Piece], int]]:
    """Splits pieces that are sorted longest first. Yields each batch with its full size."""
    while pieces:
        length = engine.padded_length(len(pieces[0].samples))
        size = batch_size or devices * engine.usual_rows(length)
        count = size
        if batch_size is None and devices == 1 and is_costly(spec):
            least = length - BATCH_FRAMES * spec.model.frame_samples
            alike = sum(engine.padded_length(len(x.samples)) > least for x in pieces[:size])
            count = 1 << (alike.bit_length() - 1)  # So that no row is empty.
        yield pieces[:count], size
        pieces = pieces[count:]


def pad_batch(
    pieces: list[Waveform], length: int, batch_size: int, devices: int
) -> tuple[Float[np.ndarray, "B N"], Int[np.ndarray, " B"]]:
    """Pads to a power of two rows on each device, or to the batch size if that is less."""
    rows = devices << (-(-len(pieces) // devices) - 1).bit_length()
    return stack_pieces(pieces, min(rows, round_up(batch_size, devices)), length)


def stack_pieces(
    pieces: Sequence[Waveform], rows: int, length: int
) -> tuple[Float[np.ndarray, "B N"], Int[np.ndarray, " B"]]:
    samples, lengths = np.zeros((rows, length), np.float32), np.zeros(rows, np.int32)
    for row, piece in enumerate(pieces):
        samples[row, : len(piece)], lengths[row] = piece, len(piece)
    return samples, lengths
