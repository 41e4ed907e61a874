import math
import re

import jax
import numpy as np
import pytest

from tests.helpers import noise
from zoo import ZooError, nn
from zoo.nn.long_attention import attend_linearly


@pytest.mark.parametrize(("positions", "window"), [("relative", (5, 3)), ("rotary", (20, 0))])
def test_blocks_give_the_result_of_the_whole_mask(positions, window):
    attention, x, lengths = nn.Attention(8, 2, positions), noise((2, 70, 8)), np.array([70, 41])
    like = jax.eval_shape(attention.init, jax.random.key(0), x, nn.Mask())
    variables = jax.tree.map(lambda x: 0.5 * noise(x.shape, x.size), like)
    # One chunk that holds every frame hides nothing, but is not cut into blocks.
    in_blocks, whole = (
        jax.jit(attention.apply)(variables, x, nn.Mask(lengths, window=window, chunk=chunk))[0]
        for chunk in (None, 70)
    )
    np.testing.assert_allclose(in_blocks[0], whole[0], atol=1e-4)
    np.testing.assert_allclose(in_blocks[1, :41], whole[1, :41], atol=1e-4)


def test_linear_attention_is_the_normalised_product_of_its_feature_maps():
    query, key, value = (noise((1, 1, 9, 4), seed) for seed in range(3))
    found = attend_linearly(query, key, value, np.array([6]), lambda x: x)[0, 0]
    query, key = (np.where(x > 0, x + 1, np.exp(x))[0, 0] for x in (query, key))
    weights = query @ key[:6].T
    np.testing.assert_allclose(
        found, weights @ value[0, 0, :6] / weights.sum(1)[:, None], atol=1e-5
    )


@pytest.mark.parametrize(
    "encoder",
    [
        nn.ConformerEncoder(16, 1, 2, 16, 3, window=(32, 32)),
        nn.TransformerEncoder(16, 1, 2, 16, linear_attention=True),
        nn.EBranchformerEncoder(16, 1, 2, 16, 8, 3, 3, "rotary", window=(32, 8)),
    ],
)
def test_no_array_of_the_gradient_grows_faster_than_the_length(encoder):
    def largest(frames):
        x, lengths = jax.ShapeDtypeStruct((1, frames, 16), "float32"), np.array([frames])
        variables = jax.eval_shape(encoder.init, jax.random.key(0), x, lengths)
        gradient = jax.jit(jax.grad(lambda *inputs: encoder.apply(*inputs, lengths)[0].sum()))
        shapes = re.findall(r"tensor<([\dx]+)x", gradient.lower(variables, x).as_text())
        return max(math.prod(map(int, shape.split("x"))) for shape in shapes)

    assert largest(20_480) <= 10.1 * largest(2048)


def test_linear_attention_refuses_relative_positions():
    with pytest.raises(ZooError, match="rotary"):
        encoder = nn.ConformerEncoder(8, 1, 2, 8, linear_attention=True)
        jax.eval_shape(encoder.init, jax.random.key(0), noise((1, 4, 8)), None)
