"""The stages before the first step, each skipped if the workdir already holds its result."""

import dataclasses
import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax

from zoo.data.index import Index, build_index
from zoo.data.manifests import Utterance, read_manifest
from zoo.data.pipeline import Pipeline
from zoo.data.plan import Plan
from zoo.data.segments import cut_at_segments, segments_of, translation_of
from zoo.errors import ZooError, some
from zoo.evaluation.runs import read_labelled, scorable
from zoo.files import read_json
from zoo.models import Variables
from zoo.runtime import data_mesh
from zoo.storage.bundle import SOURCE, SPEC_FILE, ModelSpec, copy_settings, read_spec, write_spec
from zoo.text import LabelTransform, Tokenizer, find_tokenizer, language_code
from zoo.training.finetuning import fit_labels, read_base, unstated_language, warm_weights
from zoo.training.loop import Trainer
from zoo.training.recipe import Pretrained, Recipe
from zoo.training.windows import Windows
from zoo.training.workdir import INDEX

log = logging.getLogger(__name__)


class Start(NamedTuple):
    spec: ModelSpec
    tokenizer: Tokenizer
    weights: Variables
    language: str | None = None
    """For a model that is told each clip's language: that of the clips that state none."""
    is_new_head: bool = False


def build_trainer(workdir: Path, recipe: Recipe, folders: list[Path], resuming: bool) -> Trainer:
    def utterances() -> Iterator[Utterance]:
        for folder in folders:
            yield from read_manifest(folder / "train.jsonl")

    dev = [utterance for folder in folders for utterance in read_labelled(folder / "dev.jsonl")]
    if missing := [str(utterance.audio) for utterance in dev if not utterance.audio.is_file()]:
        raise ZooError(f"The dev set names audio files that do not exist: {some(missing, 3)}.")
    if resuming:
        language = read_json(workdir / SPEC_FILE).get("unstated_language")
        start = Start(*read_spec(workdir), {}, language)
    elif not sum(len(_texts(recipe, x)) for x in utterances()):  # A bad line is named here.
        raise ZooError(f"There is no text to learn in {folders[0] / 'train.jsonl'}.")
    else:
        start = _start(workdir, recipe, utterances)
    spec, tokenizer, rate = start.spec, start.tokenizer, start.spec.model.front_end.sample_rate

    windows = None
    if spec.model.window:
        windows = Windows(spec, start.language, [] if _is_whisper(spec) else tokenizer.encode(" "))
    index = _index(workdir, recipe, start, windows, utterances, dev)
    packing = windows.size if windows else None, index.language_numbers if spec.whisper else None
    plan = Plan(index.samples, index.tokens, recipe.batching, rate, recipe.seed, *packing)
    log.info(
        "Clips: %d, of %.1f min. Kinds of token: %d. Steps an epoch: %d, with %.0f%% padding.",
        *(len(index), index.samples.sum() / rate / 60, tokenizer.size),
        *(plan.steps_per_epoch, 100 * plan.padding),
    )

    if not resuming:
        longest = max(spec.max_seconds, max(shape.samples for shape in plan.shapes) / rate)
        languages = spec.languages  # A Whisper's are fixed, and any other model's may grow.
        if spec.whisper is None and (languages or start.is_new_head):
            languages = tuple(sorted({*languages, *filter(None, index.codes)}))
        spec = dataclasses.replace(spec, max_seconds=longest, languages=languages, lora=recipe.lora)
        write_spec(workdir, spec, unstated_language=start.language)
    dev = scorable(dev, tokenizer)
    mesh = data_mesh(jax.devices())
    join = windows.join if windows else None
    pipeline = Pipeline(index, plan, rate, mesh.size, recipe.monitoring.workers, join)
    return Trainer(workdir, recipe, spec, tokenizer, pipeline, dev, mesh, start.weights)


def _start(workdir: Path, recipe: Recipe, utterances: Callable[[], Iterator[Utterance]]) -> Start:
    """The model and tokenizer of a new run."""
    if isinstance(recipe.model, Pretrained):
        base = read_base(recipe.model)
        spec, weights = base.spec, base.variables
        if base.source is not None:
            copy_settings(base.source, workdir / SOURCE)
    else:
        spec, weights = ModelSpec(recipe.model, LabelTransform(), 0), {}
    spec = dataclasses.replace(spec, labels=recipe.labels or fit_labels(spec.labels, utterances()))
    tokenizer = find_tokenizer(workdir)

    if isinstance(recipe.model, Pretrained) and recipe.model.head == "keep":
        if tokenizer is not None:
            raise ZooError(f"{workdir} holds a tokenizer, but the pretrained head needs its own.")
        language = unstated_language(base, utterances())
        base.tokenizer.save(workdir)
        return Start(spec, base.tokenizer, weights, language)
    if tokenizer is None:
        tokenizer = recipe.units.build(
            spec.labels(text) for x in utterances() for text in _texts(recipe, x)
        )
        tokenizer.save(workdir)
    language = None
    if (multitask := recipe.multitask) is not None:
        clips = (clip for x in utterances() for clip in cut_at_segments(x, math.inf))
        spec = multitask.prepare(spec, tokenizer.size, clips)
        language = multitask.language and language_code(multitask.language)
    else:
        spec = dataclasses.replace(spec, model=recipe.objective.prepare(spec.model, tokenizer.size))
    if recipe.warm_start is not None:
        weights = warm_weights(recipe.warm_start, spec.model, tokenizer)
    return Start(spec, tokenizer, weights, language, is_new_head=True)


def _texts(recipe: Recipe, utterance: Utterance) -> list[str]:
    """All that a run learns to write for an utterance."""
    texts = [utterance.text]
    if recipe.multitask is not None:
        texts += [translation_of(utterance), *(x.text for x in segments_of(utterance))]
    return [text for text in texts if text]


def _is_whisper(spec: ModelSpec) -> bool:
    return spec.whisper is not None and not spec.whisper.from_scratch


def _index(
    workdir: Path,
    recipe: Recipe,
    start: Start,
    windows: Windows | None,
    utterances: Callable[[], Iterator[Utterance]],
    dev: list[Utterance],
) -> Index:
    if not (workdir / INDEX).exists():
        spec, tokenizer, rate = start.spec, start.tokenizer, start.spec.model.front_end.sample_rate

        def label(text: str) -> str:  # Whisper starts its text with a space.
            text = spec.labels(text)
            return f" {text}" if text and _is_whisper(spec) else text

        _report_uncovered(tokenizer, "training", (label(x.text or "") for x in utterances()))
        _report_uncovered(tokenizer, "dev", (label(x.text or "") for x in dev))
        seconds, tokens = recipe.batching.max_seconds, math.inf
        if windows is not None:
            size = windows.size
            seconds = min(seconds, size.samples / rate * min(recipe.batching.speeds))
            tokens = size.tokens - size.row_tokens - size.clip_tokens
        clips, multitask = utterances(), spec.whisper is not None and spec.whisper.from_scratch
        if multitask:
            clips = (clip for x in utterances() for clip in cut_at_segments(x, seconds))
        build_index(workdir / INDEX, clips, label, tokenizer, rate, seconds, tokens, multitask)
    return Index(workdir / INDEX)


def _report_uncovered(tokenizer: Tokenizer, split: str, labels: Iterator[str]) -> None:
    if uncovered := sorted({x for label in labels for x in tokenizer.uncovered(label)}):
        listed = some([repr(part) for part in uncovered], 100)
        log.warning("The tokenizer cannot write these parts of the %s text: %s.", split, listed)
