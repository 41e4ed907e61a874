"""A step's arithmetic, and what the devices could do at best."""

import functools
import math
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from zoo.data.batch import Batch
from zoo.data.plan import Shape
from zoo.models import Model, Variables
from zoo.runtime import on_cpu, traced_with
from zoo.training.recipe import Recipe
from zoo.training.step import mean_loss
from zoo.training.trainable import trainable, with_trained

PEAK_TFLOPS = {
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5": 459,
    "TPU v6 lite": 918,
    "NVIDIA A100-SXM4-40GB": 312,
    "NVIDIA A100-SXM4-80GB": 312,
    "NVIDIA H100 80GB HBM3": 989,
    "NVIDIA H200": 989,
}
"""The makers' figures for dense bfloat16."""


def model_flops(recipe: Recipe, model: Model, variables: Variables, shape: Shape) -> float:
    """Of a step's matrix products and convolutions, forward and backward, with none recomputed."""

    def loss(trained: Any, variables: Variables, batch: Batch) -> jax.Array:
        variables = variables | {"params": with_trained(variables["params"], trained)}
        return mean_loss(recipe, model, variables, batch, jnp.int32(0))[0]

    variables = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), variables)
    trained, row = trainable(recipe, variables["params"]), Batch.empty(shape._replace(rows=1))
    with traced_with(plain=True, remat="none"):
        program = jax.make_jaxpr(loss)(trained, variables, row).jaxpr
    return shape.rows * _count(program, set(program.invars[: len(jax.tree.leaves(trained))]))


def forward_flops(function: Callable[..., Any], *inputs: Any) -> float:
    with traced_with(plain=True, remat="none"):
        return _count(jax.make_jaxpr(function)(*inputs).jaxpr, set())


def _count(program: Any, learning: set[Any]) -> float:
    """A product is done once more for each of its two inputs that depends on a trained weight.

    XLA's own count takes a loop's body once, however many layers it runs.
    """
    total = 0.0
    for equation in program.eqns:
        name, settings = equation.primitive.name, equation.params
        learns = [isinstance(x, core.Var) and x in learning for x in equation.invars]
        if name in ("dot_general", "conv_general_dilated"):
            right = equation.invars[1].aval.shape
            if name == "dot_general":
                summed = math.prod(right[axis] for axis in settings["dimension_numbers"][0][1])
            else:
                summed = math.prod(right) // right[settings["dimension_numbers"].rhs_spec[0]]
            total += 2 * summed * equation.outvars[0].aval.size * (1 + sum(learns))
        for inner in core.jaxprs_in_params(settings):
            inputs = {x for x, flag in zip(inner.invars[::-1], learns[::-1], strict=False) if flag}
            total += settings.get("length", 1) * _count(inner, inputs)
        if any(learns) and name != "stop_gradient":
            learning.update(x for x in equation.outvars if x.aval.dtype.kind in "fV")
    return total


def peak_flops(tflops: float | None = None) -> float:
    """Of the whole run's devices, each second."""
    if tflops := tflops or PEAK_TFLOPS.get(jax.local_devices()[0].device_kind):
        return 1e12 * tflops * jax.device_count()
    return _measured_flops() * (jax.process_count() if on_cpu() else jax.device_count())


@functools.cache
def _measured_flops() -> float:
    size, dtype = (1024, jnp.float32) if on_cpu() else (8192, jnp.bfloat16)
    matrix, square = jnp.ones((size, size), dtype), jax.jit(lambda x: x @ x)
    times = timeit.repeat(lambda: square(matrix).block_until_ready(), number=1, repeat=5)
    return 2 * size**3 / min(times)
