"""Which weights a run changes."""

from typing import Any

import jax

from zoo.errors import ZooError, unknown
from zoo.models.lora import DOWN, UP
from zoo.nn import DeepFusion
from zoo.training.recipe import Pretrained, Recipe

TEACHER, FUSED_LM, GATE = "pretraining/teacher", "decoder/lm", "decoder/gate"


def trainable(recipe: Recipe, params: Any) -> Any:
    """The same tree, with None for each frozen weight."""
    new_head = isinstance(recipe.model, Pretrained) and recipe.model.head == "new"

    # What feeds the encoder is part of it to those who freeze it.
    frozen = {*recipe.frozen, *["subsampling"] * ("encoder" in recipe.frozen), TEACHER, FUSED_LM}

    def kept(path: Any, weight: Any) -> Any:
        parts = _parts(path)
        if isinstance(recipe.fusion, DeepFusion) and GATE not in parts:
            return None
        is_added = path[-1].key in (DOWN, UP) or (new_head and "ctc" in parts)
        return weight if parts.isdisjoint(frozen) and (is_added or not recipe.lora) else None

    known = {part for path, _ in jax.tree.leaves_with_path(params) for part in _parts(path)}
    for name in set(recipe.frozen) - known:
        shallow = {part for part in known if part.count("/") <= name.count("/")}
        raise unknown("part in Recipe.frozen", name, shallow)
    if not jax.tree.leaves(chosen := jax.tree.map_with_path(kept, params)):
        raise ZooError("Recipe.frozen leaves nothing to train.")
    return chosen


def with_trained(params: Any, trained: Any) -> Any:
    return jax.tree.map(lambda old, new: old if new is None else new, params, trained)


def _parts(path: Any) -> set[str]:
    """The names of a weight and of all that holds it."""
    return {"/".join(step.key for step in path[:end]) for end in range(1, len(path) + 1)}
