"""What a run takes over from a pretrained model."""

import dataclasses
import itertools
import logging
from collections import Counter
from collections.abc import Iterable
from typing import Any

from flax import traverse_util

from zoo.classical import ClassicalHead, NoEncoder
from zoo.components import differences, to_json
from zoo.data.manifests import Utterance
from zoo.errors import ZooError, some
from zoo.inference import Recognizer, Transcript
from zoo.inference.loading import read_model
from zoo.inference.options import takes_language
from zoo.models.speech_model import HEADS, SpeechModel, Variables
from zoo.nn import CtcHead, FusedDecoder
from zoo.search import Search
from zoo.storage.bundle import Bundle
from zoo.text import LabelTransform, Tokenizer, language_code
from zoo.training.recipe import Pretrained, WarmStart

log = logging.getLogger(__name__)
TEXTS_SAMPLED, CLIPS_SAMPLED = 1000, 8


def read_base(pretrained: Pretrained) -> Bundle:
    """The model to start from. A new head has no weights yet, and is still to be sized."""
    bundle = read_model(pretrained.model)
    spec, model, variables = bundle.spec, bundle.spec.model, bundle.variables
    if isinstance(model.head, ClassicalHead) and (
        pretrained.head == "keep" or isinstance(model.encoder, NoEncoder)
    ):
        raise ZooError(
            f"{pretrained.model} cannot be fine-tuned. An HMM can be another HMM's --init."
        )
    if pretrained.dropout is not None:
        parts = {name: part for name in ("encoder", "decoder") if (part := getattr(model, name))}
        changed = {name: _with_dropout(x, pretrained.dropout) for name, x in parts.items()}
        if (head := model.transducer) is not None:
            predictor = head.predictor.clone(dropout=pretrained.dropout)
            changed["transducer"] = head.clone(predictor=predictor)
        model = model.clone(**changed)
    if pretrained.head == "new":
        model = model.clone(
            ctc=CtcHead(),
            decoder=None,
            transducer=None,
            head=None,
            end_token=None,
            pretraining=None,
        )
        spec = dataclasses.replace(
            spec, labels=LabelTransform(), languages=(), whisper=None, lag=0.0, search=Search()
        )
        variables = without(variables, *HEADS, "pretraining")
    elif not model.heads:
        raise ZooError(
            f"{pretrained.model} has no head. Give it one for CTC with finetune/new_head."
        )
    return bundle._replace(spec=dataclasses.replace(spec, model=model), variables=variables)


def _with_dropout(part: Any, rate: float) -> Any:
    if isinstance(part, FusedDecoder):  # Its language model is frozen.
        return part.clone(decoder=part.decoder.clone(dropout=rate))
    return part.clone(dropout=rate)


def without(variables: Variables, *parts: str) -> Variables:
    return {kind: {x: tree[x] for x in tree if x not in parts} for kind, tree in variables.items()}


def warm_weights(start: WarmStart, model: SpeechModel, tokenizer: Tokenizer) -> Variables:
    """The encoder and what feeds it, and the CTC head too if it writes the same tokens."""
    if not start.model:
        log.warning(
            "This config is meant to start from a trained encoder, named by --init: see its first "
            "lines. It starts from random weights instead, and may need many more steps."
        )
        return {}
    base = read_model(start.model)
    theirs, parts = base.spec.model, ["normalize", "subsampling", "encoder"]
    if (
        model.ctc is not None
        and theirs.ctc == model.ctc
        and base.tokenizer.stored == tokenizer.stored
    ):
        parts.append("ctc")
    if theirs.lookahead_frames == model.lookahead_frames:
        parts.append("lookahead")

    def body(variables: Variables) -> Variables:
        return {kind: {x: tree[x] for x in parts if x in tree} for kind, tree in variables.items()}

    def described(model: SpeechModel) -> Any:
        settings = model.front_end, model.normalization, type(model.encoder)
        shapes = traverse_util.flatten_dict(body(model.shapes()))
        return settings, {path: x.shape for path, x in shapes.items()}

    if described(theirs) != described(model):
        changes = [
            change
            for name in ("front_end", "normalization", "subsampling", "encoder")
            for change in differences(
                to_json(getattr(theirs, name)), to_json(getattr(model, name)), name
            )
        ]
        raise ZooError(
            f"The encoder of {start.model} does not fit this config: {some(changes)}. "
            "To keep its own architecture, use finetune/full, finetune/lora or finetune/new_head."
        )
    log.info("Starting from the encoder%s of %s.", " and CTC head" * ("ctc" in parts), start.model)
    return body(base.variables)


def fit_labels(labels: LabelTransform, utterances: Iterable[Utterance]) -> LabelTransform:
    """The model's own transform. But text all in capitals is a corpus's habit, not one to learn."""
    sample = " ".join(x.text or "" for x in itertools.islice(utterances, TEXTS_SAMPLED))
    shouts = (
        labels.case == "keep"
        and sample.isupper()
        and sum(map(str.isupper, sample)) > len(sample) / 2
    )
    return dataclasses.replace(labels, case="lower") if shouts else labels


def unstated_language(base: Bundle, utterances: Iterable[Utterance]) -> str | None:
    """Checks the clips' languages for a model that is told them. Finds that of those with none."""
    if not takes_language(base.spec):
        return None
    stated, unstated = set(), []
    for utterance in utterances:
        if utterance.language:
            stated.add(language_code(utterance.language))
        elif utterance.text:
            unstated.append(utterance.clip)
    if lacking := sorted(stated - set(base.spec.languages)):
        raise ZooError(
            f"The model has no token for the language {some(lacking)}. In the manifests, give the "
            "code of a related language that it knows."
        )
    if not unstated:
        return None
    sample = unstated[:: -(-len(unstated) // CLIPS_SAMPLED)]
    results = Recognizer(base).transcribe_each(sample, fallback=False)
    votes = Counter(x.language for x in results if isinstance(x, Transcript) and x.text)
    if not votes or max(votes.values()) < 0.75 * votes.total():
        raise ZooError(
            f"{len(unstated)} training clips state no language, and the model hears "
            f'{some(sorted(map(str, votes))) or "no speech"}. Give each line its "language".'
        )
    language = votes.most_common(1)[0][0]
    log.info(
        "%d clips state no language. The model hears %s, and learns them so.",
        len(unstated),
        language,
    )
    return language
