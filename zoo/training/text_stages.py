"""A language model's stages before the first step: its tokenizer, and its text as tokens."""

import itertools
import logging
from collections.abc import Iterable, Iterator

from zoo.data.sentences import Sentences
from zoo.data.sources import DataSource
from zoo.errors import ZooError, some
from zoo.files import remove_folder
from zoo.inference.loading import read_any
from zoo.models import Variables
from zoo.storage.bundle import LmSpec, write_spec
from zoo.text import LabelTransform, SentencePieces, Tokenizer, find_tokenizer
from zoo.text.corpus import read_sentences
from zoo.training.text_setup import TextSetup
from zoo.training.workdir import INDEX, Run

log = logging.getLogger(__name__)
HELD_OUT_EVERY, MOST_HELD_OUT = 20, 2000
SAMPLED_SENTENCES = 200_000
"""About how many SentencePiece learns from, since it holds them all in memory."""


class _Corpus:
    """A source's raw sentences. With no dev file, some are held out, evenly spread."""

    def __init__(self, source: DataSource) -> None:
        self._train, *self._dev = source.texts()
        self.size = sum(1 for _ in read_sentences(self._train))
        self._every = min(max(HELD_OUT_EVERY, self.size // MOST_HELD_OUT), max(self.size, 2))

    def train(self) -> Iterator[str]:
        numbered = enumerate(read_sentences(self._train), 1)
        return (text for number, text in numbered if self._dev or number % self._every)

    def dev(self) -> Iterator[str]:
        if self._dev:
            return read_sentences(self._dev[0])
        return itertools.islice(read_sentences(self._train), self._every - 1, None, self._every)


def run_text_stages(run: Run, resuming: bool) -> Variables:
    """A language model takes over no weights. A resumed run only needs its sentences."""
    folder = run.workdir / INDEX
    if resuming and Sentences.is_in(folder / "dev"):
        return {}
    corpora = list(map(_Corpus, run.data))
    setup = TextSetup.read(run) if resuming else _start(run, corpora)
    remove_folder(folder)
    for split, texts in (("train", _Corpus.train), ("dev", _Corpus.dev)):
        uncovered = set[str]()
        Sentences.write(folder / split, [_encode(setup, texts(x), uncovered) for x in corpora])
        sentences = Sentences(folder / split)
        for reason, count in sentences.left_out.items():
            log.warning("Left out of the %s text: %d sentences that %s.", split, count, reason)
        if uncovered:
            listed = some([repr(part) for part in sorted(uncovered)], 100)
            log.warning("The tokenizer cannot write these parts of the %s text: %s.", split, listed)
        empty = [x.name for x, size in zip(run.data, sentences.sizes, strict=True) if not size]
        if empty and (split == "train" or not len(sentences)):
            raise ZooError(f"No sentence of {some(empty)} is left for the {split} set.")
    return {}


def _start(run: Run, corpora: list[_Corpus]) -> TextSetup:
    """The model and tokenizer of a new run."""
    recipe, tokenizer, prefix = run.recipe, find_tokenizer(run.workdir), ""
    labels = recipe.labels or LabelTransform()
    if recipe.origin and (name := recipe.origin.model):
        base = read_any(name)
        if tokenizer is not None and tokenizer.stored != base.tokenizer.stored:
            raise ZooError(f"{run.workdir} holds a tokenizer that is not that of {name}.")
        tokenizer, labels, prefix = base.tokenizer, base.spec.labels, base.spec.prefix
        log.info("Taking the tokenizer and the label transform of %s.", name)
    elif tokenizer is None:
        tokenizer = _build_tokenizer(run, corpora, labels)
    tokenizer.save(run.workdir)
    spec = LmSpec(recipe.objective.prepare(recipe.model, tokenizer.size), labels, prefix)
    write_spec(run.workdir, spec)
    return TextSetup(run, spec, tokenizer)


def _build_tokenizer(run: Run, corpora: list[_Corpus], labels: LabelTransform) -> Tokenizer:
    units, texts = run.recipe.units, (text for corpus in corpora for text in corpus.train())
    every = sum(x.size for x in corpora) // SAMPLED_SENTENCES * isinstance(units, SentencePieces)
    return units.build(map(labels, itertools.islice(texts, 0, None, max(every, 1))))


def _encode(setup: TextSetup, texts: Iterable[str], lacked: set[str]) -> Iterator[list[int] | str]:
    """Each sentence's tokens, or why it is left out. `lacked` gains what the tokenizer lacks."""
    most = setup.run.recipe.batching.max_tokens
    for text in filter(None, map(setup.spec.labels, texts)):
        if uncovered := setup.tokenizer.uncovered(text):
            lacked |= uncovered
            yield "the tokenizer cannot write"
        elif len(tokens := setup.tokenizer.encode(setup.spec.prefix + text)) > most:
            yield f"have more tokens than Batching.max_tokens, {most}"
        else:
            yield tokens
