"""HuBERT's labelling pass: the teacher, if there is one, and the k-means of its frames."""

import logging
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.data.batch import Batch
from zoo.errors import ZooError
from zoo.inference.loading import read_model
from zoo.models import Hubert, SpeechModel, Variables
from zoo.models.speech_model import HEADS
from zoo.padding import valid_frames
from zoo.training.finetuning import without

log = logging.getLogger(__name__)
MOST_FRAMES = 200_000


def with_teacher(model: SpeechModel) -> tuple[SpeechModel, Variables]:
    """A model whose head has its labeller's encoder, up to the layer that it reads."""
    if not isinstance(head := model.pretraining, Hubert) or not head.labeller:
        return model, {}
    base = read_model(head.labeller)
    headless: dict[str, Any] = dict.fromkeys((*HEADS, "pretraining"))
    teacher = base.spec.model.clone(**headless, dtype=model.dtype)
    if teacher.front_end.sample_rate != model.front_end.sample_rate:
        raise ZooError(f"{head.labeller} has another sample rate than this config.")
    weights = without(base.variables, *headless)
    if "layers" in weights["params"]["encoder"] and head.layer < teacher.encoder.layers:
        teacher = teacher.clone(encoder=teacher.encoder.clone(layers=head.layer))
        weights = jax.tree.map(
            lambda x, like: x[: len(like)], _as(weights, teacher), teacher.shapes()
        )
    nested = {kind: {"pretraining": {"teacher": tree}} for kind, tree in weights.items()}
    return model.clone(pretraining=head.clone(teacher=teacher)), nested


def _as(weights: Variables, model: SpeechModel) -> Variables:
    return {kind: weights[kind] for kind in model.shapes()}


def cluster_centres(
    model: SpeechModel, teacher: Variables, batches: Iterable[Batch], count: int, seed: int
) -> Float[np.ndarray, "K F"]:
    """From up to `MOST_FRAMES` frames, drawn evenly from `count` batches."""
    from sklearn.cluster import MiniBatchKMeans

    head = model.pretraining
    assert isinstance(head, Hubert)

    @jax.jit
    def frames_of(
        weights: Variables, samples: Float[Array, "B N"], lengths: Int[Array, " B"]
    ) -> tuple[Array, Array]:
        bound, size = model.bind(weights), samples.shape[1] // model.frame_samples
        frames = bound.pretraining.clustered(bound, samples, lengths, size)  # type: ignore[union-attr]
        return frames, valid_frames(model.whole_frames(lengths), size)

    random, drawn = np.random.RandomState(seed), []
    for batch in batches:
        frames, real = jax.device_get(frames_of(teacher, batch.samples, batch.lengths))
        drawn.append(random.permutation(frames[real])[: MOST_FRAMES // count].copy())
    if len(sample := np.concatenate(drawn)) < head.clusters:
        raise ZooError(f"{len(sample)} frames are too few for {head.clusters} Hubert.clusters.")
    log.info("Finding %d clusters among %d frames.", head.clusters, len(sample))
    k_means = MiniBatchKMeans(head.clusters, batch_size=10_000, n_init=3, random_state=seed)
    return k_means.fit(sample).cluster_centers_.astype(np.float32)
