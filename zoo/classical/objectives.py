"""The ways to fit a classical system. Their steps are passes over the corpus, with no gradient."""

from dataclasses import dataclass
from typing import Any, Literal, cast

from zoo.classical.dtw import Dtw
from zoo.classical.heads import GmmHmm, TandemHmm
from zoo.classical.plain import NoEncoder, NoSubsampling
from zoo.classical.tying import Triphones
from zoo.components import Positive, Size, component
from zoo.errors import ZooError
from zoo.models import Objective, SpeechModel


class Fitting(Objective):
    def _sized(self, model: SpeechModel, vocabulary: int, kind: type) -> SpeechModel:
        name, head = type(self).__name__, cast(Any, model.head)
        if not issubclass(type(head), kind) or len(model.heads) > 1:
            raise ZooError(
                f"{name} needs SpeechModel.head = @{kind.__name__}(), and no other head."
            )
        sizes: dict[str, Any] = {"vocabulary": vocabulary}
        if not isinstance(head, TandemHmm):
            if not (
                isinstance(model.encoder, NoEncoder)
                and isinstance(model.subsampling, NoSubsampling)
            ):
                raise ZooError(
                    f"{kind.__name__} reads the features: give it @NoSubsampling(), @NoEncoder()."
                )
            model, sizes["features"] = model.clone(dtype="float32"), model.front_end.size
        if model.normalization == "none":
            raise ZooError(
                f"{kind.__name__} needs SpeechModel.normalization, 'global' or 'utterance'."
            )
        return model.clone(head=head.clone(**sizes))


@component
@dataclass(frozen=True)
class Templates(Fitting):
    """Keeps every training clip as a template."""

    def prepare(self, model: SpeechModel, vocabulary: int) -> SpeechModel:
        return self._sized(model, vocabulary, Dtw)


@component
@dataclass(frozen=True)
class Em(Fitting):
    """Starts from an earlier model's alignment, or else flat, with every state alike."""

    algorithm: Literal["baum-welch", "viterbi"] = "baum-welch"
    """After a flat start no path is the best, so the first few steps are always Baum-Welch's."""
    triphones: Triphones | None = None
    split_every: Size = 4
    """The steps between doublings of each state's Gaussians, until it has the head's most."""
    frames_per_gaussian: Size = 50
    """A state gets no more Gaussians than it has frames for."""
    variance_floor: Positive = 0.01
    """As a share of the variance over all frames."""

    def prepare(self, model: SpeechModel, vocabulary: int) -> SpeechModel:
        return self._sized(model, vocabulary, GmmHmm)
