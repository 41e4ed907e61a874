"""A label for each frame of each clip of an index, as a hybrid learns them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int

from zoo.data.columns import mapped
from zoo.files import atomically, remove_folder


class FrameLabels:
    def __init__(self, folder: Path) -> None:
        self._labels, self._edges = (
            mapped(folder / "labels", "<i4"),
            mapped(folder / "edges", "<i8"),
        )

    @staticmethod
    def write(folder: Path, clips: Sequence[Int[np.ndarray, " T"]]) -> None:
        remove_folder(folder)
        with atomically(folder) as partial:
            partial.mkdir(parents=True, exist_ok=True)
            (partial / "labels").write_bytes(np.concatenate(clips).astype("<i4").tobytes())
            (partial / "edges").write_bytes(
                np.cumsum([0, *map(len, clips)]).astype("<i8").tobytes()
            )

    def at_speed(self, number: int, speed: float) -> Int[np.ndarray, " T"]:
        own = self._labels[self._edges[number] : self._edges[number + 1]]
        places = np.rint(np.arange(int(len(own) / speed)) * speed).astype(int)
        return own[places.clip(max=len(own) - 1)]
