"""The one inference wrapper."""

import io
import logging
import numbers
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, overload

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Float

from zoo.audio.pauses import cut_at_pauses
from zoo.audio.reading import Clip, Samples, Source, read_blocks
from zoo.errors import AudioError, ZooError, unknown
from zoo.inference.batching import Job, Piece, pad_batch, read_pools
from zoo.inference.engines import Options, compiled, encode, engine_for
from zoo.inference.transcript import Segment, Transcript
from zoo.runtime import data_mesh, keep_compilations
from zoo.storage.bundle import Bundle
from zoo.text import language_code

log = logging.getLogger(__name__)
Audio = Source | np.ndarray | jax.Array
BATCHES_SORTED_TOGETHER = 8
MOST_BATCH_ROWS = 4096


class Recognizer:
    """Turns recordings into text, in compiled batches spread over the local devices.

    `model` is a plain Flax module, and `params` is all that its `apply` needs.
    """

    def __init__(self, bundle: Bundle) -> None:
        keep_compilations()
        self._mesh = data_mesh(jax.local_devices())
        self._engine = engine_for(bundle.spec, bundle.tokenizer, self._mesh)
        self.model, self.tokenizer = bundle.spec.model, bundle.tokenizer
        self.languages = bundle.spec.languages
        self.sample_rate = self.model.front_end.sample_rate
        self._longest = round(bundle.spec.max_seconds * self.sample_rate)
        everywhere = NamedSharding(self._mesh, PartitionSpec())

        def place(path: Any, weight: Any) -> jax.Array:
            weight = jax.device_put(weight, everywhere, may_alias=True)
            is_matrix = path[-1].key in ("kernel", "embedding")
            return weight.astype(self.model.compute_dtype) if is_matrix else weight

        self.params = jax.tree.map_with_path(place, bundle.variables)

    @property
    def takes_language(self) -> bool:
        """Whether the model can be told which of its languages to expect."""
        return self._engine.takes_language

    @overload
    def transcribe(self, audio: Audio, **options: Any) -> Transcript: ...
    @overload
    def transcribe(
        self, audio: list[Any] | tuple[Any, ...], **options: Any
    ) -> list[Transcript]: ...
    def transcribe(self, audio: Any, **options: Any) -> Transcript | list[Transcript]:
        """Transcribes a file or an array, or a list of them. Takes `transcribe_each`'s options.

        If a recording cannot be read, the rest are finished, and the AudioError has `results`.
        """
        if isinstance(audio, list | tuple) and audio and isinstance(audio[0], numbers.Real):
            audio = np.asarray(audio)
        results: list[Any] = list(self.transcribe_each(audio, **options))
        if failures := [str(result) for result in results if isinstance(result, AudioError)]:
            raise AudioError("\n".join(failures), results)
        return results if _is_many(audio) else results[0]

    def transcribe_each(
        self,
        audio: Any,
        *,
        sample_rate: int | None = None,
        language: str | list[str | None] | None = None,
        task: str = "transcribe",
        batch_size: int | None = None,
        on_progress: Callable[[float], object] = lambda seconds: None,
    ) -> Iterator[Transcript | AudioError]:
        """Yields each recording's transcript, or why it cannot be read, in input order.

        Args:
            audio: Paths, `Clip`s, `Samples` or arrays.
            sample_rate: The rate of the arrays, in Hz.
            language: A code such as "de", or one for each recording. Detected if None.
            task: "transcribe", or "translate" into English.
            batch_size: Pieces at a time. By default 4 for each CPU device, 64 for an accelerator.
            on_progress: Called after each batch, with the seconds of audio done so far.
        """
        audio = audio if _is_many(audio) else [audio]
        if batch_size is None:
            batch_size = self._mesh.size * (4 if jax.default_backend() == "cpu" else 64)
        if not 1 <= batch_size <= MOST_BATCH_ROWS:
            raise ZooError(f"The batch size must be from 1 to {MOST_BATCH_ROWS}, not {batch_size}.")
        if isinstance(language, list):
            if len(audio := list(audio)) != len(language):
                raise ZooError(f"There are {len(audio)} recordings, but {len(language)} languages.")
            pairs: Iterable = zip(audio, [self._options(x, task) for x in language], strict=True)
        else:
            options = self._options(language, task)
            pairs = ((one, options) for one in audio)
        jobs = (Job(_source(one, sample_rate), how) for one, how in pairs)
        return self._run(jobs, batch_size, on_progress)

    def encode(self, audio: Audio, *, sample_rate: int | None = None) -> Float[np.ndarray, "T D"]:
        """The encoder's states for one recording, without those of any padding."""
        run, states = compiled(encode, self._mesh, self.model), []
        stride = self.model.front_end.hop * self.model.subsampling.stride
        blocks = read_blocks(_source(audio, sample_rate), self.sample_rate)
        for piece in cut_at_pauses(blocks, self._longest, self.sample_rate):
            batch = pad_batch([piece], self._engine.padded_length(len(piece)), 1, self._mesh.size)
            encoded, lengths = jax.device_get(run(self.params, *batch))
            states.append(encoded[0, : min(lengths[0], -(-len(piece) // stride))])
        return np.concatenate(states).astype(np.float32)

    def knows(self, language: str) -> bool:
        return language_code(language) in self.languages

    def _options(self, language: str | None, task: str) -> Options:
        if task not in ("transcribe", "translate"):
            raise unknown("task", task, ("transcribe", "translate"))
        if task not in self._engine.tasks:
            raise ZooError(f"This model cannot {task}. Multilingual Whisper models can.")
        if language is None:
            return Options(self.languages[0] if len(self.languages) == 1 else None, task)
        code = language_code(language)
        if self.takes_language and not self.knows(language):
            codes = " ".join(sorted(self.languages))
            raise ZooError(f"This model has no language {language!r}. Its codes are {codes}.")
        if not self.takes_language and self.languages not in ((), (code,)):
            raise ZooError(
                f"This model knows {', '.join(self.languages)}, and cannot be told to expect "
                f"{language!r}. Multilingual Whisper models can."
            )
        return Options(code, task)

    def _run(
        self, jobs: Iterable[Job], batch_size: int, on_progress: Callable[[float], object]
    ) -> Iterator[Transcript | AudioError]:
        size, done = batch_size * BATCHES_SORTED_TOGETHER, 0
        # A second batch keeps a CPU's cores busy while the first waits for memory in its search.
        with ThreadPoolExecutor(2 if jax.default_backend() == "cpu" else 1) as executor:
            for pieces, finished in read_pools(jobs, self.sample_rate, self._longest, size):
                batches = [pieces[at : at + batch_size] for at in range(0, len(pieces), batch_size)]
                for samples in executor.map(lambda x: self._recognize(x, batch_size), batches):
                    done += samples
                    on_progress(done / self.sample_rate)
                for job in finished:
                    duration = job.samples / self.sample_rate
                    yield job.error or Transcript.of(job.segments, duration, job.options.language)

    def _recognize(self, pieces: list[Piece], batch_size: int) -> int:
        """Adds each piece's text to its job, and returns the number of samples done."""
        length = self._engine.padded_length(len(pieces[0].samples))
        batch = pad_batch([piece.samples for piece in pieces], length, batch_size, self._mesh.size)
        results = self._engine.recognize(self.params, *batch, [p.job.options for p in pieces])
        for (job, first, samples), result in zip(pieces, results, strict=True):
            start, end = first / self.sample_rate, (first + len(samples)) / self.sample_rate
            if result.cut_short:
                message = "%s, %.1f to %.1f s: the model never ended; the text may repeat or stop."
                log.warning(message, job.source, start, end)
            job.segments.append(Segment(start, end, " ".join(result.text.split()), result.language))
        return sum(len(piece.samples) for piece in pieces)


def _is_audio(audio: Any) -> bool:
    return isinstance(audio, str | os.PathLike | Clip | Samples) or hasattr(audio, "__array__")


def _is_many(audio: Any) -> bool:
    is_stream = isinstance(audio, bytes | io.IOBase)
    return isinstance(audio, Iterable) and not is_stream and not _is_audio(audio)


def _source(audio: Any, sample_rate: Any) -> Source:
    if not _is_audio(audio):
        raise ZooError(f"Audio is a path or an array, not {type(audio).__name__}.")
    return Samples(audio, sample_rate) if hasattr(audio, "__array__") else audio
