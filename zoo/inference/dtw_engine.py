"""DTW's engine. A template is a whole utterance, so it matches each stretch between two pauses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from zoo.audio.boundaries import spoken_stretches
from zoo.inference.batching import pad_batch
from zoo.inference.engines import Recognized
from zoo.inference.head_engine import HeadEngine
from zoo.inference.options import Options
from zoo.models import Variables

PAUSE_SECONDS = 0.6


@dataclass(frozen=True)
class DtwEngine(HeadEngine):
    def listen(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
    ) -> Any:
        return None

    def recognize(
        self,
        variables: Variables,
        heard: Any,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        model, rows = self.spec.model, len(samples)
        clips = [samples[row, : lengths[row]] for row in range(len(options))]
        stretches = [
            (row, x)
            for row, clip in enumerate(clips)
            for x in spoken_stretches(clip, model.front_end.sample_rate, PAUSE_SECONDS)
        ]
        results = [Recognized([], np.zeros((0, 2), int), np.zeros(0), x.language) for x in options]
        for first in range(0, len(stretches), rows):
            own = stretches[first : first + rows]
            pieces = [clips[row][x] for row, x in own]
            batch = pad_batch(
                pieces, self.padded_length(max(map(len, pieces))), rows, self.mesh.size
            )
            found = super().recognize(
                variables,
                super().listen(variables, *batch),
                *batch,
                [options[row] for row, _ in own],
            )
            for (row, stretch), new in zip(own, found, strict=True):
                old = results[row]
                results[row] = old._replace(
                    tokens=old.tokens + new.tokens,
                    frames=np.concatenate(
                        [old.frames, new.frames + stretch.start // model.frame_samples]
                    ),
                    scores=np.concatenate([old.scores, new.scores]),
                )
        return results
