"""The objective of every head that learns from labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int, Key

from zoo import losses
from zoo.audio.augmentation import SpecAugment
from zoo.components import Count, Fraction, Range, Sizes, Weight, component
from zoo.data.batch import Batch
from zoo.errors import ZooError
from zoo.models.head import Targets
from zoo.models.objectives import Objective, dropout_rngs
from zoo.models.outcome import Outcome
from zoo.models.speech_model import SpeechModel, Variables
from zoo.padding import valid_frames, zero_padding

FAINTEST_ATTENTION = 1e-12


class Term(NamedTuple):
    name: str
    weight: Float[Array, ""] | float
    losses: Float[Array, " B"]
    counts: Int[Array, " B"]


@component
@dataclass(frozen=True)
class ScheduledSampling:
    """Feeds a decoder some of its own samples (Bengio et al., 2015).

    They come from a first pass over the true history (Mihaylova and Martins, 2019).
    """

    rate: Fraction = 0.1

    def __call__(
        self, history: Int[Array, "B U"], logits: Float[Array, "B U V"], keys: Key[Array, " B"]
    ) -> Int[Array, "B U"]:
        def one_row(history: Array, logits: Array, key: Array) -> Array:
            which, what = jax.random.split(jax.random.fold_in(key, 1))
            own = jax.random.bernoulli(which, self.rate, history[1:].shape)
            return history.at[1:].set(
                jnp.where(own, jax.random.categorical(what, logits[:-1]), history[1:])
            )

        return jax.vmap(one_row)(history, logits, keys)


@component
@dataclass(frozen=True)
class Supervised(Objective):
    """The weighted sum of each head's loss per token."""

    spec_augment: SpecAugment | None = None
    ctc_weight: Annotated[float, Range("above 0 and below 1", lambda share: 0 < share < 1)] = 0.3
    """CTC's share beside another head, which has the rest."""
    intermediate_layers: Sizes = ()
    """Encoder layers, counted from 1, that the CTC head reads too (Lee and Watanabe, 2021)."""
    intermediate_weight: Fraction = 0.3
    """Their share of the CTC loss."""
    consistency_weight: Weight = 0.0
    """Above 0, each clip is masked in two ways, on which CTC has to agree (Yao et al., 2025)."""
    label_smoothing: Fraction = 0.0
    scheduled_sampling: ScheduledSampling | None = None
    guidance_weight: Weight = 0.0
    """Of a loss that draws a decoder's attention to where CTC finds each label."""
    fast_emit: Weight = 0.0
    simple_weight: Weight = 0.5
    """Of the cheap joint's loss, for a transducer with a band."""
    pruning_warmup_steps: Count = 0
    """Over these the pruned loss is brought in, since a new model's band is poor."""
    counters = ("unaligned_clips",)

    def prepare(self, model: SpeechModel, vocabulary: int) -> SpeechModel:
        if model.pretraining is not None:
            raise ZooError("SpeechModel.pretraining needs Recipe.objective = @SelfSupervised().")
        if not model.heads:
            raise ZooError("Training needs a head, such as SpeechModel.ctc = @CtcHead().")
        sized: dict[str, Any] = {
            name: head.clone(vocabulary=vocabulary) for name, head in model.heads.items()
        }
        if model.head is not None:
            sized["head"] = model.head.sized(vocabulary)
        if model.decoder is not None:
            sized |= {"decoder": model.decoder.clone(vocabulary=vocabulary + 1)}
            sized |= {"end_token": vocabulary}
        return model.clone(**sized)

    def __call__(
        self,
        model: SpeechModel,
        variables: Variables,
        batch: Batch,
        key: Key[Array, ""] | None,
        step: Int[Array, ""],
    ) -> Outcome:
        self._check_heads(model)
        views = 2 if self.consistency_weight else 1
        if views == 2:
            batch = jax.tree.map(lambda x: jnp.repeat(x, 2, axis=0), batch)
            batch = batch._replace(keys=batch.keys.at[1::2, 0].add(1))
        keys = jax.random.wrap_key_data(batch.keys)
        mutable: Any = ["intermediates"] if self.intermediate_layers else False
        bound: Any = model.bind(variables, rngs=dropout_rngs(key), mutable=mutable)

        def augment(frames: Float[Array, "B T F"], lengths: Int[Array, " B"]) -> Array:
            return self.spec_augment(frames, lengths, keys) if self.spec_augment else frames

        drawing = None if key is None else keys
        states, lengths = bound.hear(batch.samples, batch.lengths, augment, drawing)
        targets, terms = Targets(batch.labels, batch.label_lengths), list[Term]()
        share = 1 - self.ctc_weight if model.ctc is not None else 1.0
        aligned = jnp.ones_like(batch.real)
        if model.ctc is not None:
            logits = bound.ctc(states)
            terms += self._ctc(bound, logits, lengths, targets)
            aligned = ~jnp.isposinf(terms[0].losses)
            if model.decoder is not None or model.head is not None:
                frames = losses.ctc_best_path(logits, lengths, *targets[:2], model.ctc.blank)
                targets = targets._replace(frames=frames)
        others: list[Term] = []
        if model.decoder is not None:
            others += self._decoder(bound, states, lengths, targets, aligned, keys)
        if model.transducer is not None:
            others += self._transducer(bound.transducer, states, lengths, targets, step)
        if model.head is not None:
            found = jnp.where(aligned, bound.head.loss(states, lengths, targets), jnp.inf)
            others.append(Term("head", 1.0, found, targets.lengths))
        terms += [term._replace(weight=share * term.weight) for term in others]

        summed, unaligned = {}, jnp.zeros_like(batch.real)
        for name, _, row_losses, counts in terms:
            counted = batch.real & ~jnp.isposinf(row_losses)
            unaligned |= batch.real & ~counted
            tokens = jnp.sum(jnp.maximum(counts, 1), where=batch.real, dtype=jnp.float32)
            summed[name] = jnp.where(counted, row_losses, 0).sum(), tokens
        weights = {term.name: term.weight for term in terms}
        return Outcome(summed, {"unaligned_clips": unaligned.sum() // views}, {}, weights)

    def _check_heads(self, model: SpeechModel) -> None:
        needs = {
            "intermediate_layers": ["ctc"],
            "consistency_weight": ["ctc"],
            "label_smoothing": ["decoder"],
            "scheduled_sampling": ["decoder"],
            "guidance_weight": ["ctc", "decoder"],
            "fast_emit": ["transducer"],
        }
        for setting, heads in needs.items():
            if getattr(self, setting) and not model.heads.keys() >= set(heads):
                wanted = " and ".join(f"SpeechModel.{name}" for name in heads)
                raise ZooError(f"Supervised.{setting} needs {wanted}.")
        prunes = self.pruning_warmup_steps or self.simple_weight != Supervised.simple_weight
        if prunes and not (model.transducer and model.transducer.band):
            raise ZooError(
                "Supervised.simple_weight and pruning_warmup_steps need TransducerHead.band."
            )

    def _ctc(
        self, bound: Any, logits: Float[Array, "B T V"], lengths: Int[Array, " B"], targets: Targets
    ) -> Iterator[Term]:
        def loss(logits: Array, lengths: Array) -> Array:
            return losses.ctc_loss(logits, lengths, *targets[:2], bound.ctc.blank)

        weight = self.ctc_weight if len(bound.heads) > 1 else 1.0
        inner = weight * self.intermediate_weight if self.intermediate_layers else 0
        yield Term("ctc", weight - inner, loss(logits, lengths), targets.lengths)
        for number in self.intermediate_layers:
            outputs = bound.encoder.get_variable("intermediates", "layer_outputs", ())
            if number > len(outputs):
                raise ZooError(
                    f"Supervised.intermediate_layers has {number}, but the encoder exposes "
                    f"{len(outputs)} layers."
                )
            states, frames = outputs[number - 1]
            if frames is None:  # The frames of a fixed window, at this layer's rate.
                frames = -(-lengths * states.shape[1] // logits.shape[1])
            each = inner / len(self.intermediate_layers)
            yield Term(f"ctc_{number}", each, loss(bound.ctc(states), frames), targets.lengths)
        if self.consistency_weight:
            gaps = losses.consistency_loss(logits[::2], logits[1::2], lengths[::2]).repeat(2)
            yield Term("consistency", weight * self.consistency_weight, gaps, targets.lengths)

    def _decoder(
        self,
        bound: Any,
        states: Float[Array, "B T D"],
        lengths: Int[Array, " B"],
        targets: Targets,
        aligned: Bool[Array, " B"],
        keys: Key[Array, " B"],
    ) -> Iterator[Term]:
        tokens, counts = targets.labels, targets.lengths - 1
        if (end := bound.end_token) is not None:  # Else they run from a start to an end already.
            tokens = jnp.where(valid_frames(targets.lengths, tokens.shape[1]), tokens, end)
            tokens, counts = jnp.pad(tokens, ((0, 0), (1, 1)), constant_values=end), counts + 2
        history, heard = tokens[:, :-1], bound.padding(lengths)
        if self.scheduled_sampling is not None:
            first_pass = jax.lax.stop_gradient(bound.decoder(history, states, heard))
            history = self.scheduled_sampling(history, first_pass, keys)
        logits, attention = bound.decoder.read(history, states, heard)
        found = losses.cross_entropy(logits, tokens[:, 1:], counts, self.label_smoothing)
        yield Term("decoder", 1.0, found, counts)
        if self.guidance_weight and targets.frames is not None:
            frame, (starts, ends) = jnp.arange(states.shape[1]), jnp.split(targets.frames, 2, -1)
            there = jnp.sum(attention[:, :-1], -1, where=(frame >= starts) & (frame < ends))
            astray = zero_padding(-jnp.log(there + FAINTEST_ATTENTION), targets.lengths).sum(1)
            yield Term("guidance", self.guidance_weight, astray * aligned, targets.lengths)

    def _transducer(
        self,
        head: Any,
        states: Float[Array, "B T D"],
        lengths: Int[Array, " B"],
        targets: Targets,
        step: Int[Array, ""],
    ) -> Iterator[Term]:
        joint, topology = joint_of(head, states, targets.labels)
        inputs = lengths, targets.labels, targets.lengths, head.blank
        if not head.band:
            exact = losses.rnnt_loss(joint, *inputs, topology=topology, fast_emit=self.fast_emit)
            yield Term("transducer", 1.0, exact, targets.lengths)
            return
        acoustic, linguistic = head.cheap_logits(joint.frames, joint.predicted)
        found = losses.pruned_rnnt_loss(
            joint, acoustic, linguistic, *inputs, band=head.band, fast_emit=self.fast_emit
        )
        ready = jnp.minimum((step + 1) / (self.pruning_warmup_steps + 1), 1)
        yield Term("transducer", ready, found.pruned, targets.lengths)
        yield Term("simple", self.simple_weight, found.simple, targets.lengths)


def joint_of(
    head: Any, states: Float[Array, "B T D"], labels: Int[Array, "B U"]
) -> tuple[losses.Joint, losses.Topology]:
    """A bound TransducerHead, as the losses take it."""
    joint = losses.Joint(*head.inputs(states, labels), **head.variables["params"]["output"])
    return joint, losses.Topology(head.durations, head.one_per_frame)
