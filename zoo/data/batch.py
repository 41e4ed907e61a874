"""What the data pipeline hands to an objective."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt32

from zoo.data.plan import Shape
from zoo.runtime import Tensor, round_up


class Batch(NamedTuple):
    samples: Float[Tensor, "B N"]
    lengths: Int[Tensor, " B"]
    labels: Int[Tensor, "B U"]
    label_lengths: Int[Tensor, " B"]
    real: Bool[Tensor, " B"]
    """False for rows that only fill the batch, which have no weight."""
    keys: UInt32[Tensor, "B 2"]
    """The data of each row's random key."""
    lost: Int[Tensor, " B"] | None = None
    """How many of each row's clips had to be passed over."""

    @classmethod
    def empty(cls, shape: Shape, devices: int = 1) -> "Batch":
        rows = round_up(shape.rows, devices)
        return cls(
            np.zeros((rows, shape.samples), np.float32),
            np.zeros(rows, np.int32),
            np.zeros((rows, shape.tokens), np.int32),
            np.zeros(rows, np.int32),
            np.zeros(rows, bool),
            np.zeros((rows, 2), np.uint32),
            np.zeros(rows, np.int32),
        )
