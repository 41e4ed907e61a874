"""Times for the words of a known text."""

import logging
import tempfile
from collections.abc import Callable, Sequence

import numpy as np
from jax.sharding import Mesh
from jaxtyping import Bool, Float, Int

from zoo.audio.reading import Source
from zoo.classical import Hmm
from zoo.errors import ZooError, some
from zoo.inference.batching import pieces_of
from zoo.inference.engines import Engine
from zoo.inference.hearing import Hearing
from zoo.inference.hmm_alignment import align_phones
from zoo.inference.hmm_engine import HmmEngine
from zoo.inference.placing import LONGEST_WORD_SECONDS, Placer, beside_text, runs_of, shares
from zoo.inference.spelling import Speller
from zoo.inference.transcript import Transcript
from zoo.inference.words import segments_of, times_of, to_milliseconds
from zoo.models import SpeechModel
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text.scripts import find_words

log = logging.getLogger(__name__)
MOST_CHARACTERS = 1_000_000
"""About 18 hours of speech."""
MOST_LETTERS_PER_SECOND = 35
"""Fast speech has about 20."""
DOUBTFUL, DOUBTFUL_RUN = 0.3, 8


def align(
    bundle: Bundle,
    engine: Engine,
    mesh: Mesh,
    source: Source,
    text: str,
    on_progress: Callable[[float], object],
) -> Transcript:
    spec, model = bundle.spec, bundle.spec.model
    if not can_align(model):
        raise ZooError(
            "This model cannot align a text. That takes an HMM, or a CTC or transducer head as in "
            "facebook/wav2vec2-base-960h (English) or nvidia/parakeet-tdt-0.6b-v3 (25 languages)."
        )
    text = _checked(text)
    found = find_words(text)
    language = spec.languages[0] if len(spec.languages) == 1 else None
    rate = model.front_end.sample_rate
    if not found:
        log.warning("The text has no words to align.")
        return Transcript("", language, sum(map(len, pieces_of(source, spec))) / rate, ())
    words = [word[0] for word in found]
    if text.isupper():  # A model that writes capitals would take these words for initials.
        words = [word.lower() for word in words]
    phones = None
    if isinstance(engine, HmmEngine):
        times, confidences, phones, duration = align_phones(
            engine, bundle.variables, source, words, on_progress
        )
        spelt, fault = np.array(list(map(bool, phones))), "The lexicon lacks"
    else:
        times, confidences, spelt, duration = _align_tokens(
            bundle, engine, mesh, source, words, on_progress
        )
        fault = "The model cannot spell"
    if unspelt := [word["spoken"] for word, known in zip(found, spelt, strict=True) if not known]:
        log.warning(
            "%s %d of the words, so their times are estimates: %s.",
            *(fault, len(unspelt), some(list(dict.fromkeys(unspelt)), 10)),
        )
    _warn_of_mismatch(source, times[spelt], confidences[spelt])
    segments = segments_of(text, found, times, confidences, language, phones)
    return Transcript(text, language, duration, tuple(segments))


def can_align(model: SpeechModel) -> bool:
    return model.ctc is not None or model.transducer is not None or isinstance(model.head, Hmm)


def _align_tokens(
    bundle: Bundle,
    engine: Engine,
    mesh: Mesh,
    source: Source,
    words: list[str],
    on_progress: Callable[[float], object],
) -> tuple[Float[np.ndarray, "W 2"], Float[np.ndarray, " W"], Bool[np.ndarray, " W"], float]:
    """The words' times and confidences, which of them could be spelt, and the duration."""
    spec, model = bundle.spec, bundle.spec.model
    with tempfile.TemporaryFile() as file:
        hearing = Hearing(bundle, file)
        hearing.listen(source, engine, mesh, on_progress)
        duration = hearing.samples / model.front_end.sample_rate
        if sum(map(str.isalnum, "".join(words))) > MOST_LETTERS_PER_SECOND * duration:
            raise ZooError(
                f"The text is too long for {source}: {len(words)} words cannot be spoken in "
                f"{duration:.2f} s. Check that the two belong together."
            )
        placed = Placer(words, Speller(spec.labels, bundle.tokenizer), hearing, model)
    times = _fill_gaps(_times(placed.frames, hearing.edges, source, spec), words, duration)
    return times, placed.confidences, np.array(list(map(bool, placed.spellings))), duration


def _checked(text: str) -> str:
    if not isinstance(text, str):
        raise ZooError(f"The text to align is a string, not {type(text).__name__}.")
    if len(text) > MOST_CHARACTERS:
        raise ZooError(
            f"The text has over {MOST_CHARACTERS:,} characters, the limit for alignment. "
            "Split it and its recording into chapters."
        )
    return " ".join(text.replace("\ufeff", "").split())


def _times(
    frames: Int[np.ndarray, "W 2"], edges: list[int], source: Source, spec: ModelSpec
) -> Float[np.ndarray, "W 2"]:
    """Reads the recording again, to fit the words to its sound. Those with no place get NaN."""
    times, start = np.full(frames.shape, np.nan), 0
    placed = np.flatnonzero(frames[:, 0] >= 0)
    cuts = np.searchsorted(np.maximum.accumulate(frames[placed, 0]), edges[1:-1])
    for samples, own, first in zip(
        pieces_of(source, spec), np.split(placed, cuts), edges, strict=False
    ):
        times[own] = times_of(frames[own] - first, samples, start, spec)
        start += len(samples)
    return times


def _fill_gaps(
    times: Float[np.ndarray, "W 2"], words: Sequence[str], duration: float
) -> Float[np.ndarray, "W 2"]:
    for first, end in runs_of(np.isnan(times[:, 0])):
        start = times[first - 1, 1] if first else 0.0
        stop = times[end, 0] if end < len(times) else duration
        start, stop = beside_text(start, stop, (end - first) * LONGEST_WORD_SECONDS, first == 0)
        times[first:end] = to_milliseconds(shares(start, stop, list(map(len, words[first:end]))))
    return times


def _warn_of_mismatch(
    source: Source,
    times: Float[np.ndarray, "W 2"],
    confidences: Float[np.ndarray, " W"],
) -> None:
    doubtful = confidences < DOUBTFUL
    passages = [(first, end) for first, end in runs_of(doubtful) if end - first >= DOUBTFUL_RUN]
    if 2 * doubtful.sum() > len(doubtful):
        log.warning(
            "The text does not match %s: %d of %d words have a confidence under %g. Check that "
            "the two belong together, and that the model knows their language.",
            *(source, doubtful.sum(), len(doubtful), DOUBTFUL),
        )
    elif passages:
        places = [f"{end - first} words at {times[first, 0]:.1f} s" for first, end in passages]
        log.warning("Parts of the text do not match %s: %s.", source, some(places))
