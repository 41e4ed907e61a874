"""Whisper, as a configuration of our blocks."""

from pathlib import Path
from typing import Any

from zoo.audio.features import WhisperLogMel
from zoo.errors import ZooError
from zoo.files import read_json
from zoo.models import SpeechModel, WhisperTokens
from zoo.nn import Conv1dSubsampling, TransformerDecoder, TransformerEncoder
from zoo.pretrained.weights import read_weights
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import HuggingFaceTokenizer, LabelTransform, find_tokenizer

_PROJECTIONS = {"query": "q_proj", "key": "k_proj", "value": "v_proj", "output": "out_proj"}
_LAYER = {
    **{f"attention/{ours}": f"self_attn.{theirs}" for ours, theirs in _PROJECTIONS.items()},
    **{
        f"cross_attention/{ours}": f"encoder_attn.{theirs}" for ours, theirs in _PROJECTIONS.items()
    },
    "attention_norm": "self_attn_layer_norm",
    "cross_attention_norm": "encoder_attn_layer_norm",
    "feed_forward_norm": "final_layer_norm",
    "feed_forward/expand": "fc1",
    "feed_forward/contract": "fc2",
}
_HALF = {
    **{f"layers/{ours}": f"layers.{{}}.{theirs}" for ours, theirs in _LAYER.items()},
    "positions": "embed_positions",
    "final_norm": "layer_norm",
}
MODULES = {
    "subsampling/convolution_0": "model.encoder.conv1",
    "subsampling/convolution_1": "model.encoder.conv2",
    "decoder": "model.decoder.embed_tokens",
    **{f"encoder/{ours}": f"model.encoder.{theirs}" for ours, theirs in _HALF.items()},
    **{f"decoder/{ours}": f"model.decoder.{theirs}" for ours, theirs in _HALF.items()},
}


def load(folder: Path) -> Bundle:
    config = read_json(folder / "config.json")
    if (generation := folder / "generation_config.json").exists():
        config |= read_json(generation)
    if not isinstance(tokenizer := find_tokenizer(folder), HuggingFaceTokenizer):
        raise ZooError(f"{folder} has no tokenizer.json. Copy in that of its base model.")
    try:
        model, tokens = translate_config(config), _special_tokens(config, tokenizer)
    except KeyError as error:
        raise ZooError(f"The config.json of {folder} lacks {error}.") from None
    variables = read_weights(
        folder,
        model,
        MODULES,
        absent=lambda name: name.endswith("k_proj.bias"),
        tied={"proj_out.weight": "model.decoder.embed_tokens.weight"},
    )
    seconds = 2 * config["max_source_positions"] * model.front_end.hop / model.front_end.sample_rate
    languages = tuple(code for code, _ in tokens.languages) or ("en",)
    spec = ModelSpec(model, LabelTransform("keep", "keep"), seconds, languages, tokens)
    return Bundle(spec, tokenizer, variables)


def translate_config(config: dict[str, Any]) -> SpeechModel:
    if config.get("activation_function", "gelu") != "gelu" or config.get("scale_embedding"):
        raise ZooError("Only Whisper models with GELU and unscaled embeddings load.")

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
        decoder=TransformerDecoder(config["vocab_size"], **half("decoder", "max_target_positions")),
        normalization="none",
    )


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
