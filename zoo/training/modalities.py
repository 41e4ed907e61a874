"""All that differs between training on speech and training on text alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

from zoo.models import Variables
from zoo.training.mesh import Layout
from zoo.training.perplexity import Perplexity
from zoo.training.recipe import Recipe
from zoo.training.scoring import DevScorer, speech_scorer
from zoo.training.setup import Setup
from zoo.training.stages import run_stages, starting_weights
from zoo.training.text_setup import TextSetup
from zoo.training.text_stages import run_text_stages
from zoo.training.workdir import Run

AnySetup = Setup | TextSetup


class Modality(NamedTuple):
    run_stages: Callable[[Run, bool], Variables]
    read_setup: Callable[[Run], AnySetup]
    starting_weights: Callable[[Any, Variables | None], Variables]
    """From the setup and, on the host that ran the stages, what they returned."""
    scorer: Callable[[Any, Layout], DevScorer]


SPEECH = Modality(run_stages, Setup.read, starting_weights, speech_scorer)
TEXT = Modality(run_text_stages, TextSetup.read, lambda *_: {}, Perplexity)


def modality_of(recipe: Recipe) -> Modality:
    return SPEECH if recipe.hears else TEXT
