"""The options that shape a search, checked against what a model can do."""

import dataclasses
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, Self, get_args

from zoo.classical import Hmm
from zoo.components import setting_names
from zoo.errors import ZooError, unknown
from zoo.models import SpeechModel
from zoo.search import Search
from zoo.search.beams import Merge
from zoo.search.settings import MOST_BEAMS, MOST_WEIGHT, changed
from zoo.storage.bundle import ModelSpec

LengthNorm = Literal["none", "tokens", "characters"]
USUAL_BEAMS = {"decoder": 5, "ctc": 16, "transducer": 8, "head": 8}
MOST_DECODER_BEAMS = 64
WEIGHTS = (
    "lm_weight",
    "length_bonus",
    "rescore_weight",
    "internal_lm_weight",
    "hotword_weight",
    "acoustic_scale",
)
NOT_FOR_HMMS = ("hotwords", "n_best", "rescore_lm", "length_norm")
NO_LM = (False, "none")


def plain_search(model: SpeechModel) -> dict[str, Any]:
    """The options that set a model's own search aside. An HMM is nothing without its."""
    return (
        {}
        if isinstance(model.head, Hmm)
        else {"beam_size": 1, "lm": False, "internal_lm_weight": 0.0}
    )


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """None takes the model's own setting."""

    beam_size: int | None = None
    n_best: int | None = None
    """How many hypotheses to list, with the parts of their scores."""
    lm: Any = None
    """An ARPA file, a neural LM's workdir or export, or what `zoo.load_lm` gave. "none"
    sets the model's own aside."""
    lm_weight: float | None = None
    length_bonus: float | None = None
    """For each of the LM's units or, without one, each token."""
    hotwords: Any = None
    """A file, a list of phrases, or a mapping from phrases to weights."""
    hotword_weight: float | None = None
    """The bonus for each letter of a hotword of weight 1."""
    lexicon: Any = None
    """A file of the words that may be written. For a phoneme model, with their phones."""
    rescore_lm: Any = None
    """Any LM, GPT-2 and BERT too, that ranks the whole beam anew."""
    rescore_weight: float | None = None
    """By default, `lm_weight`."""
    length_norm: LengthNorm = "none"
    """What the recogniser's score is divided by, in the final ranking."""
    internal_lm_weight: float | None = None
    """Of a transducer's internal LM, which is subtracted."""
    merge: Merge | None = None
    acoustic_scale: float | None = None
    """Of an HMM's log likelihoods."""

    def with_search_of(self, spec: ModelSpec) -> Self:
        """With every default filled in."""
        own = {x: value for x in setting_names(Search) if (value := getattr(self, x)) is not None}
        search = changed(spec.search, own)
        self._check_rest(search, spec)
        size = self._beam_size(search, spec.model)
        filled: dict[str, Any] = dataclasses.asdict(search) | {"beam_size": size}
        if self.rescore_weight is None:
            filled["rescore_weight"] = search.lm_weight
        return dataclasses.replace(self, **filled)

    def _beam_size(self, search: Search, model: SpeechModel) -> int:
        if model.head is not None and model.head.usual_beam:
            return search.beam_size or model.head.usual_beam
        inputs = self.lm, self.hotwords, self.lexicon, self.rescore_lm, self.n_best
        weights = search.length_bonus, search.internal_lm_weight
        needs_beam = any(x is not None for x in inputs) or any(weights)
        head, wanted = next(iter(model.heads)), int(self.n_best or 1)
        size = search.beam_size or (USUAL_BEAMS[head] if needs_beam else 1)
        if size < wanted and self.beam_size:
            raise ZooError(f"A beam of {size} cannot give the {wanted} best. Widen it.")
        if (size := max(size, wanted)) > MOST_DECODER_BEAMS and head == "decoder":
            raise ZooError(f"A decoder's beam holds at most {MOST_DECODER_BEAMS}, not {size}.")
        if model.head is not None and (needs_beam or size > 1) and not model.head.has_walker:
            raise ZooError(
                f"A {type(model.head).__name__} head cannot search with a beam, an LM or hotwords, "
                "as it has no `walker`. CTC, transducer and attention models can."
            )
        return size

    def _check_rest(self, search: Search, spec: ModelSpec) -> None:
        if not (
            self.n_best is None
            or (isinstance(self.n_best, Integral) and 1 <= self.n_best <= MOST_BEAMS)
        ):
            raise ZooError(f"n_best must be from 1 to {MOST_BEAMS}, not {self.n_best!r}.")
        weight = self.rescore_weight
        if not (weight is None or (isinstance(weight, Real) and 0 <= weight <= MOST_WEIGHT)):
            raise ZooError(f"rescore_weight must be from 0 to {MOST_WEIGHT}, not {weight!r}.")
        if self.length_norm not in get_args(LengthNorm):
            raise unknown("length_norm", str(self.length_norm), get_args(LengthNorm))
        if search.internal_lm_weight and next(iter(spec.model.heads)) != "transducer":
            raise ZooError("This model has no internal LM to subtract. RNN-T, RNA and TDT do.")
        if not isinstance(spec.model.head, Hmm):
            if search.acoustic_scale != 1:
                raise ZooError("Only an HMM has an acoustic scale.")
        elif given := [x for x in NOT_FOR_HMMS if getattr(self, x) not in (None, "none")]:
            raise ZooError(
                f"An HMM's search takes no {given[0]}. CTC, transducer and attention models do."
            )
        needs = {"lm_weight": (self.lm, self.rescore_lm), "rescore_weight": (self.rescore_lm,)}
        for name, models in needs.items():
            if getattr(self, name) and all(model is None for model in models):
                raise ZooError(f"There is a {name}, but no language model for it to weigh.")
