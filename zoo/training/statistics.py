"""The mean and variance of the features, from a bounded sample of the training data."""

from collections.abc import Iterable

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.audio.features import FrontEnd
from zoo.data.batch import Batch
from zoo.padding import moments


def feature_statistics(
    front_end: FrontEnd, batches: Iterable[Batch]
) -> dict[str, Float[np.ndarray, " F"]]:
    @jax.jit
    def measure(samples: Float[Array, "B N"], lengths: Int[Array, " B"]) -> tuple[Array, ...]:
        features, frames = front_end(samples, lengths)
        return *moments(features, frames), frames

    rows = [jax.device_get(measure(batch.samples, batch.lengths)) for batch in batches]
    means, variances, frames = (np.concatenate(column) for column in zip(*rows, strict=True))
    weights = frames / max(frames.sum(), 1)
    mean = weights @ means[:, 0]
    variance = weights @ (variances[:, 0] + np.square(means[:, 0] - mean))
    return {"mean": mean.astype(np.float32), "variance": variance.astype(np.float32)}
