"""A wide beam against the enumeration of every path, for each topology."""

import functools
import itertools
from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

from tests.helpers import noise
from tests.search.test_searches import History, texts
from zoo import nn, search
from zoo.lm import Ngram, NgramLm, ngram_guide
from zoo.models import NeuralTransducer
from zoo.models.head import Targets
from zoo.search import Beam, Guides, Hotwords, Phrases, Pieces, Spelled

PIECES = [b"a", b" b"]
LM = NgramLm.of(Ngram(2).build(["a b", "ba b a", "aa b b", "b"]))
MERGED = {"sum": logsumexp, "max": max}


def guide(weight=0.7):
    hotwords = Spelled(Pieces.of(PIECES), Hotwords.of([Phrases.of({"ba b": 1})], weight))
    return Guides((ngram_guide(LM, PIECES, weight, weight / 2), hotwords))


def guided(tokens):
    words = b"".join(PIECES[token] for token in tokens).decode().split()
    matches = sum(pair == ("ba", "b") for pair in itertools.pairwise(words))
    return 0.7 * (LM.score([" ".join(words)])[0] + len(words) / 2 + 3 * matches)


def assert_lists(found, rows, paths, merge="sum"):
    """The beam has every text, in order, each with the score of its paths."""
    scores = {text: MERGED[merge](own) for text, own in paths.items()}
    totals = {text: score + guided(text) for text, score in scores.items()}
    found = jax.tree.map(lambda x: np.asarray(x)[rows], found)
    ranked = sorted(totals, key=totals.get, reverse=True)
    count = len(ranked)
    assert list(map(tuple, texts(found)[:count])) == ranked
    assert np.isneginf(found.scores[count:]).all()
    np.testing.assert_allclose(found.scores[:count], [scores[x] for x in ranked], atol=1e-4)
    ours = (found.scores + found.verdict.score)[:count]
    np.testing.assert_allclose(ours, [totals[x] for x in ranked], atol=1e-4)


def ctc_paths(scores, margin=np.inf):
    paths = defaultdict(list)
    allowed = [np.flatnonzero(frame >= frame.max() - margin).tolist() for frame in scores]
    for path in itertools.product(*allowed):
        text = tuple(symbol for symbol, _ in itertools.groupby(path) if symbol != 2)
        paths[text].append(scores[range(len(path)), path].sum())
    return paths


@pytest.mark.parametrize(("merge", "margin"), [("sum", 6.0), ("max", np.inf)])
def test_a_wide_ctc_beam_is_exhaustive(merge, margin):
    logits, lengths = noise((3, 8, 3)), np.array([5, 8, 0])
    logits[1, 1:4, 0] += 12  # These runs take one step each, within a margin.
    logits[1, 4:6, 2] += 12
    beam = Beam(128, merge=merge)
    found = search.ctc_beam_search(logits, lengths, beam, guide(), margin=margin)
    for row, length in enumerate(lengths):
        paths = ctc_paths(
            log_softmax(logits[row, :length], -1) if length else logits[0, :0], margin
        )
        assert_lists(found, slice(128 * row, 128 * row + 128), paths, merge)


def test_a_ctc_beam_of_one_that_merges_by_maximum_is_greedy_and_weight_zero_is_no_guide():
    logits, lengths = 2 * noise((4, 30, 3)), np.array([30, 17, 1, 0])
    greedy = jax.device_get(jax.jit(search.ctc_greedy_search)(logits, lengths, 0))
    found = jax.device_get(search.ctc_beam_search(logits, lengths, Beam(1, merge="max"), blank=0))
    assert texts(found) == texts(greedy)
    np.testing.assert_allclose(found.scores, greedy.scores, atol=1e-4)
    for row, count in enumerate(greedy.lengths):
        assert np.array_equal(found.frames[row, :count], greedy.frames[row, :count])
        np.testing.assert_allclose(
            found.token_scores[row, :count], greedy.token_scores[row, :count]
        )
    plain, idle = (search.ctc_beam_search(logits, lengths, Beam(3, 1), x) for x in (None, guide(0)))
    assert texts(plain) == texts(idle) and np.array_equal(plain.scores, idle.scores)


def random_weights(module, *inputs, **how):
    like = jax.eval_shape(functools.partial(module.init, **how), jax.random.key(0), *inputs)
    return jax.tree.map(lambda x: noise(x.shape, x.size) / 2, like)


HEADS = {
    "rnnt": nn.TransducerHead(2, 8, nn.LstmPredictor(8), max_symbols=2),
    "tdt": nn.TransducerHead(2, 8, nn.StatelessPredictor(8), (0, 1, 2), max_symbols=2),
    "rna": nn.RnaHead(2, 8, nn.StatelessPredictor(8)),
}


@pytest.mark.parametrize(("kind", "merge"), [("rnnt", "sum"), ("tdt", "sum"), ("rna", "max")])
def test_a_wide_transducer_beam_is_exhaustive_and_a_beam_of_one_is_greedy(kind, merge):
    head, states = HEADS[kind], noise((2, 4 // HEADS[kind].max_symbols, 6))
    variables = random_weights(head, states, np.zeros((2, 1), int))
    every = np.array(list(itertools.product([0, 1], repeat=4)))
    lengths, frames = np.array([states.shape[1], 1]), states.shape[1]

    @jax.jit
    def run(states, longer, guide):
        def by_beam(states, lengths, *how):
            walker = search.TransducerWalker.create(head, variables, states)
            return search.transducer_beam_search(walker, lengths, states.shape[1], *how)

        lattices = jax.vmap(lambda x: head.apply(variables, jnp.tile(x, (16, 1, 1)), every))(states)
        greedy = search.transducer_greedy_search(head, variables, longer, jnp.array([12, 7]))
        one = by_beam(longer, jnp.array([12, 7]), Beam(1, merge="max"))
        return (
            by_beam(states, jnp.array(lengths), Beam(64, merge=merge), guide),
            lattices,
            greedy,
            one,
        )

    found, lattices, greedy, one = jax.device_get(run(states, noise((2, 12, 6), 1), guide()))
    assert texts(one) == texts(greedy) and greedy.lengths[0] > 0
    assert np.array_equal(one.frames[0, : one.lengths[0]], greedy.frames[0, : one.lengths[0]])

    def walk(row, frame, here, text, total, paths):
        if frame >= lengths[row]:
            return paths[text].append(total)
        logits = lattices[row, int("".join(map(str, text)).ljust(4, "0"), 2), frame, len(text)]
        jumps = (
            zip(head.durations, log_softmax(logits[3:]), strict=True)
            if head.durations
            else [(0, 0)]
        )
        for (token, score), (jump, cost) in itertools.product(
            enumerate(log_softmax(logits[:3])), jumps
        ):
            jump = max(jump, token == 2 or here + 1 == head.max_symbols)
            longer = text if token == 2 else (*text, token)
            walk(row, frame + jump, 0 if jump else here + 1, longer, total + score + cost, paths)

    for row in range(2):
        walk(row, 0, 0, (), 0, paths := defaultdict(list))
        assert len(paths) == 2 ** (lengths[row] * 4 // frames + 1) - 1
        assert_lists(found, slice(64 * row, 64 * row + 64), paths, merge)


def test_a_wide_beam_over_blocks_is_exhaustive_and_a_beam_of_one_is_greedy():
    speller = nn.LstmDecoder(width=8, attention=nn.AdditiveAttention(8))
    head, states, lengths = (
        NeuralTransducer(0, 1, speller=speller).sized(2),
        noise((1, 3, 6)),
        np.array([3]),
    )
    nothing = Targets(np.zeros((1, 1), int), lengths)
    bound = head.bind(variables := random_weights(head, states, lengths, nothing, method="loss"))
    choices = list(itertools.product([(), (0,), (1,)], repeat=3))

    @jax.jit
    def run(guide):
        by_beam = functools.partial(search.transducer_beam_search, *bound.walker(states, lengths))
        return (
            by_beam(Beam(27), guide),
            by_beam(Beam(1, merge="max")),
            bound.search(states, lengths),
        )

    found, one, greedy = run(guide())
    assert texts(one) == texts(greedy)
    labels, frames = np.zeros((27, 3), int), np.zeros((27, 3, 2), int)
    for row, blocks in enumerate(choices):
        for place, (frame, (token,)) in enumerate(x for x in enumerate(blocks) if x[1]):
            labels[row, place], frames[row, place] = token, frame
    targets = Targets(labels, np.array([len(sum(x, ())) for x in choices]), frames)
    losses = head.apply(variables, states.repeat(27, 0), lengths.repeat(27), targets, method="loss")
    paths = defaultdict(list)
    for blocks, loss in zip(choices, losses.tolist(), strict=True):
        paths[sum(blocks, ())].append(-loss)
    assert_lists(found, slice(27), paths)


def test_a_wide_guided_beam_over_labels_is_exhaustive():
    scorer = History(log_softmax(noise((121, 3)), -1))
    scorers = scorer, search.LengthLimit(jnp.array([3]), 3)
    found, _ = jax.jit(lambda x: search.beam_search(scorers, jnp.array([0]), 2, 4, 16, guide=x))(
        guide()
    )
    paths = {}
    for text in (x for n in range(4) for x in itertools.product([0, 1], repeat=n)):
        states = itertools.accumulate([0, *text], lambda a, b: 3 * a + b + 1, initial=0)
        paths[text] = [sum(scorer.table[x] for x in zip(list(states)[1:], [*text, 2], strict=True))]
    assert_lists(found, slice(16), paths)


def test_a_transformers_caches_follow_their_rows_past_a_block():
    decoder, states = nn.TransformerDecoder(5, 8, 1, 2, 8), noise((1, 4, 8))
    variables = random_weights(decoder, np.zeros((1, 1), int), states, None)

    @jax.jit
    def run():
        scorer = search.DecoderScorer.create(decoder, variables, states, None)
        found, _ = search.beam_search([scorer], jnp.array([0]), 5, 20, 4)
        history = jnp.pad(found.tokens[:, :-1], ((0, 0), (1, 0)))
        scores = jax.nn.log_softmax(decoder.apply(variables, history, states.repeat(4, 0), None))
        return found, jnp.take_along_axis(scores, found.tokens[..., None], 2).sum((1, 2))

    found, expected = run()
    assert len({*map(tuple, texts(found))}) == 4
    np.testing.assert_allclose(found.scores, expected, atol=1e-3)
