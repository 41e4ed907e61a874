"""The search that a model carries as its own."""

from dataclasses import dataclass
from typing import Annotated, Any

from zoo.components import Range, component, from_json, to_json
from zoo.errors import ZooError
from zoo.search.beams import Merge

MOST_BEAMS, MOST_WEIGHT = 256, 100
BeamSize = Annotated[int, Range(f"from 1 to {MOST_BEAMS}", lambda size: 1 <= size <= MOST_BEAMS)]
Share = Annotated[float, Range(f"from 0 to {MOST_WEIGHT}", lambda x: 0 <= x <= MOST_WEIGHT)]
Bonus = Annotated[
    float, Range(f"from -{MOST_WEIGHT} to {MOST_WEIGHT}", lambda x: abs(x) <= MOST_WEIGHT)
]


@component
@dataclass(frozen=True)
class Search:
    """The defaults of the options that have these names."""

    beam_size: BeamSize | None = None
    """None is greedy, unless something needs a beam."""
    lm_weight: Share = 0.3
    length_bonus: Bonus = 0.0
    hotword_weight: Share = 1.0
    internal_lm_weight: Share = 0.0
    merge: Merge = "sum"
    acoustic_scale: Annotated[
        float, Range(f"above 0 and at most {MOST_WEIGHT}", lambda x: 0 < x <= MOST_WEIGHT)
    ] = 1.0


def changed(search: Search, settings: dict[str, Any]) -> Search:
    """With each new value checked."""
    if not settings:
        return search
    plain = {name: x.item() if hasattr(x, "item") else x for name, x in settings.items()}
    try:
        return from_json(to_json(search) | plain)
    except ZooError as error:
        raise ZooError(str(error).removeprefix("Search.")) from None
