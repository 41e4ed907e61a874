import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from tests.helpers import noise
from zoo import ZooError, nn
from zoo.nn.convolution import Convolution, DepthwiseConvolution
from zoo.nn.positions import RelativePositions, rotate, sinusoids
from zoo.search import DecoderScorer

KEY = jax.random.key(0)
pytestmark = pytest.mark.usefixtures("exact_products")


@pytest.fixture
def exact_products():
    with jax.default_matmul_precision("highest"):
        yield


def randomized(variables):
    return jax.tree.map(lambda x: x + 0.1 * noise(x.shape, x.size), variables)


def test_sinusoids_follow_the_papers_formula():
    expected = [np.sin(7), np.cos(7), np.sin(0.07), np.cos(0.07)]
    np.testing.assert_allclose(sinusoids(jnp.array(7), 4), expected, atol=1e-6)


def test_rotary_scores_depend_only_on_distance():
    def score(t, s):
        query, key = (
            rotate(noise((1, 1, 1, 8), i), jnp.array([[p]])) for i, p in enumerate((t, s))
        )
        return float(jnp.sum(query * key))

    assert score(5, 2) == pytest.approx(score(103, 100), abs=1e-4)
    assert score(5, 2) != pytest.approx(score(5, 3), abs=1e-2)


@pytest.mark.parametrize("frames", [1, 5])
def test_relative_scores_equal_the_transformer_xl_formula(frames):
    query = noise((1, 2, frames, 4))
    variables = randomized(RelativePositions().init(KEY, query))
    _, bias = RelativePositions().apply(variables, query)
    weights = variables["params"]
    for head, t, s in np.ndindex(2, frames, frames):
        key = (sinusoids(jnp.array(t - s), 8) @ weights["key"]["kernel"]).reshape(2, 4)[head]
        expected = (query[0, head, t] + weights["position_bias"][head]) @ key / 2
        assert bias[0, head, t, s] == pytest.approx(float(expected), abs=1e-5)


def test_learned_positions_refuse_to_run_past_their_table():
    encoder = nn.TransformerEncoder(8, 1, 2, 8, positions="learned", max_positions=4)
    with pytest.raises(ZooError, match="max_positions"):
        encoder.init(KEY, noise((1, 5, 8)), None)


def test_convolutions_equal_xlas_own():
    x, layer = noise((2, 9, 6, 3)), Convolution(4, use_bias=False, stride=2)
    y, variables = layer.init_with_output(KEY, x)
    kernel = variables["params"]["kernel"].reshape(3, 3, 3, 4)
    layout = ("NHWC", "HWIO", "NHWC")
    expected = jax.lax.conv_general_dilated(
        x, kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=layout
    )
    np.testing.assert_allclose(y, expected, atol=1e-5)

    y, variables = DepthwiseConvolution(5).init_with_output(KEY, x[:, :, 0])
    expected = np.correlate(x[1, :, 0, 2], variables["params"]["kernel"][:, 2], "same")
    np.testing.assert_allclose(y[1, :, 2], expected, atol=1e-5)


@pytest.mark.parametrize("size", [4, 5])
def test_the_depthwise_gradient_passes_a_numeric_check(size):
    layer, x = DepthwiseConvolution(size), jnp.array(noise((2, 9, 3)))
    check_grads(jax.jit(layer.apply), (layer.init(KEY, x), x), 1, ["rev"], eps=0.1)


@pytest.mark.parametrize(
    "subsampling", [nn.Conv2dSubsampling(4, 8), nn.Conv1dSubsampling((1, 2)), nn.FrameStacking(3)]
)
def test_subsampling_reads_exactly_its_stated_context(subsampling):
    x, lengths = noise((1, 41, 8)), jnp.array([41])
    (_, shorter), variables = subsampling.init_with_output(KEY, x, lengths, 8)
    gradient = jax.grad(lambda x: subsampling.apply(variables, x, lengths, 8)[0][0, 5].sum())(x)
    used = np.flatnonzero(np.abs(gradient[0]).sum(1)) - 5 * subsampling.stride
    assert (-used.min(), used.max()) == subsampling.context
    assert shorter[0] == np.ceil(41 / subsampling.stride)


def test_a_conformer_layer_has_the_papers_order_and_half_steps():
    from zoo.nn.conformer import ConvolutionModule

    x, mask, layer = noise((1, 6, 8)), nn.Mask(), nn.ConformerLayer(2, 16, 3)
    weights = randomized(layer.init(KEY, x, mask))["params"]

    def norm(x, name):
        return jax.nn.standardize(x, epsilon=1e-5) * weights[name]["scale"] + weights[name]["bias"]

    def part(module, name, x, *more):
        return module.apply({"params": weights[name]}, norm(x, f"{name}_norm"), *more)

    y = x + part(nn.FeedForward(16, "swish"), "first_feed_forward", x) / 2
    y += part(nn.Attention(8, 2, "relative"), "attention", y, mask)[0]
    y += part(ConvolutionModule(3), "convolution", y, mask)
    y += part(nn.FeedForward(16, "swish"), "second_feed_forward", y) / 2
    found = layer.apply({"params": weights}, x, mask)
    np.testing.assert_allclose(found, norm(y, "final_norm"), atol=1e-4)


def test_post_norm_normalises_each_layers_output():
    y, _ = nn.TransformerLayer(8, 2, 16, norm="post").init_with_output(
        KEY, noise((1, 5, 8)), nn.Mask()
    )
    np.testing.assert_allclose(y[0].std(-1), 1, atol=1e-3)


@pytest.mark.parametrize(
    ("positions", "norm"), [("learned", "pre"), ("rotary", "pre"), ("sinusoidal", "post")]
)
def test_cached_steps_equal_the_whole_pass_with_a_position_per_row(positions, norm):
    decoder = nn.TransformerDecoder(11, 16, 2, 2, 32, norm=norm, positions=positions)
    tokens, states, lengths = (
        np.array([[1, 5, 2, 7], [3, 3, 9, 0]]),
        noise((1, 6, 16)),
        np.array([4]),
    )
    twice = states.repeat(2, 0), lengths.repeat(2)
    expected, variables = jax.jit(decoder.init_with_output)(KEY, tokens, *twice)
    context = DecoderScorer.create(decoder, variables, states, lengths).context  # For both rows.
    step = jax.jit(lambda *more: decoder.apply(variables, context, *more, method="step"))

    logits, state = step(decoder.apply(variables, context, 2, 8, method="start"), tokens[:, :3])
    np.testing.assert_allclose(logits, expected[:, 2], atol=1e-4)
    logits, _ = step(state._replace(position=jnp.array([3, 1])), np.array([[7], [3]]))
    np.testing.assert_allclose(logits, [expected[0, 3], expected[1, 1]], atol=1e-4)


def test_dropout_is_unbiased_uncorrelated_and_blind_to_added_rows():
    def drop(rows, seed):
        return np.asarray(
            nn.Dropout(0.25).apply(
                {}, jnp.ones((rows, 20_000)), rngs={"dropout": jax.random.key(seed)}
            )
        )

    dropped = drop(4, 0)
    assert (dropped == 0).mean() == pytest.approx(
        0.25, abs=0.01
    ) and dropped.mean() == pytest.approx(1, abs=0.01)
    others = [*dropped, drop(1, 1)[0], np.roll(dropped[0], 1)]
    assert np.abs(np.corrcoef(others) - np.eye(6)).max() < 0.03
    np.testing.assert_array_equal(drop(3, 0), dropped[:3])
    assert nn.Dropout(0.25).apply({}, jnp.ones((2, 9))).min() == 1


def test_utterance_normalisation_ignores_padding_and_survives_an_empty_row():
    y = nn.FeatureNormalization("utterance").apply({}, 5 + 3 * noise((2, 50, 4)), np.array([30, 0]))
    np.testing.assert_allclose([y[0, :30].mean(0), y[0, :30].std(0) - 1], 0, atol=1e-4)
    assert np.isfinite(y).all()
