"""GPT-2, BERT and DistilBERT, as configurations of our blocks."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.errors import ZooError
from zoo.nn import EncoderLm, MaskedLm, TransformerEncoder
from zoo.nn.layers import Activation
from zoo.pretrained.checkpoint import Checkpoint, model_type
from zoo.pretrained.vocabularies import stored_tokenizer, word_piece_tokenizer
from zoo.pretrained.weights import Layout, prefixed, read_weights
from zoo.storage.bundle import LmBundle, LmSpec
from zoo.text import LabelTransform, Tokenizer

Settings = dict[str, Any]
ACTIVATIONS: dict[str, Activation] = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
}
_LAYER = (
    *(f"attention/{part}" for part in ("query", "key", "value", "output")),
    *("attention_norm", "feed_forward/expand", "feed_forward/contract", "feed_forward_norm"),
)


def _layers(theirs: str, names: str) -> dict[str, str]:
    return prefixed("encoder/layers", theirs, dict(zip(_LAYER, names.split(), strict=True)))


def _embeddings(theirs: str) -> dict[str, str]:
    return {
        "/embedding": f"{theirs}.word_embeddings.weight",
        "/segment": f"{theirs}.token_type_embeddings.weight",
        "positions": f"{theirs}.position_embeddings",
        "input_norm": f"{theirs}.LayerNorm",
    }


GPT2 = Layout(
    {
        **_layers(
            "transformer.h.{}", "attn.q attn.k attn.v attn.c_proj ln_1 mlp.c_fc mlp.c_proj ln_2"
        ),
        "/embedding": "transformer.wte.weight",
        "encoder/positions": "transformer.wpe",
        "encoder/final_norm": "transformer.ln_f",
    },
    taps={},
    ignored=r"\.attn\.(masked_)?bias$",
    tied={"lm_head.weight": "transformer.wte.weight"},
    prefix="transformer.",
)
BERT = Layout(
    {
        **_layers(
            "bert.encoder.layer.{}",
            "attention.self.query attention.self.key attention.self.value attention.output.dense "
            "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
        ),
        **_embeddings("bert.embeddings"),
        "transform": "cls.predictions.transform.dense",
        "output_norm": "cls.predictions.transform.LayerNorm",
        "/bias": "cls.predictions.bias",
    },
    taps={},
    ignored=r"pooler|seq_relationship|position_ids",
    tied={
        "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
        "cls.predictions.decoder.bias": "cls.predictions.bias",
    },
)
DISTILBERT = Layout(
    {
        **_layers(
            "distilbert.transformer.layer.{}",
            "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm "
            "ffn.lin1 ffn.lin2 output_layer_norm",
        ),
        **_embeddings("distilbert.embeddings"),
        "transform": "vocab_transform",
        "output_norm": "vocab_layer_norm",
        "/bias": "vocab_projector.bias",
    },
    taps={},
    ignored=r"position_ids",
    tied={"vocab_projector.weight": "distilbert.embeddings.word_embeddings.weight"},
)


class _Plain(Checkpoint):
    """Gives GPT-2's joined, transposed kernels and BERT's old names PyTorch's usual form."""

    @functools.cached_property
    def files(self) -> dict[str, Any]:
        found = {}
        for name, file in Checkpoint(self.folder).files.items():
            plain = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
            for number, part in enumerate("qkv" if ".c_attn." in name else "-"):
                found[plain.replace(".c_attn.", f".{part}.")] = file, name, number
        return found

    def tensor(self, name: str) -> np.ndarray:
        file, stored, number = self.files[name]
        tensor = file.get_tensor(stored)
        tensor = tensor.T if re.search(r"\.c_(attn|proj|fc)\.", stored) else tensor
        return np.array_split(tensor, 3)[number] if ".c_attn." in stored else tensor


def _activation(checkpoint: Checkpoint, name: str) -> Activation:
    if name not in ACTIVATIONS:
        raise ZooError(f"{checkpoint.folder} uses {name}; only {', '.join(ACTIVATIONS)} load.")
    return ACTIVATIONS[name]


def _gpt2(checkpoint: Checkpoint, config: Settings) -> tuple[LmSpec, Tokenizer]:
    checkpoint.require(config, scale_attn_weights=True, scale_attn_by_inverse_layer_idx=False)
    width, positions = config["n_embd"], config["n_positions"]
    encoder = TransformerEncoder(
        *(width, config["n_layer"], config["n_head"], config.get("n_inner") or 4 * width),
        activation=_activation(checkpoint, config.get("activation_function", "gelu_new")),
        positions="learned",
        max_positions=positions,
        window=(positions - 1, 0),
        epsilon=config.get("layer_norm_epsilon", 1e-5),
    )
    marks = {"first": config["bos_token_id"], "last": config["eos_token_id"]}
    if not all(mark in range(config["vocab_size"]) for mark in marks.values()):
        raise ZooError(f"{checkpoint.folder} has no start or end token within its vocabulary.")
    model = EncoderLm(config["vocab_size"], encoder=encoder, **marks)
    spec = LmSpec(model, LabelTransform("keep", "keep"), reads_prose=True)
    return spec, stored_tokenizer(checkpoint)


def _bert(checkpoint: Checkpoint, config: Settings) -> tuple[LmSpec, Tokenizer]:
    checkpoint.require(config, position_embedding_type="absolute", is_decoder=False)
    encoder = TransformerEncoder(
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        hidden=config["intermediate_size"],
        activation=_activation(checkpoint, config["hidden_act"]),
        norm="post",
        positions="none",
        max_positions=config["max_position_embeddings"],
        epsilon=config.get("layer_norm_eps", 1e-12),
    )
    tokenizer = word_piece_tokenizer(checkpoint)
    special = tokenizer.added_tokens()
    model = MaskedLm(
        config["vocab_size"],
        encoder=encoder,
        first=special["[CLS]"],
        last=special["[SEP]"],
        mask=special["[MASK]"],
        unknown=special["[UNK]"],
        segments=config.get("type_vocab_size", 2),
    )
    return LmSpec(model, LabelTransform("keep", "keep"), reads_prose=True), tokenizer


def _distilbert(checkpoint: Checkpoint, config: Settings) -> tuple[LmSpec, Tokenizer]:
    names = {
        "hidden_size": "dim",
        "num_hidden_layers": "n_layers",
        "num_attention_heads": "n_heads",
        "intermediate_size": "hidden_dim",
        "hidden_act": "activation",
    }
    renamed = {bert: config[own] for bert, own in names.items()}
    return _bert(checkpoint, config | renamed | {"type_vocab_size": 0})


class LmFamily(NamedTuple):
    describe: Callable[[Checkpoint, Settings], tuple[LmSpec, Tokenizer]]
    layout: Layout
    example: str
    description: str


LM_FAMILIES = {
    "gpt2": LmFamily(_gpt2, GPT2, "distilbert/distilgpt2", "Left to right"),
    "bert": LmFamily(_bert, BERT, "google-bert/bert-base-uncased", "Masked"),
    "distilbert": LmFamily(_distilbert, DISTILBERT, "distilbert/distilbert-base-uncased", "Masked"),
}


def lm_family_of(config: Path) -> LmFamily:
    kind = model_type(config)
    if kind not in LM_FAMILIES:
        raise ZooError(
            f"{config} describes a {kind!r} model, which is not a language model that loads. "
            f"These are: {', '.join(LM_FAMILIES)}."
        )
    return LM_FAMILIES[kind]


def read_pretrained_lm(folder: Path) -> LmBundle:
    family, checkpoint = lm_family_of(folder / "config.json"), _Plain(folder)
    config = checkpoint.settings("config")
    checkpoint.require(config, tie_word_embeddings=True)
    try:
        spec, tokenizer = family.describe(checkpoint, config)
    except KeyError as error:
        raise ZooError(f"The settings of {folder} lack {error}.") from None
    if tokenizer.size > spec.model.vocabulary:
        raise ZooError(f"The tokenizer in {folder} has more tokens than its model.")
    return LmBundle(spec, tokenizer, read_weights(checkpoint, spec.model, family.layout))
