"""A model's best path through the encoder's states: free, or forced to write given tokens."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from zoo.losses import ctc_best_path, transducer_best_path
from zoo.losses.joint import read_logits
from zoo.models.speech_model import SpeechModel, Variables
from zoo.models.supervised import joint_of
from zoo.search import Hypotheses, ctc_greedy_search, transducer_greedy_search


def free_path(
    model: SpeechModel,
    variables: Variables,
    states: Float[Array, "B T D"],
    lengths: Int[Array, " B"],
) -> Hypotheses:
    """The greedy tokens of the head that `forced_path` uses."""
    if model.transducer is not None:
        weights = {"params": variables["params"]["transducer"]}
        return transducer_greedy_search(model.transducer, weights, states, lengths)
    bound: Any = model.bind(variables)
    return ctc_greedy_search(bound.ctc(states), lengths, bound.ctc.blank)


def forced_path(
    model: SpeechModel,
    variables: Variables,
    states: Float[Array, "T D"],
    length: Int[Array, ""],
    tokens: Int[Array, " U"],
    first: Int[Array, ""],
    end: Int[Array, ""],
    blank_floors: Float[Array, " U+1"],
) -> tuple[Int[Array, "U 2"], Float[Array, " U"]]:
    """The frames and log probabilities of `tokens[first:end]`. A predictor reads those before."""
    bound: Any = model.bind(variables)
    states, labels = states.astype(model.compute_dtype), jnp.roll(tokens, -first)
    batch, floors = (length[None], labels[None], (end - first)[None]), blank_floors[None]
    if model.transducer is None:
        logits = bound.ctc(states[None])
        frames = ctc_best_path(logits, *batch, bound.ctc.blank, blank_floors=floors)[0]
        return frames, read_logits(logits[0, frames[:, 0]], labels, bound.ctc.blank)[:, 1]
    joint, topology = joint_of(bound.transducer, states[None], tokens[None])
    joint = joint._replace(predicted=jnp.roll(joint.predicted, -first, 1))
    starts = transducer_best_path(joint, *batch, topology=topology, blank_floors=floors)[0]
    logits = joint.logits(joint.frames[0, starts], joint.predicted[0, :-1])
    scores = read_logits(logits, labels, -1, len(topology.durations))[:, 1]
    return starts[:, None] + jnp.arange(2), scores


def fewest_frames(model: SpeechModel, tokens: list[int]) -> int:
    """In fewer than these, no path writes the tokens."""
    if (head := model.transducer) is None:
        return len(tokens) + int(np.count_nonzero(np.diff(tokens) == 0))
    if head.one_per_frame:
        return len(tokens)
    return len(tokens) * min(head.durations, default=0) + 1
