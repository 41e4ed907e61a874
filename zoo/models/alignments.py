"""Which frames a model draws each token from, as a soft alignment."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from zoo.losses import ctc_occupancy, transducer_occupancy
from zoo.models.speech_model import SpeechModel, Variables
from zoo.models.supervised import joint_of


def soft_alignment(
    model: SpeechModel,
    variables: Variables,
    samples: Float[Array, "B N"],
    lengths: Int[Array, " B"],
    opening: Int[Array, "B P"],
    tokens: Int[Array, "B U"],
    counts: Int[Array, " B"],
) -> Float[Array, "B U T"]:
    """A lattice's occupancy, or a decoder's attention after it has read `opening`."""
    bound: Any = model.bind(variables)
    states, frames = bound.hear(samples, lengths)
    if model.transducer is not None:
        joint, topology = joint_of(bound.transducer, states, tokens)
        return transducer_occupancy(joint, frames, tokens, counts, topology=topology)
    if model.decoder is not None:
        history = jnp.concatenate([opening, tokens[:, :-1]], 1)
        return bound.decoder.read(history, states, model.padding(frames))[1][:, -tokens.shape[1] :]
    return ctc_occupancy(bound.ctc(states), frames, tokens, counts, bound.ctc.blank)
