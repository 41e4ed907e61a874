import flax.linen
import jax
import numpy as np
import pytest
from scipy.special import softmax

from tests.helpers import noise
from zoo import nn
from zoo.nn.mocha import chunk_weights, expected_stop, first_stop
from zoo.search import DecoderScorer


def random_weights(module, *inputs, **options):
    like = jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs, **options))
    return jax.tree.map(lambda x: 0.5 * noise(x.shape, x.size), like)


@pytest.mark.parametrize("reverse", [False, True])
def test_the_lstm_is_flaxs(reverse):
    lstm, x, lengths = nn.Lstm(3), noise((2, 7, 5)), np.array([7, 4])
    ours = random_weights(lstm, x)["params"]
    bias, cell = ours["input"]["bias"] + ours["hidden"]["bias"], {}
    for gate, part in zip("ifgo", np.arange(12).reshape(4, 3), strict=True):
        cell[f"i{gate}"] = {"kernel": ours["input"]["kernel"][:, part]}
        cell[f"h{gate}"] = {"kernel": ours["hidden"]["kernel"][:, part], "bias": bias[part]}
    theirs = flax.linen.RNN(flax.linen.LSTMCell(3), reverse=reverse, keep_order=True)
    expected = theirs.apply({"params": {"cell": cell}}, x, seq_lengths=lengths)
    found = lstm.apply({"params": ours}, x, lengths, reverse)
    np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
    np.testing.assert_allclose(found[1, :4], expected[1, :4], atol=1e-5)


def test_a_tdnn_frame_sees_exactly_its_dilated_taps():
    encoder, x = nn.TdnnEncoder(8, (1, 5)), noise((1, 21, 8))
    variables = random_weights(encoder, x, None)
    slopes = jax.jit(jax.grad(lambda x: encoder.apply(variables, x, None)[0][0, 10, 0]))(x)
    assert np.flatnonzero(slopes[0].any(1)).tolist() == [4, 5, 6, 9, 10, 11, 14, 15, 16]


@pytest.mark.parametrize(
    ("attention", "context"),
    [
        (nn.DotProductAttention(4), "current"),
        (nn.AdditiveAttention(4), "next"),
        (nn.LocationAwareAttention(4, 2, 3), "both"),
    ],
)
def test_a_spellers_steps_equal_its_whole_pass_and_share_one_memory(attention, context):
    decoder, tokens = nn.LstmDecoder(5, 6, 2, attention, context), np.array([[4, 1, 2], [4, 0, 3]])
    states, lengths = noise((1, 9, 7)), np.array([6])
    unpadded = tokens, states[:, :6].repeat(2, 0), None
    variables = random_weights(decoder, *unpadded)
    expected = jax.nn.log_softmax(jax.jit(decoder.apply)(variables, *unpadded))
    scorer = DecoderScorer.create(decoder, variables, states, lengths)
    state = scorer.start(2, 3)
    for place in range(3):
        scores, state = jax.jit(DecoderScorer.step)(scorer, state, tokens[:, place])
        np.testing.assert_allclose(scores, expected[:, place], atol=1e-5)
    deaf = jax.jit(decoder.apply)(variables, tokens, 0 * unpadded[1], None)
    assert np.abs(jax.nn.log_softmax(deaf) - expected)[:, 0].max() > 1e-3


def test_the_expected_stop_is_the_papers_sum_and_the_hard_one_its_limit():
    chances, previous = softmax(noise((2, 9)), 0)[0], softmax(noise(9, 1))
    expected = [
        chances[s] * sum(previous[k] * np.prod(1 - chances[k:s]) for k in range(s + 1))
        for s in range(9)
    ]
    np.testing.assert_allclose(jax.jit(expected_stop)(chances, previous), expected, atol=1e-6)
    stops, before = np.array([[1, 0, 0, 1, 1, 0]] * 4, bool), np.eye(7, 6)[[1, 3, 5, 6]]
    np.testing.assert_array_equal(first_stop(stops, before), np.eye(7, 6)[[3, 3, 6, 6]])
    np.testing.assert_array_equal(
        jax.jit(expected_stop)(1.0 * stops, before), first_stop(stops, before)
    )


def test_the_expected_stop_survives_certain_stops_before_it_in_a_long_input():
    chances, previous = np.ones(2000, np.float32), np.eye(2000, dtype=np.float32)[1500]
    chances[1500:1502] = 0.5
    value, gradient = jax.jit(jax.value_and_grad(lambda x: expected_stop(x, previous)[1502]))(
        chances
    )
    assert value == 0.25 and np.isfinite(gradient).all()


def test_each_stop_is_shared_over_its_chunk_whatever_the_size_of_the_energies():
    stops, energies, expected = softmax(noise(8)), 300 * noise(8, 1), np.zeros(8)
    for stop in range(8):
        chunk = slice(max(stop - 2, 0), stop + 1)
        expected[chunk] += stops[stop] * softmax(energies[chunk])
    np.testing.assert_allclose(chunk_weights(stops, energies, 3), expected, atol=1e-6)


def test_a_mocha_search_step_reads_no_frame_after_its_stop():
    decoder = nn.LstmDecoder(5, 6, 1, nn.MonotonicChunkwiseAttention(4, 2, offset=0.0))
    states, start = noise((8, 12, 7)), np.full(8, 4)
    variables = random_weights(decoder, start[:, None], states, None)

    @jax.jit
    def first_step(states):
        scorer = DecoderScorer.create(decoder, variables, states, None)
        return scorer.step(scorer.start(8, 1), start)

    scores, state = first_step(states)
    later = (state.alignment.cumsum(1) - state.alignment) > 0
    assert later.any(1).sum() >= 4 and set(np.unique(state.alignment)) == {0, 1}
    np.testing.assert_array_equal(first_step(np.where(later[..., None], 9, states))[0], scores)
