"""Low-rank adaptation (Hu et al., 2022). Linear finds an update beside its kernel."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import traverse_util
from jax import Array
from jaxtyping import Key

from zoo.components import Size, component
from zoo.errors import ZooError
from zoo.models.speech_model import Variables

DOWN, UP = "lora_down", "lora_up"
LINEAR_LAYERS = ("query", "key", "value", "output", "expand", "contract")


@component
@dataclass(frozen=True)
class LoRA:
    """The update has a scale of 1, as with an alpha equal to the rank."""

    rank: Size = 16
    targets: tuple[str, ...] = LINEAR_LAYERS
    """The names of the linear layers to adapt, within the encoder's and the decoder's layers."""

    def __post_init__(self) -> None:
        if not self.targets or not set(self.targets) <= set(LINEAR_LAYERS):
            raise ZooError(f"LoRA.targets must be among {', '.join(LINEAR_LAYERS)}.")

    def add(self, variables: Variables, key: Key[Array, ""]) -> Variables:
        """The same model, with updates that start at zero."""
        params = traverse_util.flatten_dict(variables["params"])
        for number, ((*module, leaf), kernel) in enumerate(sorted(params.items())):
            if leaf == "kernel" and module[-1] in self.targets and "layers" in module:
                layers, inputs, outputs = kernel.shape
                down = jax.random.normal(
                    jax.random.fold_in(key, number), (layers, inputs, self.rank)
                )
                params[*module, DOWN] = down * inputs**-0.5
                params[*module, UP] = jnp.zeros((layers, self.rank, outputs))
        return variables | {"params": traverse_util.unflatten_dict(params)}


def merge_updates(variables: Variables) -> Variables:
    """Plain weights that compute the same."""
    params = traverse_util.flatten_dict(variables["params"])
    for module in [path[:-1] for path in params if path[-1] == DOWN]:
        update = params.pop((*module, DOWN)) @ params.pop((*module, UP))
        params[*module, "kernel"] = params[*module, "kernel"] + update
    return variables | {"params": traverse_util.unflatten_dict(params)}
