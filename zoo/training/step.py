"""One step of gradient descent, as a pure function."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Int

from zoo.data.batch import Batch
from zoo.models import Model, Outcome, Variables
from zoo.runtime import traced_with
from zoo.training.recipe import Recipe
from zoo.training.trainable import trainable, with_trained


class TrainState(NamedTuple):
    variables: Variables
    optimizer: Any
    counters: dict[str, Int[Array, ""]]
    average: Variables | None = None
    """The moving average of the variables, if the recipe keeps one."""


def initial_state(
    recipe: Recipe, model: Model, seed: Int[Array, ""] | int, given: Variables | None = None
) -> TrainState:
    """The weights in `given` take the place of random ones."""
    variables = overlaid(model.initialize(jax.random.key(seed)), given or {})
    if recipe.lora is not None:
        variables = recipe.lora.add(variables, jax.random.fold_in(jax.random.key(seed), 2**31))
    optimizer = recipe.optimizer.build(recipe.steps).init(trainable(recipe, variables["params"]))
    names = ("skipped_steps", "skipped_in_a_row", *recipe.objective.counters)
    counters = {name: jnp.int32(0) for name in names}
    return TrainState(variables, optimizer, counters, variables if recipe.optimizer.ema else None)


def overlaid(tree: Any, given: Any) -> Any:
    """The tree, with the leaves of `given` for those that both have."""
    if not isinstance(tree, dict):
        return given
    return {name: overlaid(x, given[name]) if name in given else x for name, x in tree.items()}


def mean_loss(
    recipe: Recipe,
    model: Model,
    variables: Variables,
    batch: Batch,
    step: Int[Array, ""],
    counts: Mapping[str, Array] | None = None,
) -> tuple[Array, Outcome]:
    """With the `counts` of a whole batch, this is one part's share of its loss."""
    key = jax.random.fold_in(jax.random.key(recipe.seed), step)
    outcome = recipe.objective(model, variables, batch, key, step)
    return _total(outcome, counts), outcome


def train_step(
    recipe: Recipe, model: Model, state: TrainState, batch: Batch, step: Int[Array, ""]
) -> tuple[TrainState, dict[str, Array]]:
    """Takes the step that follows `step` completed ones. One that is not finite changes nothing.

    The batch has an axis of parts before that of its rows.
    """

    def variables_with(trained: Any) -> Variables:
        return state.variables | {"params": with_trained(state.variables["params"], trained)}

    def loss_of(trained: Any, part: Batch, counts: Any = None) -> tuple[Array, Outcome]:
        return mean_loss(recipe, model, variables_with(trained), part, step, counts)

    params, counts = trainable(recipe, state.variables["params"]), None
    if len(batch.real) > 1:  # The compiler drops whatever the counts do not depend on.
        losses = over_parts(lambda part: (None, loss_of(params, part)[1]), batch)[1].losses
        counts = {name: count for name, (_, count) in losses.items()}
    differentiate = jax.grad(loss_of, has_aux=True)
    with traced_with(remat=recipe.mesh.remat):
        gradients, outcome = over_parts(lambda x: differentiate(params, x, counts), batch, params)
    transform = recipe.optimizer.build(recipe.steps)
    updates, optimizer = transform.update(gradients, state.optimizer, params)
    variables = variables_with(optax.apply_updates(params, updates)) | outcome.state
    taken, average = step - state.counters["skipped_steps"], None
    if state.average is not None:
        share = 1 - jnp.minimum(recipe.optimizer.ema, (1 + taken) / (10 + taken))
        moved = jax.tree.map(
            lambda x, y: x + share * (y - x), state.average["params"], variables["params"]
        )
        average = variables | {"params": moved}

    metrics, norm = summarize(outcome), optax.tree.norm(gradients)
    finite = jnp.isfinite(metrics["loss"]) & jnp.isfinite(norm)
    new = state._replace(variables=variables, optimizer=optimizer, average=average)
    counters = {name: state.counters[name] + count for name, count in outcome.counters.items()}
    counters["skipped_steps"] = state.counters["skipped_steps"] + ~finite
    counters["skipped_in_a_row"] = jnp.where(finite, 0, state.counters["skipped_in_a_row"] + 1)
    metrics |= {
        "gradient_norm": norm,
        "learning_rate": recipe.optimizer.schedule(recipe.steps)(taken),
    }
    kept: Any = optax.tree.where(finite, new, state)
    return kept._replace(counters=counters), metrics | counters


def over_parts(
    run: Callable[[Batch], tuple[Any, Outcome]], batch: Batch, like: Any = None
) -> tuple[Any, Outcome]:
    """Adds up `run`'s results, a tree such as `like` and an outcome, over a batch's parts."""
    if len(batch.real) == 1:
        return run(jax.tree.map(lambda x: x[0], batch))

    def add(total: Any, numbered: tuple[Array, Batch]) -> tuple[Any, Outcome]:
        with traced_with(part=numbered[0]):
            found, outcome = run(numbered[1])
        return jax.tree.map(jnp.add, total, found), outcome

    parts = jnp.arange(len(batch.real)), batch
    total, each = jax.lax.scan(add, optax.tree.zeros_like(like), parts)
    state, weights = jax.tree.map(lambda x: x[-1], (each.state, each.weights))
    return total, jax.tree.map(lambda x: x.sum(0), each)._replace(state=state, weights=weights)


def summarize(outcome: Outcome) -> dict[str, Array]:
    """The loss, and whatever else is logged of an outcome."""
    ratios = dict(outcome.rates)
    if len(outcome.losses) > 1:
        ratios |= {f"{name}_loss": ratio for name, ratio in outcome.losses.items()}
    metrics = {name: total / jnp.maximum(count, 1) for name, (total, count) in ratios.items()}
    for name, tallies in outcome.codes.items():
        shares = tallies / jnp.maximum(tallies.sum(-1, keepdims=True), 1)
        metrics[f"{name}_perplexity"] = jnp.exp(jax.scipy.special.entr(shares).sum(-1)).mean()
        metrics[f"{name}_use"] = jnp.mean(tallies > 0)
    return {"loss": _total(outcome), **metrics}


def _total(outcome: Outcome, counts: Mapping[str, Array] | None = None) -> Array:
    terms = [
        outcome.weights.get(name, 1) * (total / jnp.maximum(counts[name] if counts else count, 1))
        for name, (total, count) in outcome.losses.items()
    ]
    return jnp.stack(terms).sum()
