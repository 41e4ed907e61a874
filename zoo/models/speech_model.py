"""A model is a front end, an encoder and heads."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int, Key

from zoo.audio.features import FrontEnd, RawWaveform, WhisperLogMel
from zoo.components import Fraction, component
from zoo.errors import ZooError
from zoo.models.chunking import Streaming
from zoo.models.head import Head, Targets
from zoo.models.masked_prediction import Audio, PretrainingHead
from zoo.nn import (
    CtcHead,
    Decoder,
    Encoder,
    FeatureNormalization,
    FusedDecoder,
    Subsampling,
    TransducerHead,
)
from zoo.nn.convolution import Lookahead
from zoo.nn.layers import Dtype as Dtype
from zoo.nn.layers import resolved_dtype
from zoo.nn.masks import Chunks
from zoo.nn.normalization import Normalization
from zoo.padding import zero_padding

HEADS = ("head", "transducer", "decoder", "ctc")
Variables = dict[str, Any]
Augment = Callable[[Array, Array], Array]


def _unchanged(frames: Float[Array, "B T F"], lengths: Int[Array, " B"]) -> Float[Array, "B T F"]:
    return frames


@component
class SpeechModel(nn.Module):
    front_end: FrontEnd
    subsampling: Subsampling
    encoder: Encoder
    ctc: CtcHead | None = None
    decoder: Decoder | None = None
    normalization: Normalization = "global"
    dtype: Dtype = "auto"
    """Of matrix products. "auto" is float32 on a CPU and bfloat16 on accelerators."""
    transducer: TransducerHead | None = None
    head: Head | None = None
    """Any other kind. The first there is of head, transducer, decoder and ctc writes the text."""
    ctc_search_weight: Fraction = 0.3
    """The share of the CTC head's prefix scores, when a decoder beside it is searched."""
    end_token: int | None = None
    """Starts and ends a decoder's text, unless that has Whisper's format. Training sets it."""
    pretraining: PretrainingHead | None = None
    """A head that learns from audio alone."""
    streaming: Streaming | None = None

    def __post_init__(self) -> None:
        if self.streaming is not None and (reason := self._obstacle):
            raise ZooError(f"SpeechModel.streaming cannot be set: {reason}.")
        super().__post_init__()

    def setup(self) -> None:
        self.normalize = FeatureNormalization(self.normalization)
        self.lookahead = Lookahead(self.lookahead_frames)

    def __call__(
        self,
        samples: Float[Array, "B N"],
        lengths: Int[Array, " B"],
        tokens: Int[Array, "B U"] | None = None,
    ) -> dict[str, Array]:
        """The encoder's `states` and `lengths`, and each head's logits under its name.

        The `decoder` and the `transducer` need `tokens`.
        """
        states, lengths = self.hear(samples, lengths)
        outputs = {"states": states, "lengths": lengths}
        if self.ctc is not None:
            outputs["ctc"] = self.ctc(states)
        if self.decoder is not None and tokens is not None:
            outputs["decoder"] = self.decoder(tokens, states, self.padding(lengths))
        if self.transducer is not None and tokens is not None:
            outputs["transducer"] = self.transducer(states, tokens)
        if self.head is not None and tokens is not None and self.is_initializing():
            frames = jnp.zeros((*tokens.shape, 2), int)
            self.head.loss(states, lengths, Targets(tokens, jnp.ones_like(lengths), frames))
        if self.pretraining is not None and self.is_initializing():
            keys = jax.random.split(jax.random.key(0), len(samples))
            self.pretraining(self, Audio(samples, lengths, keys, jnp.int32(0)))
        return outputs

    def hear(
        self,
        samples: Float[Array, "B N"],
        lengths: Int[Array, " B"],
        augment: Augment = _unchanged,
        keys: Key[Array, " B"] | None = None,
    ) -> tuple[Float[Array, "B T D"], Int[Array, " B"]]:
        """The encoder's states, and how many of them stand for audio."""
        states, frames = self.encode(*self.features(samples, lengths), augment, keys)
        return states, -(-lengths // self.frame_samples) if self.window else frames

    def features(
        self, samples: Float[Array, "B N"], lengths: Int[Array, " B"]
    ) -> tuple[Float[Array, "B T F"], Int[Array, " B"]]:
        features, lengths = self.front_end(samples, lengths)
        return self.normalize(features, lengths), lengths

    def encode(
        self,
        features: Float[Array, "B T F"],
        lengths: Int[Array, " B"],
        augment: Augment = _unchanged,
        keys: Key[Array, " B"] | None = None,
    ) -> tuple[Float[Array, "B T2 D"], Int[Array, " B"]]:
        """`augment` masks the features or, for a raw waveform, the frames learnt from it.

        With `keys`, each row of a streaming model draws its own size of chunk.
        """
        is_raw = isinstance(self.front_end, RawWaveform)
        x = (features if is_raw else augment(features, lengths)).astype(self.compute_dtype)
        x, lengths = self.subsampling(x, lengths, self.encoder.width)
        x = augment(x, lengths) if is_raw else x
        return self.encode_frames(x, lengths, keys)

    def encode_frames(
        self, x: Float[Array, "B T D"], lengths: Int[Array, " B"], keys: Key[Array, " B"] | None
    ) -> tuple[Float[Array, "B T2 D"], Int[Array, " B"]]:
        """What follows the subsampling."""
        chunks = None
        if (streaming := self.streaming) is not None:
            chunks = streaming.offline if keys is None else streaming.draw(keys)
        return self.contextualize(self.look_ahead(x, lengths), lengths, chunks)

    def look_ahead(
        self, x: Float[Array, "B T D"], lengths: Int[Array, " B"]
    ) -> Float[Array, "B T D"]:
        return self.lookahead(zero_padding(x, lengths)) if self.lookahead_frames else x

    def contextualize(
        self, x: Float[Array, "B T D"], lengths: Int[Array, " B"], chunks: Chunks | None
    ) -> tuple[Float[Array, "B T2 D"], Int[Array, " B"]]:
        states, kept = self.encoder(x, self.padding(lengths), *[chunks] * (chunks is not None))
        return states, jnp.full_like(lengths, states.shape[1]) if kept is None else kept

    @property
    def lookahead_frames(self) -> int:
        return 0 if self.streaming is None else self.streaming.lookahead

    @property
    def streams(self) -> bool:
        """Whether its encoder can run on a chunk at a time."""
        return self.streaming is not None or (self.encoder.is_causal and not self._obstacle)

    @property
    def _obstacle(self) -> str | None:
        if self.normalization == "utterance":
            return "SpeechModel.normalization = 'utterance' needs the whole input"
        return (
            self.front_end.cannot_stream
            or self.subsampling.cannot_stream
            or self.encoder.cannot_stream
        )

    @nn.nowrap
    def padding(self, lengths: Int[Array, " B"]) -> Int[Array, " B"] | None:
        """The lengths that attention has to mask: none if the front end fills a fixed window."""
        return None if self.window else lengths

    @property
    def window(self) -> int | None:
        """How many samples every input is filled out to, if it is."""
        front_end = self.front_end
        return front_end.frames * front_end.hop if isinstance(front_end, WhisperLogMel) else None

    @property
    def frame_samples(self) -> int:
        """How many samples lie between the encoder's frames."""
        return self.front_end.hop * self.subsampling.stride * self.encoder.stride

    @property
    def frame_reach(self) -> tuple[int, int]:
        """The first and last sample, from its own, that a subsampled frame is made from."""
        before, after = self.subsampling.context
        return -before * self.front_end.hop, after * self.front_end.hop

    @nn.nowrap
    def whole_frames(self, lengths: Int[Array, " B"]) -> Int[Array, " B"]:
        """How many of the encoder's frames lie wholly within this many samples."""
        return jnp.maximum(-(-(lengths - self.frame_reach[1]) // self.frame_samples), 0)

    @property
    def frame_seconds(self) -> float:
        return self.frame_samples / self.front_end.sample_rate

    @property
    def writes_by_decoder(self) -> bool:
        return next(iter(self.heads), None) == "decoder"

    @property
    def heads(self) -> dict[str, nn.Module]:
        """Those that it has, by name, starting with the one that writes the text."""
        return {name: getattr(self, name) for name in HEADS if getattr(self, name) is not None}

    @property
    def compute_dtype(self) -> jnp.dtype:
        return resolved_dtype(self.dtype)

    @nn.nowrap
    def with_dtype(self, dtype: Dtype) -> "SpeechModel":
        decoder = self.decoder
        if isinstance(decoder, FusedDecoder):
            decoder = decoder.clone(lm=decoder.lm.clone(dtype=dtype))
        return self.clone(dtype=dtype, decoder=decoder)

    @nn.nowrap
    def for_inference(
        self, variables: Variables, place: Callable[[Any], Array] = jnp.asarray
    ) -> Variables:
        """With the matrices in the precision that they run in. Each is placed, and then cast."""

        def cast(path: Any, weight: Array) -> Array:
            is_matrix = path[-1].key in ("kernel", "embedding")
            return place(weight).astype(self.compute_dtype) if is_matrix else place(weight)

        return jax.tree.map_with_path(cast, variables)

    @nn.nowrap
    def initialize(self, key: Key[Array, ""]) -> Variables:
        """Random weights for every head."""
        frames = self.subsampling.stride + sum(self.subsampling.context)
        samples = jnp.zeros((1, frames * self.front_end.fft_size))
        lengths, tokens = jnp.full(1, samples.shape[1]), jnp.zeros((1, 1), int)
        return dict(self.init({"params": key}, samples, lengths, tokens))

    @nn.nowrap
    def shapes(self) -> Variables:
        """The shape and dtype of every weight, without making any."""
        return jax.eval_shape(lambda: self.initialize(jax.random.key(0)))
