"""DTW's one step, which keeps the training clips."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from zoo.classical.dtw import discriminants, projected
from zoo.errors import ZooError
from zoo.models import Variables
from zoo.training.frames import filled, observed_clips, tokens_of
from zoo.training.setup import Setup

MOST_TEMPLATES = 200_000


class TemplateSteps:
    def __init__(self, setup: Setup, mesh: Mesh, known: Variables, resuming: bool) -> None:
        self.model, self._variables = setup.spec.model, known
        if resuming:
            return
        if len(setup.index) > MOST_TEMPLATES:
            raise ZooError(f"DTW keeps at most {MOST_TEMPLATES:,} clips, not {len(setup.index):,}.")
        head: Any = self.model.head
        pattern, examples, texts = jax.jit(head.pattern), [], []
        for number, clip in enumerate(
            observed_clips(setup, self.model, filled(self.model, known), mesh)
        ):
            if len(clip):
                padded = np.pad(
                    clip, ((0, (1 << max(len(clip).bit_length(), 8)) - len(clip)), (0, 0))
                )
                examples.append(np.asarray(pattern(padded, np.int32(len(clip)))[0]))
                texts.append(tokens_of(setup, number))
        if not examples:
            raise ZooError("None of the training clips can be read.")
        labels = np.full((len(texts), max(1, *map(len, texts))), -1, np.float32)
        for row, text in enumerate(texts):
            labels[row, : len(text)] = text
        self.model = self.model.clone(
            head=head.clone(templates=len(labels), tokens=labels.shape[1])
        )
        centre, basis = discriminants(
            np.stack(examples), np.unique(labels, axis=0, return_inverse=True)[1].ravel()
        )
        self._variables = {
            "params": {
                "head": {"examples": projected(np.stack(examples), centre, basis), "labels": labels}
            },
            "statistics": known.get("statistics", {})
            | {"head": {"centre": centre, "basis": basis}},
        }

    def step(self, number: int) -> dict[str, float]:
        """Every training clip is at no distance from itself."""
        return {"loss": 0.0, "templates": len(self._variables["params"]["head"]["labels"])}

    def variables(self) -> Variables:
        return self._variables
