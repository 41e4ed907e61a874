"""The cases that time the search alone, over wav2vec2's log probabilities for a whole manifest.

Every contender's weights and pruning were chosen on LibriSpeech dev-other.
"""

import json
import random
import sys
from argparse import Namespace
from pathlib import Path

import jax
import numpy as np

import zoo
from benchmarks.contest import Case, Machine
from benchmarks.worker import Contender, Task
from zoo.audio import duration_of
from zoo.data import Utterance, read_manifest
from zoo.evaluation import score, score_hotwords
from zoo.pretrained.wav2vec2 import HOTWORD_WEIGHT

MODEL, LONG_LIST = "facebook/wav2vec2-base-960h", 2000


def ctc_lm(options: Namespace, machine: Machine) -> Case:
    if not options.lm:
        sys.exit("ctc-lm needs --lm, an ARPA file from `zoo lm build`.")
    utterances, task, seconds = _inputs(options, machine)
    task |= {"lm": options.lm, "words": zoo.lm.NgramLm.read(options.lm).vocabulary}
    ours, theirs = {"weights": (0.3, 0)}, {"weights": (0.3, 1), "unknown": -4}
    flashlight = {"weights": (0.3, -2), "beam": 16, "candidates": 5, "margin": 25}
    contenders = [
        _ours("pruned", ours | {"beam": 8, "candidates": 4, "margin": 4}),
        _ours("the Recognizer's beam", ours | {"beam": 16, "candidates": 16}),
        _peer("pyctcdecode", "beam 16", theirs | {"beam": 16}),
        _peer("pyctcdecode", "beam 100", theirs | {"beam": 100}),
        _peer("flashlight", "beam 16", flashlight),
    ]
    references = [x.text or "" for x in utterances]
    return Case(
        task, contenders, seconds, lambda texts, _: f"WER {score(references, texts).wer:.2f}"
    )


def ctc_hotwords(options: Namespace, machine: Machine) -> Case:
    """Each clip has the manifest's hotwords, and for the long lists other clips' too."""
    utterances, task, seconds = _inputs(options, machine)
    own = [x.tags.get("hotwords", []) for x in utterances]
    said = {word for x in utterances for word in (x.text or "").lower().split()}
    unsaid, draw = (
        sorted({word for words in own for word in words} - said),
        random.Random(options.seed),
    )
    if len(unsaid) < LONG_LIST:
        sys.exit(f"ctc-hotwords needs a manifest with {LONG_LIST} hotwords that nobody says.")
    long = [words + draw.sample(unsaid, LONG_LIST - len(words)) for words in own]
    (path := machine.scratch / "lists.json").write_text(json.dumps({"own": own, "long": long}))
    ours = {"beam": 16, "candidates": 32, "weight": task["hotword_weight"]}
    contenders = [
        _ours("own lists", ours | {"list_size": "own"}),
        _ours(f"lists of {LONG_LIST}", ours | {"list_size": "long"}),
        _peer("pyctcdecode", "own lists", {"list_size": "own", "beam": 100, "weight": 10}),
    ]
    references = [x.text or "" for x in utterances]
    task["lists"] = str(path)
    return Case(task, contenders, seconds, lambda x, _: str(score_hotwords(references, x, own)))


def _ours(name: str, settings: Task) -> Contender:
    return Contender(f"zoo, {name}", "searches.zoo_search", settings)


def _peer(library: str, name: str, settings: Task) -> Contender:
    return Contender(f"{library}, {name}", f"searches.{library}", settings, peers="lm")


def _inputs(options: Namespace, machine: Machine) -> tuple[list[Utterance], Task, float]:
    utterances, recognizer = list(read_manifest(options.manifest))[: options.clips], zoo.load(MODEL)
    if not (path := Path(options.logits or machine.scratch / "logits.npz")).exists():
        head = recognizer.params["params"]["ctc"]["projection"]
        logits = {
            x.id: recognizer.encode(x.clip) @ head["kernel"] + head["bias"] for x in utterances
        }
        np.savez(path, allow_pickle=False, **jax.tree.map(jax.nn.log_softmax, logits))
    task = {
        "logits": str(path),
        "ids": [x.id for x in utterances],
        "letters": [piece.decode() for piece in recognizer.tokenizer.pieces()],
        "hotword_weight": HOTWORD_WEIGHT,
    }
    return utterances, task, sum(duration_of(x.clip) for x in utterances)
