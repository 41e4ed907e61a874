"""What a recogniser takes from `Recipe.lm`: a frozen LM to fuse with, or a predictor's start."""

import logging

from zoo.components import differences, to_json
from zoo.errors import ZooError, some
from zoo.inference.neural_lms import read_lm_bundle
from zoo.models import SpeechModel, Variables
from zoo.nn import FusedDecoder, PredictorLm
from zoo.storage.bundle import LmBundle, ModelSpec
from zoo.text import Tokenizer
from zoo.training.recipe import Recipe

log = logging.getLogger(__name__)


def read_lm(recipe: Recipe) -> LmBundle:
    if not (lm := read_lm_bundle(recipe.lm)).spec.model.can_step:
        raise ZooError(
            f"{recipe.lm} only scores whole texts. Train one that reads forward, such as lm/lstm."
        )
    return lm


def with_lm(recipe: Recipe, lm: LmBundle, spec: ModelSpec, tokenizer: Tokenizer) -> SpeechModel:
    """The model, fused if the recipe says so. Refuses a language model that does not fit."""
    model = spec.model
    if lm.tokenizer.stored != tokenizer.stored:
        raise ZooError(
            f"The language model {recipe.lm} has other tokens than the recogniser. Train it with "
            "--init RECOGNISER."
        )
    if lm.spec.labels != spec.labels:
        changes = some(list(differences(to_json(lm.spec.labels), to_json(spec.labels))))
        log.warning("The text of %s was transformed otherwise: %s.", recipe.lm, changes)
    if recipe.fusion is None:
        _check_predictor(recipe.lm, lm, model)
        return model
    if model.decoder is None or not model.writes_by_decoder or spec.whisper is not None:
        raise ZooError(
            "Recipe.fusion needs a model whose text is written by an attention decoder, and not "
            "in Whisper's format. Any model takes an LM in its search, with --lm."
        )
    if isinstance(model.decoder, FusedDecoder):
        raise ZooError("This recogniser is already fused with a language model.")
    frozen = lm.spec.model.without_dropout().clone(dtype=model.dtype)
    decoder = FusedDecoder(model.decoder.vocabulary, model.decoder, frozen, recipe.fusion)
    return model.clone(decoder=decoder)


def with_lm_weights(recipe: Recipe, lm: LmBundle, given: Variables) -> Variables:
    params, own = dict(given.get("params", {})), lm.variables["params"]
    if recipe.fusion is None:  # The blank starts a predictor's labels, and is the last symbol too.
        params["transducer"] = {name: own[name] for name in ("embedding", "predictor")}
    else:
        inner = {"decoder": params["decoder"]} if "decoder" in params else {}
        params["decoder"] = inner | {"lm": own}
    return given | {"params": params}


def _check_predictor(name: str, lm: LmBundle, model: SpeechModel) -> None:
    if model.transducer is None:
        raise ZooError("An LM needs Recipe.fusion, or a transducer whose predictor it can start.")
    if not isinstance(theirs := lm.spec.model, PredictorLm):
        raise ZooError(f"{name} has no predictor to start one from. Train one such as lm/lstm.")

    ours = model.transducer.predictor
    wanted = to_json(theirs.predictor.clone(dropout=ours.dropout))
    if changes := list(differences(wanted, to_json(ours), "TransducerHead.predictor")):
        raise ZooError(f"The predictor of {name} does not fit this config: {some(changes)}.")
    log.info("Starting from the predictor of %s.", name)
