"""The stage that gives a DNN-HMM its states, and the state of every training frame."""

from typing import Any

import jax
import numpy as np

from zoo.classical.heads import tables_of
from zoo.data.frame_labels import FrameLabels
from zoo.models import SpeechModel
from zoo.runtime import data_mesh
from zoo.storage.bundle import Bundle
from zoo.training.aligners import subframes_for
from zoo.training.frames import aligned_contexts
from zoo.training.setup import Setup
from zoo.training.workdir import ALIGNED


def label_frames(setup: Setup, aligner: Bundle) -> tuple[SpeechModel, dict[str, np.ndarray]]:
    """Returns the model with its head sized, and that head's tables."""
    model, (tying, loops) = setup.spec.model, tables_of(aligner.variables)
    own, theirs = model.head, aligner.spec.model.head
    assert own is not None
    sizes: dict[str, Any] = {x: getattr(theirs, x) for x in ("phones", "states")}
    head = own.clone(subframes=subframes_for(model, aligner.spec.model), **sizes)
    labels = [
        tying.take(x) for x in aligned_contexts(setup, aligner, data_mesh(jax.local_devices()))
    ]
    FrameLabels.write(setup.run.workdir / ALIGNED, labels)
    counts = np.bincount(np.concatenate(labels), minlength=sizes["states"]) + 1
    # A network never learns to write a state that it has not seen, and must not be lifted for it.
    priors = np.where(counts > 1, counts / counts.sum(), 1).astype(np.float32)
    tables = {"head/tying": tying.astype(np.float32), "head/loops": loops, "head/priors": priors}
    return model.clone(head=head), tables
