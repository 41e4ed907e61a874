"""Contenders that search stored CTC log probabilities, with an n-gram model or with hotwords."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.worker import Run, Task

BLANK, ROWS = 0, 32


def _clips(task: Task) -> list[np.ndarray]:
    with np.load(task["logits"]) as stored:
        return [stored[name] for name in task["ids"]]


def _lists(task: Task) -> list[list[str]]:
    return json.loads(Path(task["lists"]).read_text())[task["list_size"]]


def zoo_search(task: Task) -> Run:
    """Padding, copying, and building each clip's hotwords are timed too."""
    import jax

    from zoo import lm, search

    clips, pieces = _clips(task), [letter.encode() for letter in task["letters"]]
    order = sorted(range(len(clips)), key=lambda row: -len(clips[row]))
    beam, spelt = search.Beam(task["beam"], 1, "sum", task["candidates"]), search.Pieces.of(pieces)
    lists = _lists(task) if "list_size" in task else None
    if lists is None:
        fused = jax.device_put(
            lm.ngram_guide(lm.NgramLm.read(task["lm"]), pieces, *task["weights"])
        )

    def guide(rows: list[int]) -> search.Guide:
        if lists is None:
            return fused
        phrases = [search.Phrases.of(dict.fromkeys(lists[row], 1)) for row in np.resize(rows, ROWS)]
        return search.Spelled(spelt, search.Hotwords.of(phrases, task["weight"]))

    def run() -> list[str]:
        texts = [""] * len(clips)
        for rows in (order[first : first + ROWS] for first in range(0, len(order), ROWS)):
            frames = max(1 << (len(clips[rows[0]]) - 1).bit_length(), 256)
            logits, lengths = np.zeros((ROWS, frames, len(pieces)), np.float32), np.zeros(ROWS, int)
            for place, row in enumerate(rows):
                logits[place, : len(clips[row])], lengths[place] = clips[row], len(clips[row])
            found = search.ctc_beam_search(
                logits, lengths, beam, guide(rows), BLANK, task.get("margin", np.inf)
            )
            for row, tokens, count in zip(rows, *jax.device_get(found[:2]), strict=False):
                texts[row] = b"".join(map(pieces.__getitem__, tokens[:count].tolist())).decode()
        return texts

    return run


def pyctcdecode(task: Task) -> Run:
    import pyctcdecode

    kept = [n for n, letter in enumerate(task["letters"]) if letter or n == BLANK]
    clips, letters = [x[:, kept] for x in _clips(task)], [task["letters"][n].lower() for n in kept]
    if "list_size" in task:
        decoder = pyctcdecode.build_ctcdecoder(letters)
        each = [{"hotwords": own, "hotword_weight": task["weight"]} for own in _lists(task)]
    else:
        alpha, beta = task["weights"]
        model: dict[str, Any] = {"alpha": alpha, "beta": beta, "unk_score_offset": task["unknown"]}
        decoder, each = (
            pyctcdecode.build_ctcdecoder(letters, task["lm"], **model),
            [{}] * len(clips),
        )
    how = task.get("pruning", {})
    return lambda: [
        decoder.decode(x, task["beam"], **how, **own) for x, own in zip(clips, each, strict=True)
    ]


def flashlight(task: Task) -> Run:
    """Its decoder for word LMs writes only the LM's words."""
    from flashlight.lib.text import decoder as text
    from flashlight.lib.text.decoder.kenlm import KenLM
    from flashlight.lib.text.dictionary import Dictionary

    clips, ids = _clips(task), {letter.lower(): n for n, letter in enumerate(task["letters"])}
    words = Dictionary(["<unk>", *(x for x in task["words"] if ids.keys() >= {*x})])
    model, trie = KenLM(task["lm"], words), text.Trie(len(task["letters"]), ids[" "])
    for word in range(1, words.index_size()):
        spelling = [ids[letter] for letter in words.get_entry(word) + " "]
        trie.insert(spelling, word, model.score(model.start(False), word)[1])
    trie.smear(text.SmearingMode.MAX)
    weight, bonus = task["weights"]
    options = text.LexiconDecoderOptions(
        *(task["beam"], task["candidates"], task["margin"], weight * np.log(10), bonus),
        *(-np.inf, 0, False, text.CriterionType.CTC),
    )
    decoder = text.LexiconDecoder(options, trie, model, ids[" "], BLANK, 0, [], False)

    def decode(clip: np.ndarray) -> str:
        found = decoder.decode(clip.ctypes.data, *clip.shape)
        return (
            " ".join(words.get_entry(word) for word in found[0].words if word >= 0) if found else ""
        )

    return lambda: list(map(decode, clips))
