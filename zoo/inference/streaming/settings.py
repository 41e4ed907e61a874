"""What a caller may ask of a stream, checked against what a model can do."""

import dataclasses
import logging
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from zoo.components import setting_names
from zoo.errors import ZooError
from zoo.models import SpeechModel
from zoo.models.stepping import first_pass, in_chunks
from zoo.storage.bundle import ModelSpec

log = logging.getLogger(__name__)
USUAL_CHUNK_MS, USUAL_ENDPOINT_MS, LEAST_ENDPOINT_MS, MOST_MS = 320, 800, 200, 30_000
NATIVE = "Those with SpeechModel.streaming or a causal encoder do, such as an4/streaming_rnnt."


@dataclass(frozen=True)
class StreamOptions:
    chunk_ms: float | None = None
    """The audio between updates. None takes the model's own."""
    endpoint_ms: float | None = None
    """A pause this long ends an utterance. With None it is 800, but a natively streaming model
    leaves uncut as much of a stream's start as `transcribe` would."""
    second_pass: bool = False
    """The attention decoder ranks the beam anew at each endpoint."""
    second_pass_weight: float = 0.5
    """Its share of the recogniser's score."""

    def __post_init__(self) -> None:
        for name, least in ("chunk_ms", 1), ("endpoint_ms", LEAST_ENDPOINT_MS):
            value = getattr(self, name)
            if not (
                value is None or (isinstance(value, Real) and least <= float(value) <= MOST_MS)
            ):
                raise ZooError(f"{name} must be from {least} to {MOST_MS}, not {value!r}.")
        if not (isinstance(weight := self.second_pass_weight, Real) and 0 <= weight <= 1):
            raise ZooError(f"second_pass_weight must be from 0 to 1, not {weight!r}.")
        if not self.second_pass and weight != StreamOptions.second_pass_weight:
            raise ZooError("There is a second_pass_weight, but no second_pass for it to weigh.")

    @classmethod
    def split(cls, options: dict[str, Any]) -> tuple["StreamOptions", dict[str, Any]]:
        rest = dict(options)
        return cls(**{x: rest.pop(x) for x in setting_names(cls) if x in rest}), rest

    @property
    def pause_seconds(self) -> float:
        return (self.endpoint_ms or USUAL_ENDPOINT_MS) / 1000


def streams_natively(spec: ModelSpec) -> bool:
    return spec.whisper is None and first_pass(spec.model) is not None


def chunked_spec(spec: ModelSpec, options: StreamOptions) -> ModelSpec:
    """The model as its streams run it: held to their chunks, and with one head."""
    if not streams_natively(spec):
        raise ZooError(f"This model does not stream natively, so it has no chunks. {NATIVE}")
    model = first_pass(spec.model, options.second_pass)
    if options.second_pass and (model is None or spec.model.decoder is None):
        raise ZooError(
            "A second pass needs an attention decoder beside a CTC or transducer head, as in "
            "an4/streaming_two_pass."
        )
    assert model is not None
    return dataclasses.replace(spec, model=in_chunks(model, _frames(model, options.chunk_ms)))


def _frames(model: SpeechModel, chunk_ms: float | None) -> int:
    block = (model.head.block_frames if model.head else None) or 1
    frame_ms, trained = 1000 * model.frame_seconds, model.streaming
    if chunk_ms is None:
        own = trained.chunk if trained else max(round(USUAL_CHUNK_MS / frame_ms), 1)
        frames = block * math.ceil(own / block)
    elif not math.isclose(
        chunk_ms, (frames := block * round(chunk_ms / frame_ms / block)) * frame_ms
    ):
        raise ZooError(
            f"This model's chunks are multiples of {block * frame_ms:g} ms, not {chunk_ms:g}."
        )
    if trained is not None and not model.encoder.is_causal:
        sizes = sorted({trained.chunk, *trained.other_chunks})
        if frames < sizes[0] or (frames > sizes[-1] and not trained.offline_share):
            log.warning(
                "This model was trained on chunks of %s ms, and may do badly on %g.",
                *(", ".join(f"{size * frame_ms:g}" for size in sizes), frames * frame_ms),
            )
    return frames
