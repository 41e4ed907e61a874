"""The small layers that every block is made of."""

import math
from collections.abc import Callable
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from zoo.runtime import by_rows, on_cpu, tracing

Activation = Literal["relu", "gelu", "swish", "gelu_tanh"]
Dtype = Literal["auto", "float32", "bfloat16"]
EPSILON = 1e-5


def gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """The exact GELU, as in PyTorch. Through erf it is cheaper than `jax.nn.gelu`'s erfc."""
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + jax.lax.erf(wide * 0.5**0.5))).astype(x.dtype)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": jax.nn.relu,
    "gelu": gelu,
    "swish": jax.nn.swish,
    "gelu_tanh": jax.nn.gelu,
}


def resolved_dtype(dtype: Dtype) -> jnp.dtype:
    return jnp.dtype(("float32" if on_cpu() else "bfloat16") if dtype == "auto" else dtype)


def precision_of(x: Array) -> str | None:
    """Accelerators round float32 products to fewer bits unless told not to."""
    return "highest" if x.dtype == jnp.float32 else None


def layer_norm(
    x: Float[Array, "... D"], name: str, epsilon: float = EPSILON
) -> Float[Array, "... D"]:
    """LayerNorm with float32 statistics and PyTorch's epsilon, inside a compact method."""
    return nn.LayerNorm(epsilon, x.dtype, name=name)(x)


class Linear(nn.Module):
    """Adds a low-rank update if its weights hold one (see `zoo.models.LoRA`)."""

    features: int
    use_bias: bool = True
    float32_output: bool = False
    starts_at_zero: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "... D"]) -> Float[Array, "... F"]:
        shape = (x.shape[-1], self.features)
        start: Any = (
            nn.initializers.zeros if self.starts_at_zero else nn.initializers.lecun_normal()
        )
        kernel = self.param("kernel", start, shape)

        def times(rows: Array, matrix: Array) -> Array:
            return jnp.dot(
                rows.astype(x.dtype),
                matrix.astype(x.dtype),
                precision=precision_of(x),
                preferred_element_type=jnp.float32 if self.float32_output else x.dtype,
            )

        rows = x.reshape(-1, shape[0])  # With one batch axis, the gradient needs no transposes.
        y = times(rows, kernel)
        if self.has_variable("params", "lora_down"):
            update = self.variables["params"]
            y += times(times(rows, update["lora_down"]), update["lora_up"])
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y.reshape(*x.shape[:-1], self.features)


class Dropout(nn.Module):
    """Dropout whose bits are a hash of each element's index, far cheaper than Threefry's.

    A row's bits stay as they are when rows are added to fill a mesh, or a batch is run in parts.
    """

    rate: float

    def __call__(self, x: Float[Array, "B ..."]) -> Float[Array, "B ..."]:
        if self.rate == 0 or not self.has_rng("dropout"):
            return x
        seed = jax.random.key_data(self.make_rng("dropout"))
        index = jnp.arange(math.prod(x.shape[1:]), dtype=jnp.uint32).reshape(x.shape[1:])
        rows = jnp.arange(len(x), dtype=jnp.uint32) + jnp.uint32(tracing().part * len(x))
        rows = _scramble(rows + seed[0]) + seed[1]
        bits = _scramble(jnp.expand_dims(rows, range(1, x.ndim)) + index)
        return jnp.where(bits >= np.uint32(self.rate * 2**32), x * (1 / (1 - self.rate)), 0)


def _scramble(bits: Array) -> Array:
    """The finaliser of MurmurHash3."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


class FeedForward(nn.Module):
    hidden: int
    activation: Activation

    @nn.compact
    def __call__(self, x: Float[Array, "B T D"]) -> Float[Array, "B T D"]:
        hidden = ACTIVATIONS[self.activation](Linear(self.hidden, name="expand")(x))
        return Linear(x.shape[-1], name="contract")(hidden)


def scan_layers(
    layer: nn.Module,
    count: int,
    x: Float[Array, "B T D"],
    run: Callable[[nn.Module, Array], tuple[Array, Any]],
) -> tuple[Float[Array, "B T D"], Any]:
    """Runs `count` copies of a layer. Their weights are stacked, and they compile once.

    `run` returns a layer's output, and whatever else is wanted of each layer, which is stacked.
    """

    def one(layer: nn.Module, x: Array) -> tuple[Array, Any]:
        x, wanted = run(layer, by_rows(x))
        return by_rows(x), wanted

    if (remat := tracing().remat) == "auto":
        # A CPU recomputes all but the linear layers faster than it stores them.
        remat = "products" if on_cpu() else "none"
    policy = (
        jax.checkpoint_policies.dots_with_no_batch_dims_saveable if remat == "products" else None
    )
    scanned = nn.scan(
        one if remat == "none" else nn.remat(one, prevent_cse=False, policy=policy),
        variable_axes={"params": 0, "statistics": 0, "past": 0},
        split_rngs={"params": True, "dropout": True},
        length=count,
        check_constancy_invariants=False,
    )
    return scanned(layer, by_rows(x))


def recur(
    module: nn.Module,
    advance: Callable[[Any, Any], tuple[Any, Any]],
    state: Any,
    inputs: Any,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """`lax.scan` along the second axis, for a step that calls layers of `module`."""
    inputs = jax.tree.map(lambda x: x.swapaxes(0, 1), inputs)
    if module.is_initializing():  # Weights have to be made outside the loop.
        advance(state, jax.tree.map(lambda x: x[0], inputs))
    state, outputs = jax.lax.scan(advance, state, inputs, reverse=reverse)
    return state, jax.tree.map(lambda x: x.swapaxes(0, 1), outputs)
