"""HuBERT (Hsu et al., 2021): the codes are k-means clusters of cepstra, or of a model's layer."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.audio.features import Mfcc
from zoo.components import Positive, Size, component
from zoo.errors import ZooError
from zoo.models.masked_prediction import Audio, PretrainingHead, predict_codes, unit
from zoo.models.outcome import Outcome
from zoo.models.speech_model import SpeechModel
from zoo.nn.layers import Linear


@component
class Hubert(PretrainingHead):
    """Each batch is labelled as it comes, so no labels are stored and any speed can be used."""

    clusters: Size = 100
    labeller: str = ""
    """For a later pass: the model whose states are clustered. Anything that `zoo.load` takes."""
    layer: Size = 6
    """The labeller's, counted from 1."""
    width: Size = 256
    temperature: Positive = 0.1
    teacher: SpeechModel | None = None
    """The labeller's frozen encoder. Training sets it."""

    @nn.compact
    def __call__(self, model: Any, audio: Audio) -> Outcome:
        states, mask, _ = self.encode_masked_frames(model, audio)
        frames = self.clustered(model, audio.samples, audio.lengths, mask.shape[1])
        shape = self.clusters, frames.shape[-1]
        centres = self.variable("statistics", "centres", jnp.zeros, shape).value
        nearness = jnp.dot(frames, centres.T, precision="highest") - jnp.square(centres).sum(1) / 2

        embedding = self.param("embedding", nn.initializers.normal(1), (self.clusters, self.width))
        projected = Linear(self.width, name="projection")(states)
        cosines = jnp.dot(unit(projected), unit(embedding).T, precision="highest")
        return predict_codes(cosines / self.temperature, nearness.argmax(-1), mask)

    def clustered(
        self, model: Any, samples: Float[Array, "B N"], lengths: Int[Array, " B"], count: int
    ) -> Float[Array, "B count F"]:
        """What k-means sees of each of the model's frames."""
        rate = model.front_end.sample_rate
        if self.teacher is None:
            window, hop = rate // 40, rate // 100
            frames, _ = Mfcc(rate, window, hop, 1 << window.bit_length())(samples, lengths)
        else:
            frames, hop = self._states(samples, lengths)
        centres = np.arange(count) * model.frame_samples + sum(model.frame_reach) // 2
        if self.teacher is not None:
            centres -= sum(self.teacher.frame_reach) // 2
        return frames[:, np.clip(np.rint(centres / hop).astype(int), 0, frames.shape[1] - 1)]

    def _states(self, samples: Float[Array, "B N"], lengths: Int[Array, " B"]) -> tuple[Array, int]:
        """The teacher's, with no dropout, and the samples between them."""
        assert self.teacher is not None
        if self.is_initializing():
            self.teacher(samples, lengths)
        teacher, variables = self.teacher.unbind()
        _, exposed = teacher.apply(
            jax.lax.stop_gradient(variables), samples, lengths, mutable=["intermediates"]
        )
        outputs = exposed.get("intermediates", {}).get("encoder", {}).get("layer_outputs", ())
        if self.layer > len(outputs):
            raise ZooError(f"Hubert.layer is {self.layer}, but the labeller has {len(outputs)}.")
        states = outputs[self.layer - 1][0]
        first = teacher.front_end.hop * teacher.subsampling.stride
        shrunk = round((teacher.window or samples.shape[1]) / first / states.shape[1])
        return states.astype(jnp.float32), first * min(max(shrunk, 1), teacher.encoder.stride)
