"""An HMM's times for the words and phones of a known text, in a recording of any length.

A window of frames is aligned with as much of the text as suits it. Its last seconds are in doubt,
so the next window starts after the last word before them.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from zoo.audio.reading import Source
from zoo.classical.graphs import STATES, Forms
from zoo.classical.programs import Frames
from zoo.errors import ZooError
from zoo.inference.batching import pad_batch, pieces_of
from zoo.inference.hmm_engine import HmmEngine, Spoken
from zoo.inference.hmm_guidance import forms_of
from zoo.inference.options import Options
from zoo.inference.transcript import Phone
from zoo.inference.words import exact_times
from zoo.models import Variables

WINDOW_FRAMES, DOUBTED_FRAMES, LEAST_FRAMES = 2048, 512, 512
PHONE_FRAMES = 4
"""No speech has shorter phones than this, on average over a window."""
Timed = tuple[Float[np.ndarray, "W 2"], Float[np.ndarray, " W"], list[tuple[Phone, ...]], float]


def align_phones(
    engine: HmmEngine,
    variables: Variables,
    source: Source,
    words: Sequence[str],
    on_progress: Callable[[float], object],
) -> Timed:
    """The words' times, confidences and phones, and the duration. An unknown word has no phones."""
    spec, lexicon = engine.spec, engine.guidance.tokenizer_for(Options())
    parts = [
        [lexicon.ids.get(x) for x, _ in lexicon.cut(spec.labels(word))] or [None] for word in words
    ]
    text = [[] if x is None else forms_of(lexicon, x, engine.phones) for own in parts for x in own]
    mean = engine.means(variables, [("", source)]).get("") if engine.head.by_speaker else None
    seconds = 0.0

    def scores() -> Iterator[Float[np.ndarray, "T P"]]:
        nonlocal seconds
        frames = 0
        for piece in pieces_of(source, spec):
            batch = pad_batch([piece], engine.padded_length(len(piece)), 1, engine.mesh.size)
            values, counts = engine.scores(variables, engine.listen(variables, *batch), [mean])
            on_progress(seconds := seconds + len(piece) / spec.model.front_end.sample_rate)
            # Pieces do not end on frames, and the rounding must not add up.
            count = min(
                int(counts[0]), int(np.ceil(seconds / engine.frame_seconds - 1e-6)) - frames
            )
            frames += count
            yield np.asarray(values)[0, :count]

    spoken = _place(engine, variables, scores(), text)
    if len(spoken) < len(text):
        raise ZooError(
            f"The text is too long for {source}: {len(words)} words do not fit in {seconds:.2f} s. "
            "Check that the two belong together."
        )
    places = list(itertools.starmap(range, itertools.pairwise(np.cumsum([0, *map(len, parts)]))))
    times, phones = exact_times(places, [own for own, _ in spoken], 0, seconds)
    return (
        times,
        np.array([np.mean([spoken[x][1] for x in own]) for own in places]),
        phones,
        seconds,
    )


def _place(
    engine: HmmEngine,
    variables: Variables,
    blocks: Iterator[Float[np.ndarray, "T P"]],
    text: Sequence[Forms],
) -> list[Spoken]:
    spoken: list[Spoken] = []
    held, first = next(blocks), 0
    before = np.cumsum([0, *(min(map(len, forms), default=2) for forms in text)])

    def window(scores: Float[np.ndarray, "T P"], is_last: bool) -> list[Spoken]:
        room = len(scores) // (STATES if is_last else PHONE_FRAMES)
        end = np.searchsorted(before, before[len(spoken)] + room, "right")
        graph = engine.graph(text[len(spoken) : end])
        if not is_last:
            graph.last[:] = 0
        size = max(1 << (len(scores) - 1).bit_length(), LEAST_FRAMES)
        values, lengths = (
            np.zeros((engine.mesh.size, size, scores.shape[1]), np.float32),
            np.zeros(engine.mesh.size, np.int32),
        )
        values[0, : len(scores)], lengths[0] = scores, len(scores)
        return engine.place(variables, Frames(values, lengths), [graph])[0]  # type: ignore[arg-type]

    def keep(found: list[Spoken]) -> None:
        shift = first * engine.frame_seconds
        for phones, certainty in found:
            spoken.append(
                (
                    [
                        dataclasses.replace(x, start=x.start + shift, end=x.end + shift)
                        for x in phones
                    ],
                    certainty,
                )
            )

    for block in itertools.chain(blocks, [held[:0]]):
        held = np.concatenate([held, block])
        while len(held) > WINDOW_FRAMES:
            found, sure = window(held[:WINDOW_FRAMES], False), WINDOW_FRAMES - DOUBTED_FRAMES
            times = np.reshape([(x[0].start, x[-1].end) for x, _ in found], (-1, 2))
            edges = np.rint(times / engine.frame_seconds)
            keep(found[: (count := int(np.sum(edges[:, 1] <= sure)))])
            # A word that fills the window has to be cut short.
            cut = int(min(edges[count, 0], sure) if count < len(edges) else sure) or sure
            held, first = held[cut:], first + cut
    keep(window(held, True))
    return spoken
