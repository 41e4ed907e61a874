"""What can be known of inference on an accelerator without one, at real sizes."""

import functools
import re

import jax
import numpy as np
import pytest

from zoo import audio, nn
from zoo.inference import whisper_programs
from zoo.models import SpeechModel, WhisperTokens
from zoo.models.decoding import decode, hear
from zoo.pretrained.whisper import translate_config
from zoo.runtime import traced_with
from zoo.search import Beam

pytestmark = pytest.mark.parametrize("platform", ["cuda", "tpu"])
BATCH = jax.ShapeDtypeStruct((8, 480_000), np.float32), np.zeros(8, np.int32)


def checked(platform, program, *inputs, float32_products):
    """Returns the shapes of the outputs."""
    traced = jax.jit(program).trace(*inputs)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert not re.search(r"callback|stablehlo\.(infeed|outfeed|send|recv)", text)
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*: \(tensor<\S*x(\w+)>", text)
    assert "bf16" in products and products.count("f32") == float32_products
    return traced.out_info


def test_whisper_turbo_stays_on_the_device_with_only_its_mel_filters_in_float32(platform):
    sizes = {"d_model": 1280, "vocab_size": 51866, "num_mel_bins": 128}
    sizes |= {"max_target_positions": 448, "max_source_positions": 1500}
    for part, layers in ("encoder", 32), ("decoder", 4):
        sizes |= {f"{part}_layers": layers, f"{part}_attention_heads": 20, f"{part}_ffn_dim": 5120}
    model, tokens = (
        translate_config(sizes),
        WhisperTokens(50258, 50257, 50364, (("en", 50259),), (), (), ()),
    )
    with traced_with(platform=platform):
        weights = jax.eval_shape(model.for_inference, model.shapes())
        listen = functools.partial(whisper_programs.listen, model, tokens)
        heard = checked(platform, listen, weights, *BATCH, float32_products=1)
        shared = whisper_programs.Search(weights["params"]["decoder"], None, 0.0, 0, None)
        search = functools.partial(whisper_programs.search, model.decoder, tokens, Beam(1))
        rows = np.zeros((8, 3), np.int32), np.ones(8, bool), BATCH[1]
        checked(platform, search, shared, heard.memories, *rows, float32_products=0)


def test_a_large_conformer_transducer_does_too(platform):
    head = nn.TransducerHead(8192, 640, nn.LstmPredictor(640))
    encoder = nn.ConformerEncoder(1024, 24, 8, 4096, 9, batch_norm=True)
    model = SpeechModel(audio.NemoLogMel(), nn.SeparableSubsampling(), encoder, transducer=head)
    with traced_with(platform=platform):
        weights = jax.eval_shape(model.for_inference, model.shapes())
        heard = checked(
            platform, functools.partial(hear, model), weights, *BATCH, float32_products=1
        )
        search = functools.partial(decode, model, Beam(1), 480_000)
        checked(platform, search, (weights, None), heard, BATCH[1], BATCH[1], float32_products=0)
