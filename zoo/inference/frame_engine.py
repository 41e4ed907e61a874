"""The engine of the heads that move through the encoder's frames: CTC and transducers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jaxtyping import Float, Int

from zoo.audio.features import RawWaveform
from zoo.inference.engines import Recognized, compiled
from zoo.inference.options import Options
from zoo.inference.speech_detection import is_invented
from zoo.models import SpeechModel, Variables
from zoo.runtime import on_cpu, round_up
from zoo.search import Hypotheses, ctc_greedy_search, transducer_greedy_search
from zoo.storage.bundle import ModelSpec

WIDE = 512
"""From this width on, padding costs a CPU more than compiling further shapes does."""
CPU_FRAMES = 400
"""About as many frames as it takes to keep a CPU's matrix products at full speed."""


@dataclass(frozen=True)
class FrameEngine:
    spec: ModelSpec
    mesh: Mesh

    @property
    def _is_costly(self) -> bool:
        return on_cpu() and self.spec.model.encoder.width >= WIDE

    def padded_length(self, samples: int) -> int:
        rate = self.spec.model.front_end.sample_rate
        power = rate << max((samples - 1) // rate, 1).bit_length()  # 2, 4, 8, ... seconds.
        if self._is_costly:
            step = max(power // 16, rate)
        else:
            step = power // 4 if power > 4 * rate else power
        bucket = min(round_up(max(samples, 1), step), round(self.spec.max_seconds * rate))
        return self.spec.model.window or bucket

    def usual_rows(self, samples: int) -> int:
        if not on_cpu():  # The first convolution of a waveform gives 1.6 M values a second.
            return 16 if isinstance(self.spec.model.front_end, RawWaveform) else 64
        fitting = CPU_FRAMES * self.spec.model.frame_samples // samples
        return 4 if fitting >= 4 or not self._is_costly else 2 if fitting >= 2 else 1

    def recognize(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        search = compiled(_search, self.mesh, self.spec.model)
        found = jax.device_get(search(variables, samples, lengths))
        results = [
            Recognized(
                found.tokens[row, :count].tolist(),
                found.frames[row, :count],
                found.token_scores[row, :count],
                option.language,
            )
            for row, (option, count) in enumerate(zip(options, found.lengths, strict=False))
        ]
        if options[0].speech_detection:
            rate = self.spec.model.front_end.sample_rate
            for row, result in enumerate(results):
                if is_invented(result, samples[row, : lengths[row]], rate):
                    results[row] = result.silenced()
        return results


def _search(
    model: SpeechModel,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
) -> Hypotheses:
    outputs: Any = model.apply(variables, samples, lengths)
    if model.transducer is not None:
        weights = {"params": variables["params"]["transducer"]}
        return transducer_greedy_search(
            model.transducer, weights, outputs["states"], outputs["lengths"]
        )
    assert model.ctc is not None
    return ctc_greedy_search(outputs["ctc"], outputs["lengths"], model.ctc.blank)
