"""Parakeet CTC, RNN-T and TDT, as a configuration of our blocks."""

import math
from typing import Any

from zoo.audio.features import NemoLogMel
from zoo.models import SpeechModel
from zoo.nn import ConformerEncoder, CtcHead, LstmPredictor, SeparableSubsampling, TransducerHead
from zoo.pretrained.checkpoint import Checkpoint
from zoo.pretrained.vocabularies import (
    BLANK,
    fitting_labels,
    letter_tokenizer,
    new_letters,
    stored_tokenizer,
)
from zoo.pretrained.weights import NOTHING, PROJECTIONS, Layout, prefixed
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import Tokenizer

MAX_SECONDS = 40.0
CTC_LAG, TRANSDUCER_LAG = 0.07, 0.015
_ATTENTION = {
    **PROJECTIONS,
    "output": "o_proj",
    "relative/key": "relative_k_proj",
    "relative/content_bias": "bias_u",
    "relative/position_bias": "bias_v",
}
_CONVOLUTION = {
    "expand": "pointwise_conv1",
    "depthwise": "depthwise_conv",
    "norm": "norm",
    "contract": "pointwise_conv2",
}
_FEED_FORWARD = {"expand": "linear1", "contract": "linear2"}
_LAYER = {
    **prefixed("first_feed_forward", "feed_forward1", _FEED_FORWARD),
    **prefixed("attention", "self_attn", _ATTENTION),
    **prefixed("convolution", "conv", _CONVOLUTION),
    **prefixed("second_feed_forward", "feed_forward2", _FEED_FORWARD),
    "first_feed_forward_norm": "norm_feed_forward1",
    "attention_norm": "norm_self_att",
    "convolution_norm": "norm_conv",
    "second_feed_forward_norm": "norm_feed_forward2",
    "final_norm": "norm_out",
}


def layout(model: SpeechModel, checkpoint: Checkpoint) -> Layout:
    assert isinstance(model.encoder, ConformerEncoder)
    names = {
        **prefixed("encoder/layers", "encoder.layers.{}", _LAYER),
        "subsampling/convolution": "encoder.subsampling.layers.0",
        "subsampling/projection": "encoder.subsampling.linear",
        "ctc/projection": "ctc_head",
        "transducer/projection": "encoder_projector",
        "transducer": "decoder.embedding",
        "transducer/prediction": "decoder.decoder_projector",
        "transducer/output": "joint.head",
    }
    taps: dict[str, tuple[int, ...]] = {
        "subsampling/convolution": (3, 3),
        "encoder/layers/convolution/expand": (1,),
        "encoder/layers/convolution/depthwise": (model.encoder.convolution_size,),
        "encoder/layers/convolution/contract": (1,),
        "ctc/projection": (1,),
    }
    for number in range(1, int(math.log2(model.subsampling.stride))):
        for ours, place, size in (("depthwise", 3 * number - 1, 3), ("pointwise", 3 * number, 1)):
            names[f"subsampling/{ours}_{number}"] = f"encoder.subsampling.layers.{place}"
            taps[f"subsampling/{ours}_{number}"] = size, size
    config = checkpoint.settings("config")
    for number in range(config["num_decoder_layers"] if model.transducer else 0):
        for ours, theirs in (("input", "ih"), ("hidden", "hh")):
            cell = f"transducer/predictor/layer_{number}/{ours}"
            names[f"{cell}/kernel"] = f"decoder.lstm.weight_{theirs}_l{number}"
            names[f"{cell}/bias"] = f"decoder.lstm.bias_{theirs}_l{number}"
    encoder = config["encoder_config"]
    biases = {
        "attention_bias": r"(_proj|linear\d)\.bias",
        "convolution_bias": r"wise_conv\d?\.bias",
    }
    absent = [pattern for setting, pattern in biases.items() if not encoder.get(setting, True)]
    return Layout(names, taps, zero="|".join([NOTHING, *absent]), ignored="num_batches_tracked")


def describe(checkpoint: Checkpoint) -> tuple[ModelSpec, Tokenizer]:
    config, features = checkpoint.settings("config"), checkpoint.features
    encoder = config["encoder_config"]
    checkpoint.require(
        encoder,
        hidden_act="silu",
        subsampling_conv_kernel_size=3,
        subsampling_conv_stride=2,
        num_key_value_heads=encoder["num_attention_heads"],
    )
    is_ctc = config["model_type"] == "parakeet_ctc"
    model = SpeechModel(
        NemoLogMel(
            features.get("sampling_rate", 16_000),
            features.get("win_length", 400),
            features.get("hop_length", 160),
            features.get("n_fft", 512),
            mels=encoder["num_mel_bins"],
            preemphasis=features.get("preemphasis", 0.97) or 0.0,
        ),
        SeparableSubsampling(encoder["subsampling_factor"], encoder["subsampling_conv_channels"]),
        ConformerEncoder(
            width=encoder["hidden_size"],
            layers=encoder["num_hidden_layers"],
            heads=encoder["num_attention_heads"],
            hidden=encoder["intermediate_size"],
            convolution_size=encoder["conv_kernel_size"],
            dropout=encoder.get("dropout", 0.1),
            batch_norm=True,
            scale_input=encoder["scale_input"],
        ),
        CtcHead(config["vocab_size"], config["pad_token_id"]) if is_ctc else None,
        transducer=None if is_ctc else _transducer(checkpoint, config),
        normalization="none",
    )
    tokenizer, lag = stored_tokenizer(checkpoint), CTC_LAG if is_ctc else TRANSDUCER_LAG
    return ModelSpec(
        model, fitting_labels(tokenizer), MAX_SECONDS, checkpoint.languages, lag=lag
    ), tokenizer


def _transducer(checkpoint: Checkpoint, config: dict[str, Any]) -> TransducerHead:
    tokens = config["vocab_size"] - 1
    checkpoint.require(config, hidden_act="relu", blank_token_id=tokens)
    return TransducerHead(
        tokens,
        config["decoder_hidden_size"],
        LstmPredictor(config["decoder_hidden_size"], layers=config["num_decoder_layers"]),
        tuple(config["durations"] if config["model_type"] == "parakeet_tdt" else ()),
        config.get("max_symbols_per_step", 10),
    )


def update_settings(bundle: Bundle, checkpoint: Checkpoint) -> None:
    # Training gives values to the biases that the checkpoint lacked.
    encoder = checkpoint.settings("config")["encoder_config"]
    encoder |= {"attention_bias": True, "convolution_bias": True}
    checkpoint.update("config", encoder_config=encoder)
    if (letters := new_letters(bundle)) is None:
        return
    features = checkpoint.features
    for path in checkpoint.folder.iterdir():  # All of them describe the old head.
        path.unlink()
    checkpoint.update(
        "config",
        architectures=["ParakeetForCTC"],
        model_type="parakeet_ctc",
        encoder_config=encoder,
        vocab_size=len(letters),
        pad_token_id=len(letters) - 1,
    )
    checkpoint.update("preprocessor_config", **features | {"processor_class": "ParakeetProcessor"})
    checkpoint.update("tokenizer_config", tokenizer_class="ParakeetTokenizer", pad_token=BLANK)
    ids = {letter.replace(" ", "▁"): number for number, letter in enumerate(letters)}
    letter_tokenizer(ids, "▁", [BLANK]).save(checkpoint.folder)
