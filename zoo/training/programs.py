"""The step as a program over a mesh, and the state that it starts from."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from zoo.data.batch import Batch
from zoo.data.plan import Shape
from zoo.models import Model, Variables
from zoo.training.mesh import Layout
from zoo.training.recipe import Recipe
from zoo.training.step import TrainState, initial_state, train_step


@dataclass(frozen=True)
class Programs:
    recipe: Recipe
    model: Model
    layout: Layout

    @functools.cached_property
    def like(self) -> TrainState:
        """The state's shapes and shardings."""
        shapes = jax.eval_shape(self._create, 0)

        def sharded(x: Any, sharding: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding)

        return jax.tree.map(sharded, shapes, self.layout.shardings(shapes))

    def create(self, given: Variables) -> TrainState:
        """No device ever holds more than its own share."""

        def placed(x: Any, sharding: Any) -> Array:
            return jax.make_array_from_callback(x.shape, sharding, np.asarray(x).__getitem__)

        given = jax.tree.map(placed, given, self.layout.shardings(given))
        create = jax.jit(self._create, out_shardings=self.layout.shardings(self.like))
        return create(self.recipe.seed, given)

    def trace(self, shape: Shape) -> Any:
        """The step for one shape of batch. It gives the state's memory over to the next state."""

        def step(state: TrainState, batch: Batch, number: Array) -> tuple[TrainState, dict]:
            with jax.sharding.use_abstract_mesh(self.layout.mesh.abstract_mesh):
                state, metrics = train_step(self.recipe, self.model, state, batch, number)
            heard = {"samples": batch.lengths, "clips": batch.real, "lost": batch.lost}
            return state, metrics | {
                name: jnp.sum(x, dtype=jnp.float32) for name, x in heard.items()
            }

        outputs = self.layout.shardings(self.like), self.layout.whole
        number = jax.ShapeDtypeStruct((), np.int32, sharding=self.layout.whole)
        jitted = jax.jit(step, out_shardings=outputs, donate_argnums=0)
        return jitted.trace(self.like, self.layout.batch_like(shape), number)

    def _create(self, seed: Array, given: Variables | None = None) -> TrainState:
        return initial_state(self.recipe, self.model, seed, given)
