"""The mean and variance of the features, from a bounded sample of the training data."""

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.audio.features import FrontEnd
from zoo.data.pipeline import Pipeline
from zoo.padding import moments

MOST_BATCHES = 32


def feature_statistics(
    front_end: FrontEnd, pipeline: Pipeline
) -> dict[str, Float[np.ndarray, " F"]]:
    @jax.jit
    def measure(samples: Float[Array, "B N"], lengths: Int[Array, " B"]) -> tuple[Array, ...]:
        features, frames = front_end(samples, lengths)
        return *moments(features, frames), frames

    batches = pipeline.read(0, min(MOST_BATCHES, pipeline.plan.steps_per_epoch))
    rows = [jax.device_get(measure(batch.samples, batch.lengths)) for batch, _, _ in batches]
    means, variances, frames = (np.concatenate(column) for column in zip(*rows, strict=True))
    weights = frames / max(frames.sum(), 1)
    mean = weights @ means[:, 0]
    variance = weights @ (variances[:, 0] + np.square(means[:, 0] - mean))
    return {"mean": mean.astype(np.float32), "variance": variance.astype(np.float32)}
