"""One step of gradient descent, as a pure function."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Int

from zoo.data.batch import Batch
from zoo.models import Outcome, SpeechModel, Variables
from zoo.training.recipe import Recipe
from zoo.training.trainable import trainable, with_trained


class TrainState(NamedTuple):
    variables: Variables
    optimizer: Any
    counters: dict[str, Int[Array, ""]]


def initial_state(
    recipe: Recipe, model: SpeechModel, seed: Int[Array, ""], given: Variables | None = None
) -> TrainState:
    """The parts in `given` take the place of random ones."""
    variables = model.initialize(jax.random.key(seed))
    variables = {name: parts | (given or {}).get(name, {}) for name, parts in variables.items()}
    if recipe.lora is not None:
        variables = recipe.lora.add(variables, jax.random.fold_in(jax.random.key(seed), 2**31))
    optimizer = recipe.optimizer.build(recipe.steps).init(trainable(recipe, variables["params"]))
    names = ("skipped_steps", "skipped_in_a_row", *recipe.objective.counters)
    return TrainState(variables, optimizer, {name: jnp.int32(0) for name in names})


def mean_loss(
    recipe: Recipe, model: SpeechModel, variables: Variables, batch: Batch, step: Int[Array, ""]
) -> tuple[Array, Outcome]:
    key = jax.random.fold_in(jax.random.key(recipe.seed), step)
    outcome = recipe.objective(model, variables, batch, key, step)
    weighted = [outcome.weights.get(name, 1) * mean for name, mean in _means(outcome).items()]
    return jnp.stack(weighted).sum(), outcome


def train_step(
    recipe: Recipe, model: SpeechModel, state: TrainState, batch: Batch, step: Int[Array, ""]
) -> tuple[TrainState, dict[str, Array]]:
    """Takes the step that follows `step` completed ones. One that is not finite changes nothing."""

    def variables_with(trained: Any) -> Variables:
        return state.variables | {"params": with_trained(state.variables["params"], trained)}

    def loss_of(trained: Any) -> tuple[Array, Outcome]:
        return mean_loss(recipe, model, variables_with(trained), batch, step)

    params = trainable(recipe, state.variables["params"])
    (loss, outcome), gradients = jax.value_and_grad(loss_of, has_aux=True)(params)
    transform = recipe.optimizer.build(recipe.steps)
    updates, optimizer = transform.update(gradients, state.optimizer, params)
    variables = variables_with(optax.apply_updates(params, updates)) | outcome.state

    norm = optax.tree.norm(gradients)
    finite = jnp.isfinite(loss) & jnp.isfinite(norm)
    kept = optax.tree.where(finite, (variables, optimizer), (state.variables, state.optimizer))
    counters = {name: state.counters[name] + count for name, count in outcome.counters.items()}
    counters["skipped_steps"] = state.counters["skipped_steps"] + ~finite
    counters["skipped_in_a_row"] = jnp.where(finite, 0, state.counters["skipped_in_a_row"] + 1)
    rate = recipe.optimizer.schedule(recipe.steps)(step - state.counters["skipped_steps"])
    metrics = {"loss": loss, "gradient_norm": norm, "learning_rate": rate, **counters}
    if len(outcome.losses) > 1:
        metrics |= {f"{name}_loss": mean for name, mean in _means(outcome).items()}
    return TrainState(kept[0], kept[1], counters), metrics


def _means(outcome: Outcome) -> dict[str, Array]:
    return {name: total / jnp.maximum(count, 1) for name, (total, count) in outcome.losses.items()}
