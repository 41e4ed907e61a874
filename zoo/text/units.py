"""The output units that a config can choose. Each builds its tokenizer from training labels."""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from zoo.components import Size, component
from zoo.errors import ZooError
from zoo.text.tokenizers import CharacterTokenizer, SentencePieceTokenizer, Tokenizer


class Units:
    def build(self, labels: Iterable[str]) -> Tokenizer:
        raise NotImplementedError


@component
@dataclass(frozen=True)
class Characters(Units):
    def build(self, labels: Iterable[str]) -> Tokenizer:
        characters = sorted({character for label in labels for character in label})
        return CharacterTokenizer(json.dumps(characters, ensure_ascii=False).encode())


@component
@dataclass(frozen=True)
class SentencePieces(Units):
    size: Size = 1024
    """The most pieces. A small corpus may give fewer."""
    algorithm: Literal["unigram", "bpe"] = "unigram"

    def build(self, labels: Iterable[str]) -> Tokenizer:
        import sentencepiece

        stored = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(labels),
                model_writer=stored,
                model_type=self.algorithm,
                vocab_size=self.size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                normalization_rule_name="identity",  # The default, NFKC, rewrites the labels.
                max_sentence_length=1 << 16,
                bos_id=-1,
                eos_id=-1,
                num_threads=1,  # The pieces depend on the number of threads.
                minloglevel=2,
            )
        except RuntimeError as error:
            reason = str(error).rpartition("] ")[2].partition(" Increase")[0]
            raise ZooError(f"SentencePieces.size = {self.size} does not work: {reason}") from None
        return SentencePieceTokenizer(stored.getvalue())
