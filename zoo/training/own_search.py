"""The stage that gives a model its own n-gram LM and search settings."""

import dataclasses
import logging

from zoo.data.manifests import read_manifest
from zoo.inference.word_lists import Writer
from zoo.lm import write_arpa
from zoo.search import Search
from zoo.storage.bundle import NGRAM_FILE, ModelSpec
from zoo.text import PronouncingTokenizer
from zoo.training.setup import Setup

log = logging.getLogger(__name__)


def with_own_search(setup: Setup, spec: ModelSpec) -> ModelSpec:
    """Of a starting model's search, only the weights still hold."""
    workdir, recipe, _ = setup.run
    search = recipe.search or Search(
        lm_weight=spec.search.lm_weight, hotword_weight=spec.search.hotword_weight
    )
    if recipe.ngram is None:
        return dataclasses.replace(spec, search=search, lm=None)
    held_out = {(x.id, x.text) for x in setup.index.held_out}
    lines = (x for path in setup.run.manifests("train") for x in read_manifest(path))
    texts = (x.text for x in lines if x.text and (x.id, x.text) not in held_out)
    if isinstance(words := setup.tokenizer, PronouncingTokenizer):
        texts = (text for text in texts if not words.uncovered(spec.labels(text)))
    built = recipe.ngram.build(texts, Writer.of(spec, setup.tokenizer).subwords)
    write_arpa(workdir / NGRAM_FILE, built)
    log.info("Built an LM of %d n-grams.", sum(len(section.grams) for section in built.sections))
    return dataclasses.replace(spec, search=search, lm=NGRAM_FILE)
