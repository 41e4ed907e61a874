"""wav2vec 2.0 and HuBERT, as a configuration of our blocks."""

from typing import Any

from zoo.audio.features import RawWaveform
from zoo.errors import ZooError
from zoo.files import write_json
from zoo.models import SpeechModel
from zoo.nn import CtcHead, TransformerEncoder, WaveformSubsampling
from zoo.pretrained.checkpoint import Checkpoint
from zoo.pretrained.vocabularies import BLANK, fitting_labels, letter_tokenizer, new_letters
from zoo.pretrained.weights import PROJECTIONS, Layout, prefixed
from zoo.search import Search
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import Characters, HuggingFaceTokenizer, LabelTransform, Tokenizer

MAX_SECONDS = 35.0
"""The longest utterances of LibriSpeech, on which the published heads were trained."""
LAG = 0.05
HOTWORD_WEIGHT = 2.75
"""These heads are all but certain of each letter, so a hotword needs more than for most models."""
_LAYER = {
    **prefixed("attention", "attention", PROJECTIONS),
    "attention_norm": "layer_norm",
    "feed_forward_norm": "final_layer_norm",
    "feed_forward/expand": "feed_forward.intermediate_dense",
    "feed_forward/contract": "feed_forward.output_dense",
}


def layout(model: SpeechModel, checkpoint: Checkpoint) -> Layout:
    assert isinstance(model.subsampling, WaveformSubsampling)
    assert isinstance(model.encoder, TransformerEncoder)
    names = {
        "subsampling/projection_norm": "feature_projection.layer_norm",
        "subsampling/projection": "feature_projection.projection",
        "encoder/positions/convolution": "encoder.pos_conv_embed.conv",
        "encoder/input_norm": "encoder.layer_norm",
        "encoder/final_norm": "encoder.layer_norm",
        **prefixed("encoder/layers", "encoder.layers.{}", _LAYER),
    }
    taps = {"encoder/positions/convolution": (model.encoder.position_size,)}
    for number, size in enumerate(model.subsampling.sizes):
        names[f"subsampling/convolution_{number}"] = f"feature_extractor.conv_layers.{number}.conv"
        names[f"subsampling/norm_{number}"] = f"feature_extractor.conv_layers.{number}.layer_norm"
        taps[f"subsampling/convolution_{number}"] = (size,)
    prefix = checkpoint.settings("config")["model_type"] + "."
    return Layout(
        {ours: prefix + theirs for ours, theirs in names.items()} | {"ctc/projection": "lm_head"},
        taps,
        ignored=r"masked_spec_embed|^quantizer\.|^project_(q|hid)\.",  # Used in pretraining.
        weight_normed=prefix + "encoder.pos_conv_embed.conv",
        prefix=prefix,
    )


def describe(checkpoint: Checkpoint) -> tuple[ModelSpec, Tokenizer]:
    config, features = checkpoint.settings("config"), checkpoint.features
    checkpoint.require(
        config, hidden_act="gelu", feat_extract_activation="gelu", layer_norm_eps=1e-5
    )
    has_head = "lm_head.weight" in checkpoint.files
    model = SpeechModel(
        RawWaveform(
            features.get("sampling_rate", 16_000), standardize=features.get("do_normalize", True)
        ),
        WaveformSubsampling(
            tuple(config["conv_dim"]),
            tuple(config["conv_kernel"]),
            tuple(config["conv_stride"]),
            config["feat_extract_norm"],
            config["conv_bias"],
            config.get("feat_proj_layer_norm", True),
        ),
        TransformerEncoder(
            width=config["hidden_size"],
            layers=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            hidden=config["intermediate_size"],
            norm="pre" if config["do_stable_layer_norm"] else "post",
            positions="convolutional",
            dropout=config.get("hidden_dropout", 0.1),
            position_size=config["num_conv_pos_embeddings"],
            position_groups=config["num_conv_pos_embedding_groups"],
        ),
        CtcHead(config["vocab_size"], config["pad_token_id"]) if has_head else None,
        normalization="none",
    )
    if not has_head:
        return ModelSpec(model, LabelTransform(), MAX_SECONDS), Characters().build([])
    tokenizer = _tokenizer(checkpoint)
    labels, search = fitting_labels(tokenizer), Search(hotword_weight=HOTWORD_WEIGHT)
    return ModelSpec(
        model, labels, MAX_SECONDS, checkpoint.languages, lag=LAG, search=search
    ), tokenizer


def _tokenizer(checkpoint: Checkpoint) -> HuggingFaceTokenizer:
    letters = checkpoint.settings("vocab")
    if not letters or not all(isinstance(number, int) for number in letters.values()):
        raise ZooError(f"{checkpoint.folder} needs a vocab.json with the letters of one language.")
    settings = checkpoint.settings("special_tokens_map") | checkpoint.settings("tokenizer_config")

    def token(role: str, usual: str) -> str:
        found: Any = settings.get(f"{role}_token") or usual
        return found["content"] if isinstance(found, dict) else found

    special = [
        token("pad", BLANK),
        token("unk", "<unk>"),
        token("bos", "<s>"),
        token("eos", "</s>"),
    ]
    letters |= checkpoint.settings("added_tokens")
    if settings.get("do_lower_case"):
        letters = {x if x in special else x.lower(): number for x, number in letters.items()}
    return letter_tokenizer(letters, token("word_delimiter", "|"), special)


def update_settings(bundle: Bundle, checkpoint: Checkpoint) -> None:
    if (letters := new_letters(bundle)) is None:
        return
    kind = "Hubert" if checkpoint.settings("config")["model_type"] == "hubert" else "Wav2Vec2"
    checkpoint.update(
        "config",
        architectures=[f"{kind}ForCTC"],
        vocab_size=len(letters),
        pad_token_id=len(letters) - 1,
    )
    checkpoint.remove("tokenizer", "tokenizer_config", "special_tokens_map", "added_tokens")
    space = "▁" if "|" in letters else "|"
    ids = {letter.replace(" ", space): number for number, letter in enumerate(letters)}
    write_json(checkpoint.folder / "vocab.json", ids)
    checkpoint.update(
        "tokenizer_config", tokenizer_class="Wav2Vec2CTCTokenizer", word_delimiter_token=space
    )
