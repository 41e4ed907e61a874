"""Raw samples from a pipe, as a microphone's recorder writes them."""

import os
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from jaxtyping import Shaped

from zoo.errors import AudioError

Encoding = Literal["s16le", "s32le", "f32le", "u8"]
DTYPES = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4", "u8": "u1"}
CONTAINERS = (b"RIFF", b"RF64", b"fLaC", b"OggS", b"FORM", b"NIST", b"ID3", b"\x1aE\xdf\xa3")
BLOCK_BYTES, MOST_BLOCKS = 1 << 12, 1 << 14
PATIENCE_SECONDS = 0.1


class PcmPipe:
    """Reads ahead from the start, so that a recorder loses nothing while a model loads or lags."""

    def __init__(self, descriptor: int, encoding: Encoding, channels: int) -> None:
        self._dtype, self._channels = np.dtype(DTYPES[encoding]), channels
        self._blocks: queue.Queue[bytes | OSError] = queue.Queue(MOST_BLOCKS)
        threading.Thread(target=self._fill, args=(descriptor,), daemon=True).start()

    def _fill(self, descriptor: int) -> None:
        try:
            while block := os.read(descriptor, BLOCK_BYTES):
                self._blocks.put(block)
            self._blocks.put(b"")
        except OSError as error:
            self._blocks.put(error)

    def pieces(self, is_stopped: Callable[[], bool]) -> Iterator[Shaped[np.ndarray, "N C"]]:
        """Until the pipe closes, or `is_stopped` holds."""
        held, size, is_first = b"", self._dtype.itemsize * self._channels, True
        while not is_stopped():
            try:
                block = self._blocks.get(timeout=PATIENCE_SECONDS)
            except queue.Empty:
                continue
            if isinstance(block, OSError):
                raise block
            if not block:
                return
            if is_first and block.startswith(CONTAINERS):
                raise AudioError(
                    "The input is an audio file, not raw samples. Give the file's name, or have "
                    "the recorder write raw ones: arecord -t raw, or ffmpeg -f s16le."
                )
            held, is_first = held + block, False
            whole = len(held) - len(held) % size
            yield np.frombuffer(held[:whole], self._dtype).reshape(-1, self._channels)
            held = held[whole:]
