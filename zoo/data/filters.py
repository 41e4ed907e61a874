"""Rules that leave clips out of training."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool

from zoo.components import Positive, Weight, component


@component
@dataclass(frozen=True)
class Filters:
    min_seconds: Weight = 0.0
    min_characters_per_second: Weight = 0.0
    max_characters_per_second: Positive | None = None
    duplicates: bool = False
    """Leaves out audio that an earlier line has, in any of the corpora."""
    machine_made: bool = False
    """Leaves out text that is all upper or all lower case (Radford et al., 2022)."""
    trusted: tuple[str, ...] = ()
    """The folder names of the corpora that `machine_made` spares."""

    def __call__(self, rows: np.ndarray, corpus: str) -> dict[str, Bool[np.ndarray, " N"]]:
        """For each rule but that on duplicates, which rows of a catalog break it."""
        seconds, characters = rows["seconds"], rows["characters"]
        slowest, fastest = self.min_characters_per_second, self.max_characters_per_second
        found = {
            f"are shorter than {self.min_seconds:g} s": seconds < self.min_seconds,
            f"have a speaking rate under {slowest:g} characters a second": (characters > 0)
            & (characters < slowest * seconds),
        }
        if fastest is not None:
            too_fast = characters > fastest * seconds
            found[f"have a speaking rate over {fastest:g} characters a second"] = too_fast
        if self.machine_made and corpus not in self.trusted:
            found["look machine-made, being all upper or all lower case"] = rows["one_case"]
        return found
