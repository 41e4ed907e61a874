"""The compiled steps of natively streaming models, and the state that they keep on the devices."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from zoo.inference.engines import compiled


class Stepper:
    """Runs `step(*settings, shared, state, *batch)`, which returns its result and the next state.

    The step makes its own first state when given None. Each device keeps that of its own rows.
    """

    def __init__(self, step: Callable[..., Any], mesh: Mesh, *settings: Any, shared: Any) -> None:
        self._run, self._start = (
            functools.partial(compiled(program, mesh, step, settings), shared)
            for program in (_run, _start)
        )
        self.state: Any = None

    def __call__(self, *batch: Any) -> Any:
        result, self.state = self._run(
            self._start(*batch) if self.state is None else self.state, *batch
        )
        return result


def _run(step: Callable[..., Any], settings: tuple, shared: Any, state: Any, *batch: Any) -> Any:
    result, state = step(*settings, shared, jax.tree.map(lambda x: x[0], state), *batch)
    return result, jax.tree.map(lambda x: x[None], state)


def _start(step: Callable[..., Any], settings: tuple, shared: Any, *batch: Any) -> Any:
    shapes = jax.eval_shape(lambda: step(*settings, shared, None, *batch)[1])
    return jax.tree.map(lambda x: jnp.zeros((1, *x.shape), x.dtype), shapes)
