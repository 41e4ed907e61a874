"""Text to token ids and back. Each kind of tokenizer is stored as one file with a fixed name."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from zoo.files import atomically

BROKEN = "\ufffd"


class Tokenizer:
    """Ids run from 0 to `size - 1`. Heads add their own symbols, such as the blank, after them."""

    filename: ClassVar[str]
    size: int

    def __init__(self, stored: bytes) -> None:
        self.stored = stored

    def encode(self, text: str) -> list[int]:
        raise NotImplementedError

    def decode(self, tokens: Sequence[int]) -> str:
        raise NotImplementedError

    def plain_text(self, tokens: Sequence[int]) -> str:
        """With single spaces, and without broken bytes."""
        return " ".join(self.decode(tokens).replace(BROKEN, "").split())

    def spell(self, tokens: Sequence[int]) -> Iterator[tuple[str, range]]:
        """The decoded text bit by bit, each bit with the places of the tokens that wrote it.

        A character split over byte tokens comes whole, and broken bytes are left out.
        """
        context = first = 0
        for end in range(1, len(tokens) + 1):
            text = self.decode(tokens[context:end])
            if text.endswith(BROKEN) and end < len(tokens):
                continue
            if added := text[len(self.decode(tokens[context:first])) :]:
                yield added.replace(BROKEN, ""), range(first, end)
                context = first
            first = end

    def uncovered(self, text: str) -> set[str]:
        """The characters or words of `text` that this tokenizer cannot write."""
        return set(text) - set(self.decode(self.encode(text)))

    def pieces(self) -> list[bytes]:
        """What each token adds to a text, in UTF-8. That may be part of a character, or nothing."""
        tokens = range(self.size)
        before = next(([token] for token in tokens if self.decode([token]).isalnum()), [])
        skipped = len(self.decode(before))
        texts = (self.decode([*before, token])[skipped:] for token in tokens)
        return [self._bytes(n) if BROKEN in x else x.encode() for n, x in enumerate(texts)]

    def _bytes(self, token: int) -> bytes:
        """Of a token that is not whole characters."""
        return b""

    def save(self, folder: Path) -> None:
        with atomically(folder / self.filename) as partial:
            partial.write_bytes(self.stored)


class CharacterTokenizer(Tokenizer):
    filename = "characters.json"

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self.characters: list[str] = json.loads(stored)
        self.size = len(self.characters)
        self._ids = {character: number for number, character in enumerate(self.characters)}

    def encode(self, text: str) -> list[int]:
        return [self._ids[character] for character in text if character in self._ids]

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self.characters[token] for token in tokens)


class ByteTokenizer(Tokenizer):
    """UTF-8, which covers every script with 256 tokens."""

    filename = "bytes.json"
    size = 256

    def encode(self, text: str) -> list[int]:
        return list(text.encode(errors="ignore"))

    def decode(self, tokens: Sequence[int]) -> str:
        return bytes(tokens).decode(errors="replace")

    def _bytes(self, token: int) -> bytes:
        return bytes([token])


class SentencePieceTokenizer(Tokenizer):
    filename = "sentencepiece.model"

    def __init__(self, stored: bytes) -> None:
        import sentencepiece

        super().__init__(stored)
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=stored)
        self.size = self._processor.get_piece_size()

    def encode(self, text: str) -> list[int]:
        return self._processor.encode(text)

    def decode(self, tokens: Sequence[int]) -> str:
        return self._processor.decode(list(tokens))

    def _bytes(self, token: int) -> bytes:
        return _named_bytes(self._processor.id_to_piece(token))


class HuggingFaceTokenizer(Tokenizer):
    """The tokenizer of an imported model."""

    filename = "tokenizer.json"

    def __init__(self, stored: bytes) -> None:
        import tokenizers

        super().__init__(stored)
        self._tokenizer = tokenizers.Tokenizer.from_buffer(stored)
        self.size = self._tokenizer.get_vocab_size()

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(list(tokens))

    def _bytes(self, token: int) -> bytes:
        return _named_bytes(self._tokenizer.id_to_token(token) or "")

    def vocabulary(self) -> list[str]:
        """The tokens that are text, as they are stored."""
        return sorted(self._tokenizer.get_vocab().keys() - self.added_tokens().keys())

    def added_tokens(self) -> dict[str, int]:
        added = self._tokenizer.get_added_tokens_decoder()
        return {added[number].content: number for number in sorted(added)}


_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _VISIBLE} | {
    chr(name): byte for name, byte in enumerate(sorted({*range(256)} - {*_VISIBLE}), 256)
}


def _named_bytes(name: str) -> bytes:
    """SentencePiece names a byte <0xE4>, and byte-level BPE gives each a visible character."""
    if name.startswith("<0x"):
        return bytes.fromhex(name[3:-1])
    return bytes(_BYTES[character] for character in name if character in _BYTES)
