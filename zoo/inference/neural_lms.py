"""From a neural language model's name to a NeuralLm."""

import jax

from zoo.errors import ZooError
from zoo.inference.loading import checkpoint_folder, read_own
from zoo.lm.neural import NeuralLm
from zoo.pretrained.language_models import lm_family_of, read_pretrained_lm
from zoo.runtime import keep_compilations
from zoo.storage.bundle import LmBundle


def read_neural_lm(name: str) -> NeuralLm:
    """Reads a workdir (`DIR@STEP` too), an export, or a Hugging Face name or folder."""
    keep_compilations()
    spec, tokenizer, variables = read_lm_bundle(str(name))
    placed = jax.device_put(variables)
    return NeuralLm(spec.model, placed, tokenizer, spec.labels, spec.prefix, spec.reads_prose)


def read_lm_bundle(name: str) -> LmBundle:
    """The same, with its weights still on the host."""
    bundle = read_own(name) or read_pretrained_lm(checkpoint_folder(name, lm_family_of))
    if not isinstance(bundle, LmBundle):
        raise ZooError(
            f"{name} is a recogniser, not a language model. To train one over its tokens: "
            f"zoo train lm/lstm --init {name} --data TEXT --workdir DIR"
        )
    return bundle
