"""The one inference wrapper."""

import copy
import functools
import io
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Float

from zoo.audio.reading import Clip, Samples, Source
from zoo.classical import Dtw, Hmm
from zoo.components import setting_names
from zoo.errors import AudioError, ZooError, unknown
from zoo.inference.alignment import Alignment, alignment_of
from zoo.inference.batching import Job, pad_batch, pieces_of
from zoo.inference.dtw_engine import DtwEngine
from zoo.inference.engines import Engine, compiled
from zoo.inference.forced_alignment import align
from zoo.inference.guidance import Guidance
from zoo.inference.head_engine import HeadEngine
from zoo.inference.hmm_engine import HmmEngine
from zoo.inference.hmm_guidance import HmmGuidance
from zoo.inference.options import Options, takes_language, takes_speaker
from zoo.inference.running import Run
from zoo.inference.search_options import plain_search
from zoo.inference.streaming.buffered import BufferedRunner
from zoo.inference.streaming.native import NativeRunner
from zoo.inference.streaming.settings import StreamOptions, chunked_spec, streams_natively
from zoo.inference.streaming.streams import Stream, Streams, Update
from zoo.inference.transcript import Transcript
from zoo.inference.whisper_engine import WhisperEngine
from zoo.models.decoding import hear
from zoo.runtime import data_mesh, keep_compilations
from zoo.search import Search
from zoo.storage.bundle import Bundle
from zoo.text import language_code
from zoo.text.hotwords import is_list_of_lists

Audio = Source | np.ndarray | jax.Array
MOST_BATCH_ROWS = 4096
SECOND_PASS_BEAM = 8


class Recognizer:
    """Turns recordings into text, in compiled batches spread over the local devices.

    `model` is a plain Flax module, and `params` is all that its `apply` needs.
    """

    warns_of_loops = True

    def __init__(self, bundle: Bundle, name: str | None = None) -> None:
        keep_compilations()
        self.name, self.revision = name, bundle.revision
        self._mesh = data_mesh(jax.local_devices())
        self._spec = spec = bundle.spec
        self.model, self.tokenizer = bundle.spec.model, bundle.tokenizer
        self.languages, self.has_lm = bundle.spec.languages, bundle.lm is not None
        self.sample_rate = self.model.front_end.sample_rate
        everywhere = NamedSharding(self._mesh, PartitionSpec())
        place = functools.partial(jax.device_put, device=everywhere, may_alias=True)
        self.params = self.model.for_inference(bundle.variables, place)
        placed = bundle._replace(variables=self.params)
        self._guidance = Guidance(placed, place)
        self._engine: Engine = HeadEngine(spec, self._mesh, self._guidance)
        if isinstance(self.model.head, Hmm):
            self._guidance = guidance = HmmGuidance(placed, place)
            self._engine = HmmEngine(spec, self._mesh, guidance)
        elif isinstance(self.model.head, Dtw):
            self._engine = DtwEngine(spec, self._mesh, self._guidance)
        elif spec.whisper is not None:
            parts = bundle.tokenizer, self._mesh, self._guidance
            self._engine = WhisperEngine(spec, spec.whisper, *parts)

    @property
    def takes_language(self) -> bool:
        """Whether the model can be told which of its languages to expect."""
        return takes_language(self._spec)

    @property
    def takes_speaker(self) -> bool:
        """Whether the model gains from being told which recordings share a speaker."""
        return takes_speaker(self._spec)

    @property
    def search(self) -> Search:
        """The model's own defaults."""
        return self._spec.search

    @property
    def streams_natively(self) -> bool:
        """Whether its streams go on from chunk to chunk, or else run a sliding buffer again."""
        return streams_natively(self._spec)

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

    def transcribe_each(self, audio: Any, **options: Any) -> Iterator[Transcript | AudioError]:
        """Yields each recording's transcript, or why it cannot be read, in input order.

        It takes the options of `sweep`.
        """
        return (result for (result,) in self.sweep(audio, [{}], **options))

    def sweep(
        self,
        audio: Any,
        weights: Sequence[Mapping[str, float]],
        *,
        sample_rate: int | None = None,
        language: str | list[str | None] | None = None,
        batch_size: int | None = None,
        chunk_ms: float | None = None,
        on_progress: Callable[[float], object] = lambda seconds: None,
        **options: Any,
    ) -> Iterator[list[Transcript | AudioError]]:
        """Yields each recording's transcripts under several weights, from one pass of the encoder.

        Args:
            audio: Paths, `Clip`s, `Samples` or arrays.
            weights: Each maps some options, such as "lm_weight", to the values to try.
            sample_rate: The rate of the arrays, in Hz.
            language: A code such as "de", or one for each recording. Detected if None.
            batch_size: Pieces at a time. By default it suits the model and the devices.
            chunk_ms: Holds a natively streaming model to the mask and head of such a stream.
            on_progress: Called after each batch, with the seconds of audio done so far.
            options: The other fields of `zoo.inference.Options`. `hotwords` may also be a list
                with a list for each recording.
        """
        audio = audio if _is_many(audio) else [audio]
        self._need_head()
        _check_names(options, "sample_rate", "batch_size", "chunk_ms")
        if batch_size is not None and not 1 <= batch_size <= MOST_BATCH_ROWS:
            raise ZooError(f"The batch size must be from 1 to {MOST_BATCH_ROWS}, not {batch_size}.")
        count = 0
        if isinstance(language, list) or is_list_of_lists(options.get("hotwords")):
            count = len(audio := list(audio))
        runner = self
        if chunk_ms is not None:  # A stream cannot try again.
            runner, options = self._chunked(StreamOptions(chunk_ms)), options | {"fallback": False}
        hows = runner._guidance.prepare_each(options | {"language": language}, weights, count)
        jobs: Iterator[Job] = (
            Job(_source(one, sample_rate), how) for one, how in zip(audio, hows, strict=False)
        )
        if isinstance(self._engine, HmmEngine) and options.get("speaker") is not None:
            jobs = iter(self._engine.with_speakers(self.params, list(jobs), options["speaker"]))
        parts = runner._spec, runner._engine, runner._guidance, self.params, self._mesh.size
        return Run(*parts, weights, self.warns_of_loops).results(jobs, batch_size, on_progress)

    def stream(self, on_update: Callable[[Update], object] | None = None, **options: Any) -> Stream:
        """One stream, with the options of `streams`. `on_update` is called after each chunk."""
        return self.streams(1, **options).open(on_update)

    def streams(self, slots: int, **options: Any) -> Streams:
        """Room for this many streams at once, compiled and ready.

        It takes the fields of `zoo.inference.StreamOptions` and `zoo.inference.Options`.
        """
        self._need_head()
        _check_names(options, *setting_names(StreamOptions))
        settings, options = StreamOptions.split(options)
        if options.get("pack"):
            raise ZooError("Streams cannot be packed.")
        if options.get("speaker") is not None:
            raise ZooError("A stream takes no speaker: it is normalised by its own audio.")
        if is_list_of_lists(options.get("hotwords")):
            raise ZooError("Streams that advance together share one list of hotwords.")
        own = self._chunked(settings) if self.streams_natively else self
        if settings.second_pass:
            options["beam_size"] = options.get("beam_size") or SECOND_PASS_BEAM
        how = next(own._guidance.prepare_each(options, [], 1))
        parts = self.params, self._mesh, own._guidance, how, settings
        runner: Any = functools.partial(BufferedRunner, self._spec, self._engine, *parts)
        if self.streams_natively:
            runner = functools.partial(NativeRunner, own._spec, self.model, *parts)
        return Streams(runner, slots, self.sample_rate)

    def encode(
        self, audio: Audio, *, sample_rate: int | None = None, chunk_ms: float | None = None
    ) -> Float[np.ndarray, "T D"]:
        """The encoder's states for one recording, without those of any padding."""
        model = self.model if chunk_ms is None else self._chunked(StreamOptions(chunk_ms)).model
        run, states = compiled(hear, self._mesh, model), []
        for piece in pieces_of(_source(audio, sample_rate), self._spec):
            batch = pad_batch([piece], self._engine.padded_length(len(piece)), 1, self._mesh.size)
            encoded, lengths = jax.device_get(run(self.params, *batch))
            states.append(encoded[0, : lengths[0]])
        return np.concatenate(states).astype(np.float32)

    def alignment(self, audio: Audio, *, sample_rate: int | None = None) -> Alignment:
        """The greedy tokens of one short clip, and the frames that the model drew each from."""
        pieces = pieces_of(_source(audio, sample_rate), self._spec)
        piece = next(pieces, np.zeros(0, np.float32))
        if next(pieces, None) is not None:
            raise ZooError(f"This model aligns clips of up to {self._spec.max_seconds:g} s.")
        self._need_head()
        batch = pad_batch([piece], self._engine.padded_length(len(piece)), 1, self._mesh.size)
        options = self._guidance.prepare({"fallback": False, **plain_search(self.model)})
        heard = self._engine.listen(self.params, *batch)
        (result,) = self._engine.recognize(self.params, heard, *batch, [options])
        bundle = Bundle(self._spec, self.tokenizer, self.params)
        return alignment_of(bundle, self._mesh, *batch, result)

    def align(
        self,
        audio: Audio,
        text: str,
        sample_rate: int | None = None,
        *,
        on_progress: Callable[[float], object] = lambda seconds: None,
    ) -> Transcript:
        """The times and confidence of each word of a known text, in a recording of any length."""
        source = _source(audio, sample_rate)
        bundle = Bundle(self._spec, self.tokenizer, self.params)
        return align(bundle, self._engine, self._mesh, source, text, on_progress)

    def subwords(self, text: str) -> list[str]:
        """A text's tokens, as an n-gram model of subwords names them."""
        return self._guidance.writer.subwords(text)

    def knows(self, language: str) -> bool:
        return language_code(language) in self.languages

    def _chunked(self, settings: StreamOptions) -> "Recognizer":
        """The same weights, as a stream runs them."""
        other, spec = copy.copy(self), chunked_spec(self._spec, settings)
        other._spec, other.model, other._guidance = spec, spec.model, self._guidance.for_spec(spec)
        other._engine = HeadEngine(spec, self._mesh, other._guidance)
        return other

    def _need_head(self) -> None:
        if not self.model.heads:
            raise ZooError(
                "This checkpoint is an encoder with no head, so it cannot write text. Use its "
                "encode, or give it a head with `zoo train finetune/new_head --init MODEL`."
            )


def _check_names(options: dict[str, Any], *others: str) -> None:
    for name in options.keys() - (known := [*setting_names(Options), *others]):
        raise unknown("option", name, known)


def _is_audio(audio: Any) -> bool:
    return isinstance(audio, str | os.PathLike | Clip | Samples) or hasattr(audio, "__array__")


def _is_many(audio: Any) -> bool:
    is_stream = isinstance(audio, bytes | io.IOBase)
    return isinstance(audio, Iterable) and not is_stream and not _is_audio(audio)


def _source(audio: Any, sample_rate: Any) -> Source:
    if not _is_audio(audio):
        raise ZooError(f"Audio is a path or an array, not {type(audio).__name__}.")
    return Samples(audio, sample_rate) if hasattr(audio, "__array__") else audio
