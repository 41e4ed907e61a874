"""The stages before the first step. One host runs them, and leaves their results in the workdir."""

import dataclasses
import itertools
import logging
import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from flax import traverse_util

from zoo.classical import ClassicalHead, DnnHmm, Dtw, TandemHmm
from zoo.data.batch import Batch
from zoo.data.catalog import Catalog
from zoo.data.index import Index
from zoo.data.indexing import Sample, build_index, draw_samples
from zoo.data.manifests import Utterance, read_manifest
from zoo.data.packing import Packing
from zoo.data.segments import cut_at_segments, segments_of, translation_of
from zoo.data.tfds import pack_tfds
from zoo.errors import ZooError, some
from zoo.files import atomically
from zoo.models import Hubert, SpeechModel, Variables
from zoo.storage.bundle import SOURCE, ModelSpec, copy_settings, write_spec
from zoo.text import (
    Characters,
    LabelTransform,
    PronouncingTokenizer,
    Tokenizer,
    Words,
    find_tokenizer,
    language_code,
)
from zoo.training.aligners import (
    aligner_name,
    check_start,
    need_aligner,
    read_aligner,
    with_lexicon,
)
from zoo.training.borrowed_lm import read_lm, with_lm, with_lm_weights
from zoo.training.clustering import cluster_centres, with_teacher
from zoo.training.finetuning import fit_labels, read_base, unstated_language, warm_weights
from zoo.training.hybrid import label_frames
from zoo.training.own_search import with_own_search
from zoo.training.recipe import Pretrained, Recipe, WarmStart
from zoo.training.setup import Setup
from zoo.training.statistics import feature_statistics
from zoo.training.workdir import INDEX, MEASURED, Run

log = logging.getLogger(__name__)
SAMPLED_BATCHES, SAMPLED_ROWS = 32, 64
DTW_SECONDS = 10.0


def run_stages(run: Run, resuming: bool) -> Variables:
    """Returns the weights that a new run takes over. A resumed one only needs its index."""
    workdir, recipe = run.workdir, run.recipe
    if resuming and Index.is_in(workdir / INDEX):
        return {}
    if not resuming:
        check_start(run)
    for source in run.data:
        if source.tfds is not None:
            for packed in pack_tfds(source.tfds, source.folder(workdir), Packing()):
                for failure in packed.failures:
                    log.warning("%s", failure)
    with tempfile.TemporaryDirectory() as scratch:
        manifests = enumerate(run.manifests("train"))
        catalogs = [Catalog.of(path, Path(scratch, str(number))) for number, path in manifests]
    weights = [source.weight for source in run.data]
    samples = draw_samples(catalogs, recipe.batching.shares([x.seconds for x in catalogs], weights))
    setup, given = (Setup.read(run), {}) if resuming else _start(run, samples)

    has_dev = any(path.exists() for path in run.manifests("dev"))
    if recipe.objective.needs_text:
        _report_uncovered(setup, "training", (x for sample in samples for x in sample.utterances))
    build_index(workdir / INDEX, samples, setup.labeller, setup.rate, recipe.filters, not has_dev)
    if recipe.objective.needs_text:
        _report_uncovered(setup, "dev", setup.dev)
    if resuming:
        return {}

    spec = setup.spec
    longest = max(spec.max_seconds, max(shape.samples for shape in setup.plan.shapes) / setup.rate)
    if isinstance(spec.model.head, Dtw):  # A cut within a word would give two.
        longest = max(2 * longest, DTW_SECONDS)
    languages = spec.languages  # A Whisper's are fixed, and any other model's may grow.
    is_new_head = not (isinstance(recipe.model, Pretrained) and recipe.model.head == "keep")
    if spec.whisper is None and (languages or is_new_head):
        languages = tuple(sorted({*languages, *filter(None, setup.index.codes)}))
    spec = dataclasses.replace(spec, max_seconds=longest, languages=languages, lora=recipe.lora)
    measured = _measure(setup, given)
    if isinstance(spec.model.head, DnnHmm) and (aligner := read_aligner(run)) is not None:
        model, tables = label_frames(setup, aligner)
        spec, measured = dataclasses.replace(spec, model=model), measured | tables
    write_spec(workdir, with_own_search(setup, spec), unstated_language=setup.language)
    with atomically(workdir / MEASURED) as partial:
        np.savez(partial, allow_pickle=False, **measured)
    return given


def starting_weights(setup: Setup, given: Variables | None) -> Variables:
    """What `run_stages` returned, which the other hosts read for themselves, and its statistics."""
    given = _given_weights(setup) if given is None else given
    with (setup.run.workdir / MEASURED).open("rb") as file:
        measured = {("statistics", *name.split("/")): x for name, x in np.load(file).items()}
    return traverse_util.unflatten_dict(traverse_util.flatten_dict(given) | measured)


def sized(
    recipe: Recipe, spec: ModelSpec, vocabulary: int, lines: Iterable[Utterance]
) -> ModelSpec:
    """With new heads for this many tokens."""
    if recipe.multitask is None:
        return dataclasses.replace(spec, model=recipe.objective.prepare(spec.model, vocabulary))
    clips = (clip for x in lines for clip in cut_at_segments(x, math.inf))
    return recipe.multitask.prepare(spec, vocabulary, clips)


def _given_weights(setup: Setup) -> Variables:
    recipe = setup.run.recipe
    if isinstance(recipe.model, SpeechModel):
        teacher = with_teacher(recipe.model)[1]
        given = _own_weights(setup.run, teacher, setup.spec.model, setup.tokenizer)
    else:
        assert isinstance(recipe.model, Pretrained)
        given = read_base(recipe.model).variables
    return with_lm_weights(recipe, read_lm(recipe), given) if recipe.lm else given


def _start(run: Run, samples: list[Sample]) -> tuple[Setup, Variables]:
    """The model and tokenizer of a new run."""
    if not (recipe := run.recipe).lm:
        return _start_recognizer(run, samples)
    lm = read_lm(recipe)
    if isinstance(recipe.model, SpeechModel) and find_tokenizer(run.workdir) is None:
        log.info("Taking the tokenizer of %s.", recipe.lm)
        lm.tokenizer.save(run.workdir)
    setup, given = _start_recognizer(run, samples)
    spec = dataclasses.replace(setup.spec, model=with_lm(recipe, lm, setup.spec, setup.tokenizer))
    return dataclasses.replace(setup, spec=spec), with_lm_weights(recipe, lm, given)


def _start_recognizer(run: Run, samples: list[Sample]) -> tuple[Setup, Variables]:
    workdir, recipe = run.workdir, run.recipe
    lines = [utterance for sample in samples for utterance in sample.utterances]
    if recipe.objective.needs_text and not any(_texts(recipe, x) for x in lines):
        raise ZooError(f"There is no text to learn in {run.manifests('train')[0]}.")
    if isinstance(recipe.model, Pretrained):
        base = read_base(recipe.model)
        spec, given = base.spec, base.variables
        if base.source is not None:
            copy_settings(base.source, workdir / SOURCE)
    else:
        assert isinstance(recipe.model, SpeechModel)
        model, given = with_teacher(recipe.model)
        spec = ModelSpec(model, LabelTransform(), 0)
    spec = dataclasses.replace(spec, labels=recipe.labels or fit_labels(spec.labels, lines))
    tokenizer = find_tokenizer(workdir)

    if isinstance(recipe.model, Pretrained) and recipe.model.head == "keep":
        if tokenizer is not None:
            raise ZooError(f"{workdir} holds a tokenizer, but the pretrained head needs its own.")
        language = unstated_language(base, lines)
        base.tokenizer.save(workdir)
        return Setup(run, spec, base.tokenizer, language), given
    if (aligner := read_aligner(run)) is not None:
        if tokenizer is not None and tokenizer.stored != aligner.tokenizer.stored:
            raise ZooError(f"{workdir} holds a tokenizer, but an HMM takes that of its aligner.")
        (tokenizer := aligner.tokenizer).save(workdir)
    if tokenizer is None:
        source: Iterable[Utterance] = lines
        if isinstance(recipe.units, Words):  # A sample would lose every clip with a rare word.
            source = itertools.chain.from_iterable(map(read_manifest, run.manifests("train")))
        labels = (spec.labels(text) for x in source for text in _texts(recipe, x))
        tokenizer = (
            with_lexicon(run).build(labels)
            if recipe.objective.needs_text
            else Characters().build([])
        )
        tokenizer.save(workdir)
    spec = sized(recipe, spec, tokenizer.size, lines)
    if isinstance(recipe.model, SpeechModel):
        given = _own_weights(run, given, spec.model, tokenizer)
    language = recipe.multitask.language if recipe.multitask else None
    return Setup(run, spec, tokenizer, language_code(language) if language else None), given


def _own_weights(
    run: Run, teacher: Variables, model: SpeechModel, tokenizer: Tokenizer
) -> Variables:
    """Those that a config with its own architecture takes over: an encoder, and a teacher."""
    start, aligner = run.recipe.warm_start, aligner_name(run)
    if isinstance(model.head, TandemHmm):
        start = WarmStart(aligner) if aligner and need_aligner(run, DnnHmm) else None
    elif isinstance(model.head, ClassicalHead) and start and start.model in ("", aligner):
        start = None
    warm = warm_weights(start, model, tokenizer) if start else {}
    return {kind: warm.get(kind, {}) | teacher.get(kind, {}) for kind in {*warm, *teacher}}


def _texts(recipe: Recipe, utterance: Utterance) -> list[str]:
    """All that a run learns to write for an utterance."""
    texts = [utterance.text]
    if recipe.multitask is not None:
        texts += [translation_of(utterance), *(x.text for x in segments_of(utterance))]
    return [text for text in texts if text]


def _report_uncovered(setup: Setup, split: str, utterances: Iterable[Utterance]) -> None:
    labels = map(setup.labeller.transform, {x.text or "" for x in utterances})
    if uncovered := sorted({x for label in labels for x in setup.tokenizer.uncovered(label)}):
        listed = some([repr(part) for part in uncovered], 100)
        fault = "The tokenizer cannot write these parts"
        if isinstance(setup.tokenizer, PronouncingTokenizer):
            fault = "The model's lexicon, read when its first stage began, lacks these words"
        log.warning("%s of the %s text: %s.", fault, split, listed)


def _measure(setup: Setup, given: Variables) -> dict[str, np.ndarray]:
    """The statistics that come from a bounded sample of the audio."""
    model, found = setup.spec.model, {}
    count = min(SAMPLED_BATCHES, setup.plan.steps_per_epoch)

    def batches() -> Iterator[Batch]:
        pipeline = setup.pipeline(lambda rows: np.arange(min(rows, SAMPLED_ROWS)))
        return (x.batch for x in dataclasses.replace(pipeline, noise=None).read(0, count))

    if model.normalization == "global" and "normalize" not in given.get("statistics", {}):
        statistics = feature_statistics(model.front_end, batches())
        found = {f"normalize/{name}": value for name, value in statistics.items()}
    if isinstance(model.pretraining, Hubert):
        seed = setup.run.recipe.seed
        found["pretraining/centres"] = cluster_centres(model, given, batches(), count, seed)
    return found
