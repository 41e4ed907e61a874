"""What a config builds: everything that decides a run."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from zoo.classical import Dtw, GmmHmm, Hmm
from zoo.classical.objectives import Fitting
from zoo.components import Count, Fraction, Positive, Range, Size, component
from zoo.data.filters import Filters
from zoo.data.noise import Noise
from zoo.data.plan import Batching
from zoo.errors import ZooError
from zoo.lm import Ngram
from zoo.models import Head, LoRA, NextToken, Objective, SpeechModel, Supervised
from zoo.nn import DeepFusion, FusedDecoder, Gate, LanguageModel
from zoo.search import Search
from zoo.text import NORMALIZERS, Characters, LabelTransform, PronouncedWords, Units
from zoo.training.mesh import Mesh
from zoo.training.multitask import Multitask
from zoo.training.optimizer import AdamW


@component
@dataclass(frozen=True)
class Monitoring:
    """Settings that leave the weights alone, and so may change when a run resumes."""

    log_every: Annotated[int, Range("from 1 to 50", lambda steps: 1 <= steps <= 50)] = 10
    evaluate_every: Size = 1000
    """Steps between dev scores, each with a checkpoint."""
    keep_best: Size = 5
    normalizer: Annotated[str, Range(" or ".join(NORMALIZERS), NORMALIZERS.__contains__)] = "basic"
    workers: Count = 4
    """Threads that read audio."""
    save_every: Size | None = None
    """Steps between further checkpoints, which are not scored."""
    keep_every: Size | None = None
    """Steps between checkpoints that are kept for good."""
    dev_clips: Size = 10_000
    """A larger dev set is thinned evenly to this."""
    profile_at: Size | None = None
    """The first of a few steps to trace with the profiler."""
    peak_tflops: Positive | None = None
    """Of one device. By default it is looked up, or else measured."""


@component
@dataclass(frozen=True)
class Pretrained:
    """Stands for the architecture, features and weights of an existing model."""

    model: str = ""
    """Anything that `zoo.load` takes. `--init` sets it."""
    head: Literal["keep", "new"] = "keep"
    """Keeps its head and tokenizer, or puts a CTC head over the recipe's units in their place."""
    dropout: Fraction | None = None
    """Replaces its own."""


@component
@dataclass(frozen=True)
class WarmStart:
    """Starts the recipe's own architecture from the encoder of a model that has the same one.

    A language model takes only its tokenizer and label transform.
    """

    model: str = ""
    """Anything that `zoo.load` takes. `--init` sets it."""


@component
@dataclass(frozen=True)
class Recipe:
    model: SpeechModel | Pretrained | LanguageModel
    steps: Size
    """The length of the schedule, and where a run stops unless told otherwise."""
    objective: Objective = Supervised()
    labels: LabelTransform | None = LabelTransform()
    """None takes one that fits a pretrained model and the data."""
    units: Units = Characters()
    batching: Batching = Batching()
    optimizer: AdamW = AdamW()
    monitoring: Monitoring = Monitoring()
    seed: Annotated[int, Range("from 0 to 2**31 - 1", lambda seed: 0 <= seed < 2**31)] = 0
    frozen: tuple[str, ...] = ()
    """Parts that keep their weights, such as "encoder" or "decoder/embedding"."""
    lora: LoRA | None = None
    """Trains low-rank updates, and a new head, in place of the weights."""
    warm_start: WarmStart | None = None
    multitask: Multitask | None = None
    mesh: Mesh = Mesh()
    filters: Filters = Filters()
    noise: Noise | None = None
    lm: str = ""
    """A neural language model, to fuse with or else to start a transducer's predictor from.
    `--lm` sets it."""
    fusion: Gate | None = None
    """Joins that model, frozen, to the attention decoder."""
    ngram: Ngram | None = None
    """Builds an LM from the training text, which the finished model searches with."""
    search: Search | None = None
    """The finished model's defaults. Training's own dev scores are greedy."""
    earlier: str = ""
    """For an HMM: the config of the model that aligns its data, unless `--init` names one. It is
    trained first, in the workdir's folder `earlier`."""

    def __post_init__(self) -> None:
        if self.hears == isinstance(self.objective, NextToken):
            raise ZooError("A language model and Recipe.objective = @NextToken() go together.")
        if not self.hears:
            names = "lora", "multitask", "noise", "lm", "fusion", "ngram", "search"
            if given := [name for name in names if getattr(self, name)]:
                raise ZooError(f"Recipe.{given[0]} is for recognisers, not language models.")
            return
        self._check_lm()
        self._check_classical()
        if not self.objective.needs_text and (self.multitask or isinstance(self.model, Pretrained)):
            raise ZooError("SelfSupervised needs a SpeechModel, and takes no Recipe.multitask.")
        if isinstance(self.model, SpeechModel):
            if self.multitask is not None:
                self.multitask.check(self.model)
        elif self.warm_start or self.multitask:
            raise ZooError(
                "Recipe.warm_start and Recipe.multitask need a SpeechModel, not Pretrained."
            )

    def _check_classical(self) -> None:
        head, is_fitted = self.head, isinstance(self.objective, Fitting)
        if isinstance(head, Hmm) != isinstance(self.units, PronouncedWords):
            raise ZooError("An HMM head and Recipe.units = @PronouncedWords() go together.")
        if self.earlier and not isinstance(head, Hmm):
            raise ZooError(
                "Recipe.earlier is for HMMs. Other models start from one named by --init."
            )
        if isinstance(head, GmmHmm | Dtw) != is_fitted:
            raise ZooError(
                "Recipe.objective is @Em() for GmmHmm and TandemHmm, and @Templates() for Dtw."
            )
        if isinstance(head, Hmm) and (len(self.model.heads) > 1 or self.multitask):  # type: ignore[union-attr]
            raise ZooError("An HMM has no other head beside it.")
        if is_fitted and (
            given := [x for x in ("lora", "frozen", "noise", "lm") if getattr(self, x)]
        ):
            raise ZooError(f"Recipe.{given[0]} is for models that are trained by gradients.")

    def _check_lm(self) -> None:
        is_pretrained, is_deep = (
            isinstance(self.model, Pretrained),
            isinstance(self.fusion, DeepFusion),
        )
        if isinstance(getattr(self.model, "decoder", None), FusedDecoder):
            raise ZooError("Give SpeechModel.decoder a plain decoder, and set Recipe.fusion.")
        if (self.lm or self.fusion or self.ngram) and not self.objective.needs_text:
            raise ZooError("SelfSupervised writes no text, and so takes no language model.")
        if is_deep and (not is_pretrained or self.lora):
            raise ZooError(
                "DeepFusion trains only its gate, on a finished recogniser: it needs "
                "Recipe.model = @Pretrained(), and no LoRA."
            )
        if is_pretrained and (self.lm or self.fusion) and not is_deep:
            raise ZooError("A Pretrained model takes a language model only through DeepFusion.")

    @property
    def hears(self) -> bool:
        """Whether it trains on audio, as all but a language model do."""
        return not isinstance(self.model, LanguageModel)

    @property
    def head(self) -> Head | None:
        """The `SpeechModel.head` of a config with its own architecture."""
        return self.model.head if isinstance(self.model, SpeechModel) else None

    @property
    def origin(self) -> Pretrained | WarmStart | None:
        """What names the model that it starts from."""
        return self.model if isinstance(self.model, Pretrained) else self.warm_start

    def starting_from(self, model: str) -> "Recipe":
        if isinstance(self.model, Pretrained):
            return replace(self, model=replace(self.model, model=model))
        return replace(self, warm_start=WarmStart(model))
