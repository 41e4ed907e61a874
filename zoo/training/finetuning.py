"""What a run takes over from a pretrained model."""

import dataclasses
import itertools
import logging
from collections import Counter
from collections.abc import Iterable

from zoo.data.manifests import Utterance
from zoo.errors import ZooError, some
from zoo.inference import Recognizer, Transcript
from zoo.inference.loading import read_model
from zoo.inference.options import takes_language
from zoo.nn import CtcHead
from zoo.storage.bundle import Bundle
from zoo.text import LabelTransform, language_code
from zoo.training.recipe import Pretrained

log = logging.getLogger(__name__)
HEADS = ("ctc", "decoder", "transducer")
TEXTS_SAMPLED, CLIPS_SAMPLED = 1000, 8


def read_base(pretrained: Pretrained) -> Bundle:
    """The model to start from. A new head has no weights yet, and is still to be sized."""
    bundle = read_model(pretrained.model)
    spec, model, variables = bundle.spec, bundle.spec.model, bundle.variables
    if pretrained.dropout is not None:
        parts = {name: part for name in ("encoder", "decoder") if (part := getattr(model, name))}
        model = model.clone(
            **{name: x.clone(dropout=pretrained.dropout) for name, x in parts.items()}
        )
    if pretrained.head == "new":
        model = model.clone(ctc=CtcHead(), decoder=None, transducer=None)
        spec = dataclasses.replace(
            spec, labels=LabelTransform(), languages=(), whisper=None, lag=0.0
        )
        body = {name: part for name, part in variables["params"].items() if name not in HEADS}
        variables = variables | {"params": body}
    elif model.ctc is None and model.decoder is None:
        has = "a transducer head, which cannot be trained" if model.transducer else "no head"
        raise ZooError(f"{pretrained.model} has {has}. Give it one for CTC with finetune/new_head.")
    return bundle._replace(spec=dataclasses.replace(spec, model=model), variables=variables)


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
