"""A GMM-HMM's start, and its steps of expectation and maximisation."""

import functools
import logging
import math
from collections.abc import Callable
from typing import Any, cast

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Float, Int

from zoo.classical import (
    DnnHmm,
    Em,
    Mixtures,
    Parameters,
    Statistics,
    TandemHmm,
    expectations,
    maximized,
)
from zoo.classical.heads import tables_of
from zoo.classical.tying import monophone_tying
from zoo.errors import ZooError
from zoo.models import Variables
from zoo.runtime import AXES, ROWS
from zoo.storage.bundle import Bundle
from zoo.training.aligners import aligner_name, need_aligner, subframes_for
from zoo.training.frames import Corpus, aligned_contexts, filled, observed_clips
from zoo.training.setup import Setup

log = logging.getLogger(__name__)
FLAT_STEPS, FIRST_LOOP, LEAST_VARIANCE = 3, 0.7, 1e-6
MOST_PHONES, PROJECTED_CLIPS = 256, 500


@functools.cache
def accumulator(mesh: Mesh, viterbi: bool) -> Callable[..., Statistics]:
    """`expectations`, with each device taking its own rows, summed over the mesh."""

    def run(*inputs: Any) -> Statistics:
        return jax.lax.psum(functools.partial(expectations, viterbi=viterbi)(*inputs), AXES)

    specs = PartitionSpec(), ROWS, ROWS, ROWS, ROWS
    return jax.jit(
        jax.shard_map(run, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False)
    )


class EmSteps:
    def __init__(self, setup: Setup, mesh: Mesh, known: Variables, resuming: bool) -> None:
        self._em = cast(Em, setup.run.recipe.objective)
        self._mesh, self.model, self._known = mesh, setup.spec.model, known
        self._is_flat, aligner = not (setup.run.recipe.earlier or aligner_name(setup.run)), None
        if (phones := len(setup.tokenizer.phones)) > MOST_PHONES:  # type: ignore[attr-defined]
            raise ZooError(
                f"The lexicon has {phones - 1} phones, and the limit is {MOST_PHONES - 1}."
            )
        is_tandem = isinstance(self.model.head, TandemHmm)
        if not resuming and (self._em.triphones or is_tandem or not self._is_flat):
            aligner = need_aligner(setup.run, DnnHmm) if is_tandem else need_aligner(setup.run)
            self._resize(subframes=subframes_for(self.model, aligner.spec.model))
            if is_tandem:
                self._project(setup, aligner)
        self._corpus = Corpus(setup, self.model, filled(self.model, self._known), mesh)
        clips = self._corpus.clips
        total = np.sum([_powers(clip).sum(0) for clip in clips], 0)
        ones = np.ones((1, 1, clips[0].shape[1]))
        single = Mixtures(ones[..., 0], ones, ones)
        self._overall = single.reestimated(total[None, None], LEAST_VARIANCE * ones[0, 0])
        self._floor = self._em.variance_floor * self._overall.variances[0, 0]
        if resuming:
            mixtures = Mixtures(**{x: known["params"]["head"][x] for x in Mixtures._fields})
            self._tying, loops = tables_of(known)
            self._parameters = Parameters(mixtures.trimmed(), loops)
            return
        self._tying = monophone_tying(phones)
        if aligner is None:
            self._parameters = self._flat()
        else:
            self._parameters = self._from_alignment(aligned_contexts(setup, aligner, mesh))
        self._resize(phones=phones, states=len(self._parameters.loops))
        log.info("The model has %d phones and %d states.", phones, len(self._parameters.loops))

    def step(self, number: int) -> dict[str, float]:
        """The loss is the negative log likelihood for a frame, before the step."""
        viterbi = self._em.algorithm == "viterbi" and not (self._is_flat and number <= FLAT_STEPS)
        self._parameters = jax.tree.map(np.float32, self._parameters)
        run, tying = accumulator(self._mesh, viterbi), self._tying.ravel().astype(np.int32)
        found: Any = Statistics(0, 0, 0, 0)
        for _, batch, graph in self._corpus.batches():
            own = run(self._parameters, *batch, graph, tying[graph.contexts])
            found = jax.tree.map(lambda total, x: total + np.asarray(x, np.float64), found, own)
        if not (frames := found.moments[..., 0].sum()):
            raise ZooError("No training clip is long enough for its text.")
        metrics = {
            "loss": -found.likelihood / frames,
            "gaussians": np.count_nonzero(self._parameters.mixtures.weights),
            "unaligned_clips": found.unaligned,
        }
        mixtures, loops = maximized(self._parameters, found, self._floor)
        most, (doublings, rest) = self.model.head.mixtures, divmod(number, self._em.split_every)  # type: ignore[union-attr]
        if not rest and doublings <= math.ceil(math.log2(most)):
            room = found.moments[..., 0].sum(1) // self._em.frames_per_gaussian
            mixtures = mixtures.split(room.clip(1, min(2**doublings, most)))
        self._parameters = Parameters(mixtures, loops)
        return {name: float(value) for name, value in metrics.items()}

    def variables(self) -> Variables:
        mixtures = self._parameters.mixtures.widened(self.model.head.mixtures)  # type: ignore[union-attr]
        tables = {"tying": self._tying, "loops": self._parameters.loops}
        return filled(
            self.model,
            self._known,
            {"params": {"head": mixtures._asdict()}, "statistics": {"head": tables}},
        )

    def _resize(self, **sizes: Any) -> None:
        self.model = self.model.clone(head=self.model.head.clone(**sizes))  # type: ignore[union-attr]

    def _flat(self) -> Parameters:
        count = self._tying.max() + 1
        return Parameters(
            Mixtures(*(x.repeat(count, 0) for x in self._overall)), np.full(count, FIRST_LOOP)
        )

    def _from_alignment(self, contexts: list[Int[np.ndarray, " T"]]) -> Parameters:
        """Ties the states, and gives each the one Gaussian of its frames."""
        seen = np.unique(np.concatenate(contexts))
        moments, moves = np.zeros((len(seen), 2 * len(self._floor) + 1)), np.zeros((len(seen), 2))
        for own, clip in zip(contexts, self._corpus.clips, strict=True):
            places = np.searchsorted(seen, own[: len(clip)])
            np.add.at(moments, places, _powers(clip[: len(places)]))
            np.add.at(moves, (places, (np.diff(places, append=-1) != 0).astype(int)), 1)
        if self._em.triphones is not None:
            self._tying = self._em.triphones.tying(seen, moments, len(self._tying), self._floor)
        flat, sums = self._flat(), []
        for x in moments, moves:
            sums.append(np.zeros((len(flat.loops), x.shape[1])))
            np.add.at(sums[-1], self._tying.ravel()[seen], x)
        return maximized(flat, Statistics(0, 0, sums[0][:, None], sums[1]), self._floor)

    def _project(self, setup: Setup, network: Bundle) -> None:
        """Takes over the network's output layer, and whitens its main components."""
        every = -(-len(setup.index) // PROJECTED_CLIPS)
        outputs = np.concatenate(
            list(observed_clips(setup, network.spec.model, network.variables, self._mesh, every))
        )
        variances, axes = np.linalg.eigh(np.cov(outputs.T))
        count = min(self.model.head.features, len(variances) - 1)  # type: ignore[union-attr]
        basis = (axes / np.sqrt(np.maximum(variances, 1e-6)))[:, : -count - 1 : -1]
        self._resize(outputs=len(variances), features=count)
        self._known["params"]["head"] = {"output": network.variables["params"]["head"]["output"]}
        self._known.setdefault("statistics", {})["head"] = {
            "centre": outputs.mean(0),
            "basis": basis,
        }


def _powers(frames: Float[np.ndarray, "T F"]) -> Float[np.ndarray, "T 2F+1"]:
    return np.column_stack([np.ones(len(frames)), frames, frames**2])
