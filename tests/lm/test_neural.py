import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import noise
from zoo import ZooError, nn
from zoo.lm.neural import UNCOVERED, NeuralLm
from zoo.text import Characters, LabelTransform, Words

LETTERS, END = Characters().build(["ab c"]), 4
LSTM = nn.PredictorLm(5, predictor=nn.LstmPredictor(8))
MODELS = {
    "continuous": nn.ContinuousLm(5, width=3),
    "feed-forward": nn.PredictorLm(5, predictor=nn.FeedForwardPredictor(8, context=3)),
    "lstm": LSTM,
    "transformer": nn.PredictorLm(5, predictor=nn.TransformerPredictor(8, 0.1, 1, 2, 8, context=3)),
}
ENCODER = nn.TransformerEncoder(8, 1, 2, 8, positions="learned", max_positions=6, window=(5, 0))


def randomized(shapes):
    leaves, tree = jax.tree.flatten(shapes)
    return jax.tree.unflatten(tree, [0.5 * noise(x.shape, n) for n, x in enumerate(leaves)])


def lm_of(model, tokenizer=LETTERS):
    return NeuralLm(model, randomized(model.shapes()), tokenizer, LabelTransform())


def log_softmax(logits):
    logits = np.asarray(logits, np.float64)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.mark.parametrize("name", MODELS)
def test_steps_equal_the_whole_sequence_even_past_the_capacity(name):
    model, tokens = MODELS[name], np.random.default_rng(0).integers(5, size=(2, 9))

    @jax.jit
    def both(variables):
        def advance(state, column):
            *outputs, state = model.apply(variables, state, column, method="step")
            return state, outputs

        state = model.apply(variables, 2, 4, method="start")
        assert all(len(x) == 2 for x in jax.tree.leaves(state))
        return jax.lax.scan(advance, state, tokens.T)[1], model.apply(
            variables, tokens, method="read"
        )

    for stepped, whole in zip(*both(randomized(model.shapes())), strict=True):
        np.testing.assert_allclose(np.swapaxes(stepped, 0, 1), whole, atol=1e-4)
    assert model.can_step


def test_a_score_is_the_sum_of_its_bigrams_whatever_its_batch():
    lm = lm_of(MODELS["continuous"])
    weights = lm.variables["params"]
    table = log_softmax(weights["embedding"] @ weights["output"]["kernel"])
    texts = ["ab c", "", "cab " * 9 + "a", "ab c", "b"]
    symbols = [[END, *LETTERS.encode(text), END] for text in texts]
    np.testing.assert_allclose(lm.score(texts), [table[x[:-1], x[1:]].sum() for x in symbols], 1e-5)
    assert [lm.count(text) for text in texts] == [5, 1, 38, 5, 2]
    assert lm.score(["AB, c!"]) == pytest.approx(lm.score(["ab c"])) and not len(lm.score([]))


def test_what_the_tokenizer_lacks_is_not_free():
    for tokenizer, text in ((LETTERS, "axb xc"), (Words().build(["ab c d e"]), "b ab b c")):
        lm = lm_of(MODELS["continuous"], tokenizer)
        known, unknown = lm.score(["ab c", text])
        assert unknown == pytest.approx(known + 2 * UNCOVERED) and math.log(1 / 5) > UNCOVERED
        assert lm.count(text) == lm.count("ab c") + 2


def test_reading_both_ways_gives_the_mean_of_two_forward_models():
    both = lm_of(LSTM.clone(backward=True))
    weights, texts = dict(both.variables["params"]), ["ab ca", "cb"]
    backward, forward = weights.pop("backward_predictor"), jax.jit(LSTM.apply)

    def total(weights, text):
        symbols = np.array([END, *LETTERS.encode(text), END])
        logits = forward({"params": weights}, np.resize(symbols, (1, 7)))[0]
        return log_softmax(logits)[np.arange(len(text) + 1), symbols[1:]].sum()

    turned = weights | {"predictor": backward}
    expected = [(total(weights, x) + total(turned, x[::-1])) / 2 for x in texts]
    np.testing.assert_allclose(both.score(texts), expected, 1e-5)
    assert not both.can_step
    with pytest.raises(ZooError, match="whole texts"):
        both.model.apply(both.variables, 1, 1, method="start")


@pytest.mark.parametrize("masked", [False, True])
def test_a_text_past_the_last_position_has_each_symbol_scored_once(masked):
    model = nn.EncoderLm(5, encoder=ENCODER, first=END, last=END)
    if masked:
        encoder = ENCODER.clone(positions="none", window=None, norm="post")
        model = nn.MaskedLm(5, encoder=encoder, first=END, last=END, mask=END, unknown=END)
    lm = lm_of(model)
    # A last LayerNorm with no scale makes it a unigram model, whose scores have a closed form.
    weights = lm.variables["params"]
    norm = weights["output_norm"] if masked else weights["encoder"]["final_norm"]
    norm["scale"][:] = 0
    unigrams = log_softmax(weights["embedding"] @ norm["bias"] + weights.get("bias", 0))
    texts = ["abc cab bca cc aab"[:count].strip() for count in (3, 5, 6, 7, 9, 10, 18)]
    symbols = [LETTERS.encode(text) + [END] * (not masked) for text in texts]
    np.testing.assert_allclose(lm.score(texts), [unigrams[x].sum() for x in symbols], 1e-5)
    assert list(map(lm.count, texts)) == list(map(len, symbols))


@pytest.mark.parametrize(
    ("decoder", "gate"),
    [
        (nn.LstmDecoder(5, 8, attention=nn.DotProductAttention(4)), nn.ColdFusion(4)),
        (nn.TransformerDecoder(5, 8, 1, 2, 8), nn.DeepFusion()),
    ],
)
def test_a_fused_decoder_steps_as_it_reads_and_heeds_its_lm(decoder, gate):
    fused = nn.FusedDecoder(5, decoder, LSTM, gate)
    tokens, heard = np.array([[4, 0, 2, 1], [4, 3, 3, 0]]), (noise((2, 6, 8)), np.array([6, 4]))
    variables = randomized(jax.eval_shape(fused.init, jax.random.key(0), tokens, *heard))

    @jax.jit
    def both(variables):
        call = functools.partial(fused.apply, variables)
        context = call(*heard, method="prepare")
        state = call(context, 2, 4, method="start")
        state = call(context, state, tokens[:, :3], method="step")[1]
        state = fused.reorder(fused.reorder(state, jnp.array([1, 0])), jnp.array([1, 0]))
        return call(context, state, tokens[:, 3:], method="step")[0], call(tokens, *heard)[:, -1]

    stepped, whole = both(variables)
    np.testing.assert_allclose(stepped, whole, atol=1e-4)
    variables["params"]["lm"]["embedding"] *= -1
    assert np.abs(both(variables)[0] - stepped).max() > 1e-3
