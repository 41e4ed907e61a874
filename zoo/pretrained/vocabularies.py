"""Tokenizers from the files that checkpoints keep them in, and the labels that suit them."""

from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from zoo.errors import ZooError
from zoo.pretrained.checkpoint import Checkpoint
from zoo.storage.bundle import Bundle
from zoo.text import CharacterTokenizer, HuggingFaceTokenizer, LabelTransform, find_tokenizer

BLANK = "<pad>"


def stored_tokenizer(checkpoint: Checkpoint) -> HuggingFaceTokenizer:
    """That of tokenizer.json, or the byte-level one of an older vocab.json and merges.txt."""
    folder = checkpoint.folder
    if isinstance(found := find_tokenizer(folder), HuggingFaceTokenizer):
        return found
    if not all((folder / name).exists() for name in ("vocab.json", "merges.txt")):
        raise ZooError(f"{folder} has no tokenizer.json. Copy in that of its base model.")
    built = tokenizers.Tokenizer(
        models.BPE.from_file(f"{folder}/vocab.json", f"{folder}/merges.txt")
    )
    built.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    built.decoder = decoders.ByteLevel()
    added = checkpoint.settings("added_tokens")
    built.add_special_tokens(["<|endoftext|>", *sorted(added, key=added.__getitem__)])
    return HuggingFaceTokenizer(built.to_str().encode())


def word_piece_tokenizer(checkpoint: Checkpoint) -> HuggingFaceTokenizer:
    """BERT's, from tokenizer.json or an older vocab.txt. It neither truncates nor pads."""
    built: Any
    if (checkpoint.folder / "tokenizer.json").exists() or not (
        vocabulary := checkpoint.folder / "vocab.txt"
    ).exists():
        built = tokenizers.Tokenizer.from_buffer(stored_tokenizer(checkpoint).stored)
    else:
        lowercase = checkpoint.settings("tokenizer_config").get("do_lower_case", True)
        built = tokenizers.BertWordPieceTokenizer(str(vocabulary), lowercase=lowercase)
    built.no_truncation()
    built.no_padding()
    return HuggingFaceTokenizer(built.to_str().encode())


def letter_tokenizer(
    letters: dict[str, int], space: str, special: list[str]
) -> HuggingFaceTokenizer:
    built = tokenizers.Tokenizer(models.BPE(letters, []))
    built.normalizer = normalizers.Replace(" ", space)
    built.decoder = decoders.Sequence([decoders.Replace(space, " "), decoders.Fuse()])
    built.add_special_tokens([token for token in special if token in letters])
    return HuggingFaceTokenizer(built.to_str().encode())


def new_letters(bundle: Bundle) -> list[str] | None:
    """The symbols of a new CTC head, with the blank last. None if the head is the checkpoint's."""
    if bundle.spec.model.ctc is None or bundle.spec.model.ctc.blank_token is not None:
        return None
    if not isinstance(bundle.tokenizer, CharacterTokenizer):
        raise ZooError("A new head has a form in transformers only if its units are Characters.")
    return [*bundle.tokenizer.characters, BLANK]


def fitting_labels(tokenizer: HuggingFaceTokenizer) -> LabelTransform:
    """Keeps case and punctuation only if the vocabulary has them."""
    written = "".join(tokenizer.vocabulary())
    punctuation = "," in written or "，" in written
    return LabelTransform(
        "lower" if written.islower() else "upper" if written.isupper() else "keep",
        "keep" if punctuation else "remove",
    )
