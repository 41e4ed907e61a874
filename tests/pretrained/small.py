"""The settings of small checkpoints of each family, in Hugging Face's layout."""

import json
import string

import jax
import numpy as np
import tokenizers

from tests.helpers import noise
from zoo.pretrained import family_of
from zoo.pretrained.checkpoint import Checkpoint
from zoo.pretrained.weights import write_weights

WAV2VEC2 = {
    "conv_dim": [8] * 7,
    "conv_kernel": [10, 3, 3, 3, 3, 2, 2],
    "conv_stride": [5, 2, 2, 2, 2, 2, 2],
    "conv_bias": False,
    "feat_extract_norm": "group",
    "do_stable_layer_norm": False,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 4,
    "vocab_size": 32,
    "pad_token_id": 0,
}
LARGE = {"conv_bias": True, "feat_extract_norm": "layer", "do_stable_layer_norm": True}
ENCODER = {
    "num_mel_bins": 16,
    "subsampling_factor": 8,
    "subsampling_conv_channels": 4,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "conv_kernel_size": 9,
    "scale_input": True,
}
PARAKEET = {"encoder_config": ENCODER, "vocab_size": 29, "pad_token_id": 28}
TRANSDUCER = PARAKEET | {
    "encoder_config": ENCODER | {"attention_bias": False, "convolution_bias": False},
    "blank_token_id": 28,
    "decoder_hidden_size": 8,
    "num_decoder_layers": 2,
    "max_symbols_per_step": 3,
}
KINDS = {
    "Wav2Vec2ForCTC": ("wav2vec2", WAV2VEC2),
    "Wav2Vec2Model": ("wav2vec2", WAV2VEC2 | LARGE),
    "Wav2Vec2ForPreTraining": ("wav2vec2", WAV2VEC2),
    "HubertForCTC": ("hubert", WAV2VEC2 | LARGE),
    "HubertModel": ("hubert", WAV2VEC2 | {"feat_proj_layer_norm": False}),
    "ParakeetForCTC": ("parakeet_ctc", PARAKEET),
    "ParakeetForRNNT": ("parakeet_rnnt", TRANSDUCER),
    "ParakeetForTDT": ("parakeet_tdt", TRANSDUCER | {"durations": [0, 1, 2]}),
}


LMS = {
    "GPT2LMHeadModel": {
        **{"model_type": "gpt2", "n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 32},
        **{"vocab_size": 257, "bos_token_id": 256, "eos_token_id": 256},
    },
    "BertForMaskedLM": WAV2VEC2
    | {"model_type": "bert", "hidden_act": "gelu", "vocab_size": 57, "max_position_embeddings": 32},
    "DistilBertForMaskedLM": {
        **{"model_type": "distilbert", "dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 32},
        **{"vocab_size": 57, "max_position_embeddings": 32},
    },
}


def write_lm_settings(folder, kind):
    (folder / "config.json").write_text(json.dumps(LMS[kind] | {"architectures": [kind]}))
    if kind.startswith("GPT2"):
        tokens = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "<|endoftext|>"]
        (folder / "vocab.json").write_text(json.dumps({x: n for n, x in enumerate(tokens)}))
        (folder / "merges.txt").write_text("#version: 0.2\n")
    else:
        letters = [start + x for start in ("", "##") for x in string.ascii_lowercase]
        special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        (folder / "vocab.txt").write_text("\n".join(special + letters))
    return folder


def write_settings(folder, kind):
    family, config = KINDS[kind]
    files = {"config": config | {"model_type": family, "architectures": [kind]}}
    folder.mkdir(parents=True, exist_ok=True)
    if family.startswith("parakeet"):
        letters = ["<unk>", "▁", *string.ascii_lowercase]
        built = tokenizers.Tokenizer(
            tokenizers.models.BPE({x: n for n, x in enumerate(letters)}, [], unk_token="<unk>")
        )
        built.pre_tokenizer, built.decoder = (
            tokenizers.pre_tokenizers.Metaspace(),
            tokenizers.decoders.Metaspace(),
        )
        built.add_special_tokens(["<unk>", "<pad>"])
        built.save(str(folder / "tokenizer.json"))
        files["tokenizer_config"] = {"tokenizer_class": "ParakeetTokenizer", "pad_token": "<pad>"}
        files["preprocessor_config"] = {
            "feature_extractor_type": "ParakeetFeatureExtractor",
            "feature_size": 16,
        }
        files["generation_config"] = {
            "decoder_start_token_id": 28,
            "pad_token_id": 28,
            "suppress_tokens": [29, 30, 31],
        }
    else:
        files["preprocessor_config"] = {"feature_extractor_type": "Wav2Vec2FeatureExtractor"}
        if kind.endswith("CTC"):
            letters = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]
            files["vocab"] = {x: n for n, x in enumerate(letters)}
            files["tokenizer_config"] = {"tokenizer_class": "Wav2Vec2CTCTokenizer"}
    for name, settings in files.items():
        (folder / f"{name}.json").write_text(json.dumps(settings))
    return folder


def write_checkpoint(folder, kind):
    """With random weights, and without transformers."""
    checkpoint = Checkpoint(write_settings(folder, kind))
    checkpoint.files = {"lm_head.weight": None} if kind.endswith("CTC") else {}
    family = family_of(folder / "config.json")
    model = family.describe(checkpoint)[0].model
    variables = jax.tree.map(lambda x: 0.3 * noise(x.shape, x.size), model.shapes())
    if "statistics" in variables:
        variables["statistics"] = jax.tree.map(lambda x: 1 + np.abs(x), variables["statistics"])
    write_weights(folder, variables, family.layout(model, checkpoint))
    return folder
