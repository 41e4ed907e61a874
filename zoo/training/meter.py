"""How well a run keeps its devices busy, between one logged step and the next."""

import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from zoo.data.batch import Batch
from zoo.data.pipeline import Loaded

log = logging.getLogger(__name__)
MOST_NAMED = 1000


class Meter:
    def __init__(self, throughput: str, rate: int, peak_flops: float, lost: int) -> None:
        self._throughput = throughput
        self._rate, self._peak_flops, self._named = rate, peak_flops, set[str]()
        self.lost = self._lost_before = lost
        """How many times a clip has been passed over, on any host, since the run began."""
        self._clips = 0
        self.reset()

    def reset(self) -> None:
        self._began, self._waited, self._steps = time.perf_counter(), 0.0, list[Any]()

    def timed(self, batches: Iterator[Loaded]) -> Iterator[Batch]:
        """Also names each clip that this host cannot use."""
        while True:
            asked = time.perf_counter()
            if (loaded := next(batches, None)) is None:
                return
            self._waited += time.perf_counter() - asked
            for message in sorted({*loaded.failures} - self._named)[
                : MOST_NAMED - len(self._named)
            ]:
                log.warning("%s Training goes on without it.", message)
                self._named.add(message)
            yield loaded.batch

    def add(self, measured: dict[str, Any], room: int, flops: float) -> None:
        """Takes its own three values out of a step's, without waiting for them."""
        self._steps.append([*map(measured.pop, ("samples", "clips", "lost")), room, flops])

    def read(self) -> dict[str, float]:
        samples, clips, lost, room, flops = np.array([[*map(float, x)] for x in self._steps]).sum(0)
        seconds = time.perf_counter() - self._began
        self.lost, self._clips = self.lost + int(lost), self._clips + int(clips)
        return {
            self._throughput: samples / self._rate / seconds,
            "padding": 1 - samples / room,
            "input_wait": self._waited / seconds,
            "mfu": flops / seconds / self._peak_flops,
            "skipped_clips": self.lost,
        }

    def is_mostly_lost(self, corpus: int) -> bool:
        """Every host finds the same, so all stop together."""
        return self.lost - self._lost_before > max(self._clips, min(corpus, MOST_NAMED) / 2)
