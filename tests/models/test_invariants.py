import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import noise, tiny_model
from zoo import audio, nn
from zoo.data import Batch
from zoo.models import Supervised


def transformer(**settings):
    return nn.TransformerEncoder(16, 2, 2, 32, **settings)


MODELS = {
    "conformer": tiny_model(),
    "conformer, rotary": tiny_model(
        nn.ConformerEncoder(16, 1, 2, 32, 4, "rotary"),
        nn.Conv2dSubsampling(8, 4),
        normalization="utterance",
    ),
    "sinusoidal, stacked": tiny_model(transformer(), nn.FrameStacking(3), audio.Mfcc()),
    "learned, post-norm": tiny_model(
        transformer(positions="learned", norm="post", activation="relu"), nn.Conv1dSubsampling()
    ),
    "relative": tiny_model(transformer(positions="relative"), front_end=audio.Spectrogram()),
    "windowed": tiny_model(nn.ConformerEncoder(16, 1, 2, 32, 3, window=(3, 2))),
    "linear": tiny_model(transformer(positions="rotary", linear_attention=True)),
    "e-branchformer": tiny_model(nn.EBranchformerEncoder(16, 2, 2, 32, 8, 5, 3)),
    "tdnn": tiny_model(nn.TdnnEncoder(16, (1, 3))),
    "pyramidal bilstm": tiny_model(nn.LstmEncoder(16, 2, reductions=(2,))),
    "mean-pooled lstm": tiny_model(nn.LstmEncoder(16, 1, False, (3,), "mean"), nn.FrameStacking(2)),
    "max-pooled lstm": tiny_model(nn.LstmEncoder(16, 1, False, (3,), "max"), nn.FrameStacking(2)),
    "parakeet": tiny_model(
        nn.ConformerEncoder(16, 2, 2, 32, 9, batch_norm=True, scale_input=True),
        nn.SeparableSubsampling(channels=4),
        audio.NemoLogMel(mels=20),
        normalization="none",
    ),
    "wav2vec2": tiny_model(
        transformer(positions="convolutional", norm="post", position_size=8, position_groups=4),
        nn.WaveformSubsampling((8,) * 7),
        audio.RawWaveform(),
        normalization="none",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_logits_do_not_depend_on_padding_or_batch_mates(name):
    model = MODELS[name].clone(dtype="float32")
    variables = jax.tree.map(lambda x: 0.3 * np.abs(noise(x.shape, x.size)), model.shapes())
    variables["params"] = jax.tree.map(lambda x: 0.3 * noise(x.shape, x.size), variables["params"])
    samples, lengths = noise((3, 16_000)), np.array([5_001, 16_000, 0])
    alone = jax.jit(model.apply)(variables, samples[:1, :5_001], lengths[:1])
    together = jax.jit(model.apply)(variables, samples, lengths)
    frames = alone["lengths"][0]
    assert together["lengths"][0] == frames >= 4 and together["lengths"][2] == 0
    np.testing.assert_allclose(together["ctc"][0, :frames], alone["ctc"][0, :frames], atol=1e-4)
    assert np.isfinite(together["ctc"]).all()


def test_in_bfloat16_silent_empty_and_impossible_rows_leave_the_gradient_finite():
    model = tiny_model(dtype="bfloat16", normalization="utterance")
    batch = Batch(
        noise((4, 8000)) * np.array([[1], [0], [0], [1]]),
        np.array([8000, 8000, 0, 700]),
        np.ones((4, 3), int),
        np.array([3, 0, 0, 3]),
        np.array([True, True, False, True]),
        np.zeros((4, 2), np.uint32),
    )

    def loss(variables):
        outcome = Supervised(audio.SpecAugment())(model, variables, batch, jax.random.key(0), 0)
        return outcome.losses["ctc"][0], outcome

    variables = jax.jit(model.initialize)(jax.random.key(0))
    gradient, outcome = jax.jit(jax.grad(loss, has_aux=True))(variables)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(gradient))
    total, count = outcome.losses["ctc"]
    assert total.dtype == jnp.float32 and 0 < total < 100
    assert count == 7 and outcome.counters["unaligned_clips"] == 1


def test_the_papers_large_conformer_has_the_expected_size():
    layers = tiny_model(nn.ConformerEncoder(512, 17, 8, 2048, 31)).shapes()["params"]["encoder"]
    matrices = 17 * (2 * 2 * 512 * 2048 + 5 * 512 * 512 + 3 * 512 * 512)
    assert sum(x.size for x in jax.tree.leaves(layers)) == pytest.approx(matrices, rel=0.006)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_for_accelerators_only_the_mel_filters_multiply_in_float32(platform):
    model = tiny_model(nn.ConformerEncoder(16, 2, 2, 32, 7, kernel="xla"), dtype="bfloat16")
    inputs = model.shapes(), noise((2, 8000)), np.array([8000, 4000])
    program = jax.export.export(jax.jit(model.apply), platforms=[platform])(*inputs).mlir_module()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).* : \((.*?)\) ->", program)
    assert len(products) > 15 and "callback" not in program
    assert [operands for operands in products if "xf32" in operands] == [
        "tensor<2x50x257xf32>, tensor<257x20xf32>"
    ]
