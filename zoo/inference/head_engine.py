"""The engine of every model but those with Whisper's token format."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from zoo.audio.features import RawWaveform
from zoo.inference.batching import is_costly
from zoo.inference.engines import Recognized, compiled
from zoo.inference.guidance import Guidance
from zoo.inference.options import Options
from zoo.inference.ranking import rank
from zoo.inference.speech_detection import is_invented
from zoo.models import SpeechModel, Variables
from zoo.models.decoding import Heard, decode, hear, token_limit
from zoo.runtime import on_cpu, round_up
from zoo.storage.bundle import ModelSpec

SHORT_SECONDS = 8
CPU_FRAMES = 400
"""About as many frames as it takes to keep a CPU's matrix products at full speed."""


@dataclass(frozen=True)
class HeadEngine:
    spec: ModelSpec
    mesh: Mesh
    guidance: Guidance

    def padded_length(self, samples: int) -> int:
        rate = self.spec.model.front_end.sample_rate
        power = rate << max((samples - 1) // rate, 1).bit_length()  # 2, 4, 8, ... seconds.
        if is_costly(self.spec):
            step = max(power // 16, rate)
        else:
            step = power // 4 if power > 4 * rate else power
        bucket = min(round_up(max(samples, 1), step), round(self.spec.max_seconds * rate))
        return self.spec.model.window or bucket

    def usual_rows(self, samples: int) -> int:
        if not on_cpu():  # The first convolution of a waveform gives 1.6 M values a second.
            return 16 if isinstance(self.spec.model.front_end, RawWaveform) else 64
        fitting = CPU_FRAMES * self.spec.model.frame_samples // samples
        return 4 if fitting >= 4 or not is_costly(self.spec) else 2 if fitting >= 2 else 1

    def listen(
        self,
        variables: Variables,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
    ) -> Heard:
        return compiled(hear, self.mesh, self.spec.model)(variables, samples, lengths)

    def recognize(
        self,
        variables: Variables,
        heard: Heard,
        samples: Float[np.ndarray, "B N"],
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        results = self._results(variables, heard, samples.shape[1], lengths, options)
        if options[0].speech_detection:
            rate = self.spec.model.front_end.sample_rate
            for row, result in enumerate(results):
                if is_invented(result, samples[row, : lengths[row]], rate):
                    results[row] = result.silenced()
        return results

    def _results(
        self,
        variables: Variables,
        heard: Heard,
        padded: int,
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        model, batch = self.spec.model, (variables, heard, padded, lengths, options)
        results = self._search(model, *batch)
        if options[0].fallback and any(result.looping for result in results):
            if model.ctc is None:
                others = [without_loop(result) for result in results]
            else:
                others = self._search(model.clone(decoder=None), *batch)
            results = [
                new if old.looping else old for old, new in zip(results, others, strict=True)
            ]
        return results

    def _search(
        self,
        model: SpeechModel,
        variables: Variables,
        heard: Heard,
        padded: int,
        lengths: Int[np.ndarray, " B"],
        options: Sequence[Options],
    ) -> list[Recognized]:
        beam, guide, roots = self.guidance.steer(options, len(lengths))
        if (beam.size > 1 or guide is not None) and not model.window:
            heard, padded = self._lengthened(heard, padded)
        search, kept = compiled(decode, self.mesh, model, beam, padded), beam.kept or beam.size
        found = jax.device_get(search((variables, guide), heard, lengths, roots))
        endless = np.zeros(len(found.lengths), bool)
        if model.writes_by_decoder:
            endless = found.lengths >= token_limit(model, lengths).repeat(kept)
        results = [
            Recognized(
                found.tokens[row, :count].tolist(),
                found.frames[row, :count],
                found.token_scores[row, :count],
                options[row // kept].language,
                looping=bool(endless[row]),
            )
            for row, count in enumerate(found.lengths[: len(options) * kept])
        ]
        return [x.result for x in rank(found, results, kept, options[0], self.guidance)]

    def _lengthened(self, heard: Heard, padded: int) -> tuple[Heard, int]:
        """A beam search takes seconds to compile and stops with the audio, so it has few sizes."""
        model = self.spec.model
        rate = model.front_end.sample_rate
        short, whole = SHORT_SECONDS * rate, max(round(self.spec.max_seconds * rate), padded)
        padded = short if model.writes_by_decoder and padded <= short < whole else whole
        spare = max(padded // model.frame_samples + 2 - heard.states.shape[1], 0)
        return heard._replace(states=jnp.pad(heard.states, ((0, 0), (0, spare), (0, 0)))), padded


def without_loop(result: Recognized) -> Recognized:
    """Keeps just the first turn of whatever the text ends by repeating."""
    tokens = np.array(result.tokens)
    count = len(tokens)
    for period in range(1, len(tokens) // 2 + 1):
        changes = np.flatnonzero(tokens[period:] != tokens[:-period])
        count = min(count, changes.max(initial=-1) + 1 + period)
    # The search spread all of its tokens over the piece, so those that stay do the same.
    frames = result.frames[:count] * len(tokens) // max(count, 1)
    return result.cut(count)._replace(frames=frames)
