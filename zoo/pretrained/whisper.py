"""Whisper, as a configuration of our blocks."""

from typing import Any

from zoo.audio.features import WhisperLogMel
from zoo.errors import ZooError
from zoo.models import SpeechModel, WhisperTokens
from zoo.nn import Conv1dSubsampling, TransformerDecoder, TransformerEncoder
from zoo.pretrained.checkpoint import Checkpoint
from zoo.pretrained.vocabularies import stored_tokenizer
from zoo.pretrained.weights import PROJECTIONS, Layout, prefixed
from zoo.search import Search
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import HuggingFaceTokenizer, LabelTransform, Tokenizer

TINY_WIDTH, TINY_LAG, LAG = 384, 0.08, -0.04
"""On dev-other, the heads of both tiny models look late, and those of larger ones early."""
LM_WEIGHT = 0.1
"""Its decoder is a strong language model already."""
_LAYER = {
    **prefixed("attention", "self_attn", PROJECTIONS),
    **prefixed("cross_attention", "encoder_attn", PROJECTIONS),
    "attention_norm": "self_attn_layer_norm",
    "cross_attention_norm": "encoder_attn_layer_norm",
    "feed_forward_norm": "final_layer_norm",
    "feed_forward/expand": "fc1",
    "feed_forward/contract": "fc2",
}
_HALF = {
    **prefixed("layers", "layers.{}", _LAYER),
    "positions": "embed_positions",
    "final_norm": "layer_norm",
}


def layout(model: SpeechModel, checkpoint: Checkpoint) -> Layout:
    stem = {
        "subsampling/convolution_0": "model.encoder.conv1",
        "subsampling/convolution_1": "model.encoder.conv2",
    }
    return Layout(
        {
            **stem,
            **prefixed("encoder", "model.encoder", _HALF),
            **prefixed("decoder", "model.decoder", _HALF),
            "decoder": "model.decoder.embed_tokens",
        },
        taps=dict.fromkeys(stem, (3,)),
        zero=r"k_proj\.bias",
        unwritten=r"k_proj\.bias",  # It adds the same to all of a query's scores.
        tied={"proj_out.weight": "model.decoder.embed_tokens.weight"},
        prefix="model.",
    )


def describe(checkpoint: Checkpoint) -> tuple[ModelSpec, Tokenizer]:
    config = checkpoint.settings("config") | checkpoint.settings("generation_config")
    checkpoint.require(config, activation_function="gelu", scale_embedding=False)
    tokenizer = stored_tokenizer(checkpoint)
    model, tokens = translate_config(config), _special_tokens(config, tokenizer)
    seconds = 2 * config["max_source_positions"] * model.front_end.hop / model.front_end.sample_rate
    lag = TINY_LAG if model.encoder.width == TINY_WIDTH else LAG
    languages = tuple(code for code, _ in tokens.languages) or ("en",)
    labels, search = LabelTransform("keep", "keep"), Search(lm_weight=LM_WEIGHT)
    return ModelSpec(model, labels, seconds, languages, tokens, lag, search=search), tokenizer


def update_settings(bundle: Bundle, checkpoint: Checkpoint) -> None:
    if bundle.spec.model.decoder is None:
        raise ZooError(
            "transformers has no Whisper with a CTC head. Export it with the format zoo."
        )


def translate_config(config: dict[str, Any]) -> SpeechModel:
    def half(name: str, positions: str) -> dict[str, Any]:
        return {
            "width": config["d_model"],
            "layers": config[f"{name}_layers"],
            "heads": config[f"{name}_attention_heads"],
            "hidden": config[f"{name}_ffn_dim"],
            "positions": "learned",
            "max_positions": config[positions],
            "dropout": config.get("dropout", 0.0),
        }

    return SpeechModel(
        WhisperLogMel(mels=config["num_mel_bins"], frames=2 * config["max_source_positions"]),
        Conv1dSubsampling(strides=(1, 2)),
        TransformerEncoder(**half("encoder", "max_source_positions")),
        decoder=TransformerDecoder(
            config["vocab_size"],
            **half("decoder", "max_target_positions"),
            alignment_heads=_alignment_heads(config),
        ),
        normalization="none",
    )


def _alignment_heads(config: dict[str, Any]) -> tuple[tuple[int, int], ...]:
    """Those listed, unless they are those of a deeper model. Else all in the later layers."""
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    listed = tuple((layer, head) for layer, head in config.get("alignment_heads") or ())
    if listed and all(layer < layers and head < heads for layer, head in listed):
        return listed
    return tuple((layer, head) for layer in range(layers // 2, layers) for head in range(heads))


def _special_tokens(config: dict[str, Any], tokenizer: HuggingFaceTokenizer) -> WhisperTokens:
    special = {token.strip("<|>"): number for token, number in tokenizer.added_tokens().items()}
    start = special["startoftranscript"]
    # An English-only tokenizer lists the languages too, but has one text token fewer.
    multilingual = config.get("is_multilingual", config["vocab_size"] >= 51865)
    languages = [item for item in special.items() if start < item[1] < special["translate"]]
    tasks = [(task, special[task]) for task in ("transcribe", "translate")]
    return WhisperTokens(
        start=start,
        end=special["endoftext"],
        no_timestamps=special["notimestamps"],
        languages=tuple(languages if multilingual else ()),
        tasks=tuple(tasks if multilingual else ()),
        suppressed=tuple(config.get("suppress_tokens") or ()),
        suppressed_first=tuple(config.get("begin_suppress_tokens") or ()),
    )
