"""The named cases: each one's inputs, its contenders, and how their outputs are judged."""

import functools
import random
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import numpy as np
import soundfile

from benchmarks.contest import Case, Machine
from benchmarks.search_cases import ctc_hotwords, ctc_lm
from benchmarks.worker import Contender, Task
from zoo.audio import duration_of, read_audio
from zoo.data import read_manifest, read_transcripts, write_manifest
from zoo.evaluation import score
from zoo.text.normalizers import basic

LONG_UTTERANCES = 1000
"""Of LibriSpeech, about two hours."""
MODELS = {
    "whisper-base": "openai/whisper-base",
    "whisper-turbo": "openai/whisper-large-v3-turbo",
    "wav2vec2": "facebook/wav2vec2-base-960h",
    "parakeet-ctc": "nvidia/parakeet-ctc-0.6b",
    "parakeet-tdt": "nvidia/parakeet-tdt-0.6b-v3",
}
WHISPERS = {
    "whisper-base": {"width": 512, "encoder_layers": 6, "decoder_layers": 6, "mels": 80},
    "whisper-turbo": {"width": 1280, "encoder_layers": 32, "decoder_layers": 4, "mels": 128},
}


def transcription(name: str, form: str, options: Namespace, machine: Machine) -> Case:
    """`form` is "clips", "beam", "long" for them as one recording, or "command" for a process."""
    count = options.clips or (1 if form == "command" else 256 if machine.gpu else 32)
    utterances = list(read_manifest(options.manifest))
    chosen = random.Random(options.seed).sample(utterances, min(count, len(utterances)))
    clips, references = [read_audio(x.clip) for x in chosen], [x.text or "" for x in chosen]
    if form == "long":
        clips, references = [np.concatenate(clips)], [" ".join(references)]
    paths = [machine.scratch / f"{number}.flac" for number in range(len(clips))]
    for path, clip in zip(paths, clips, strict=True):
        soundfile.write(path, clip if form == "long" else clip[: 30 * 16_000], 16_000)

    task: Task = {"name": name, "audio": list(map(str, paths)), "long": form == "long"}
    task |= WHISPERS.get(name, {}) | {"random_weights": options.random_weights}
    task["beam"] = 5 if form == "beam" else 1
    if not options.random_weights:
        patterns = ["*.json", "*.txt", "model.safetensors"]
        task["model"] = huggingface_hub.snapshot_download(MODELS[name], allow_patterns=patterns)
    elif name == "parakeet-tdt":
        sys.exit("With random weights, a transducer's search is nothing like a real one.")
    else:
        task["model"] = str(machine.scratch / "model")
        machine.run_once(f"random_weights.{'whisper' if name in WHISPERS else 'ctc'}", task)

    def judge(texts: list[str], our_texts: list[str]) -> str:
        if options.random_weights:
            return f"{sum(len(text.split()) for text in texts)} words"
        wer = score(references, texts, "whisper-english").wer
        return f"WER {wer:.2f}, {sum(map(str.__eq__, texts, our_texts))}/{len(texts)} as ours"

    ours, peers = Contender("zoo", "transcription.zoo_python", {}), _peers(task, form, machine)
    if name in WHISPERS and form == "clips" and not options.random_weights:
        peers.insert(0, Contender("zoo, packed", ours.function, {"pack": True}))
    if form == "command":
        ours = ours._replace(function="transcription.zoo_command")
        peers = [
            Contender(x.name, "worker.whole_process", x.settings | {"inner": x.function})
            for x in peers
        ]
    seconds = sum(soundfile.info(path).duration for path in paths)
    return Case(task, [ours, *peers], seconds, judge, "arithmetic.listening")


def _peers(task: Task, form: str, machine: Machine) -> list[Contender]:
    is_whisper, batch = task["name"] in WHISPERS, {"batch": 64 if machine.gpu else 8}
    ways: dict[str, Task] = {f"batch {batch['batch']}": batch}
    if form != "command" and not machine.gpu:
        ways["batch 1"] = {"batch": 1}
    elif form != "command":
        ways |= (
            {"compiled": batch | {"compile": True}} if is_whisper else {"batch 16": {"batch": 16}}
        )
    peers = [
        Contender(f"transformers, {way}", "transcription.transformers", ways[way]) for way in ways
    ]
    if is_whisper and not task["random_weights"]:  # faster-whisper needs the real tokenizer.
        task["converted"] = str(converted := machine.scratch / "converted")
        if not converted.exists():
            machine.run_once("transcription.convert", task)
        peers += [
            Contender(
                f"faster-whisper, {kind}",
                "transcription.faster_whisper",
                batch | {"precision": kind},
            )
            for kind in ("float16" if machine.gpu else "float32", "int8")
        ]
    return peers


def training_step(head: str, options: Namespace, machine: Machine) -> Case:
    """Conformer-L on an accelerator, and Conformer-S on a CPU."""
    large = {
        "width": 512,
        "layers": 17,
        "heads": 8,
        "channels": 256,
        "rows": 32,
        "seconds": 16,
        "steps": 10,
    }
    small = {
        "width": 144,
        "layers": 16,
        "heads": 4,
        "channels": 64,
        "rows": 4,
        "seconds": 12,
        "steps": 3,
    }
    task: Task = {**(large if machine.gpu else small), "head": head}
    task["joint"] = 640 if machine.gpu else 320
    contenders = [
        Contender("zoo", "conformer.zoo_step", {}),
        Contender("PyTorch", "conformer.torch_step", {}),
    ]
    if head == "transducer":
        contenders.insert(1, Contender("zoo, pruned", "conformer.zoo_step", {"band": 5}))
    if machine.gpu:
        contenders.append(Contender("PyTorch, compiled", "conformer.torch_step", {"compile": True}))
    seconds = task["rows"] * task["seconds"] * task["steps"]
    return Case(
        task, contenders, seconds, lambda loss, _: f"loss {loss:.1f}", "arithmetic.training"
    )


def feeding(options: Namespace, machine: Machine) -> Case:
    write_manifest(path := machine.scratch / "all.jsonl", read_manifest(options.manifest))
    contenders = [
        Contender("zoo, files", "feeding.zoo_epoch", {}),
        Contender("zoo, shards", "feeding.zoo_epoch", {"packed": True}),
        Contender("Lhotse", "feeding.lhotse_epoch", {}),
    ]
    seconds = sum(duration_of(x.clip) for x in read_manifest(path))
    task = {"manifest": str(path), "scratch": str(machine.scratch)}
    return Case(task, contenders, seconds, lambda padding, _: f"{padding:.1%} padding")


LOSS_SHAPES = {
    "": (8, 300, 60, 500, 512),
    "-large": (8, 400, 100, 1024, 512),
    "-ragged": (16, 300, 60, 500, 512),
}
"""The rows, frames, labels, vocabulary and joint width."""


def loss(kind: str, size: str, options: Namespace, machine: Machine) -> Case:
    """A frame counts as 40 ms of audio, padding included."""
    *shape, width = LOSS_SHAPES[size]
    task: Task = {"seed": options.seed, "ragged": size == "-ragged"}
    if kind == "ctc":
        task |= {"shape": [*shape, 0], "steps": 50}
        contenders = [
            Contender("zoo", "losses.zoo_ctc", {}),
            Contender("optax", "losses.optax_ctc", {}, uses_jax=True),
            Contender("PyTorch", "losses.torch_ctc", {}),
        ]
    else:
        task |= {"shape": [*shape, width], "steps": 10 if machine.gpu else 1}
        contenders = [
            Contender("zoo, exact", "losses.zoo_transducer", {}),
            Contender("zoo, pruned", "losses.zoo_transducer", {"pruned": True}),
            Contender("torchaudio", "losses.torchaudio_transducer", {}),
        ]
    seconds = 0.04 * shape[0] * shape[1] * task["steps"]
    return Case(task, contenders, seconds, lambda total, _: f"loss {total:.2f}")


def long_attention(options: Namespace, machine: Machine) -> Case:
    """Ten minutes of frames of 40 ms, as ten inputs and as one."""
    kinds: dict[str, Task] = {
        "full": {},
        "window": {"window": (64, 64)},
        "linear": {"linear": True},
    }
    contenders = [
        Contender(f"zoo, {name}, {size} frames", "encoders.zoo_forward", kind | {"frames": size})
        for name, kind in kinds.items()
        for size in (1500, 15_000)
    ]
    return Case({"total": 15_000}, contenders, 600, lambda spread, _: f"spread {spread:.2f}")


def scoring(form: str, options: Namespace, machine: Machine) -> Case:
    """`form` is "python", "command" for whole processes, or "long" for one two-hour transcript."""
    if options.ref and options.hyp:
        said, heard = read_transcripts(options.ref), read_transcripts(options.hyp)
    else:  # The manifest's texts, with one word in 25 changed.
        said, draw = (
            {x.id: basic(x.text or "") for x in read_manifest(options.manifest)},
            random.Random(options.seed),
        )
        heard = {
            name: " ".join(x[::-1] if draw.random() < 0.04 else x for x in text.split())
            for name, text in said.items()
        }
    names = list(said) * (options.clips or 10)
    groups = [names[:LONG_UTTERANCES]] if form == "long" else [[name] for name in names]
    task: Task = {side: str(machine.scratch / f"{side}.tsv") for side in ("ref", "hyp")}
    for path, texts in zip(task.values(), (said, heard), strict=True):
        lines = (f"u{n}\t{' '.join(map(texts.__getitem__, x))}\n" for n, x in enumerate(groups))
        Path(path).write_text("".join(lines), encoding="utf-8")
    ours = Contender("zoo", f"scoring.zoo_{'command' if form == 'command' else 'python'}", {})
    function = "worker.whole_process" if form == "command" else "scoring.jiwer"
    peers = [
        Contender(name, function, {"inner": "scoring.jiwer", "characters": "CER" in name})
        for name in ("jiwer, WER and CER", "jiwer, WER alone")
    ]
    return Case(task, [ours, *peers], 0, lambda wer, _: f"WER {wer:.3f}")


CASES: dict[str, Callable[[Namespace, Machine], Case]] = {
    **{name: functools.partial(transcription, name, "clips") for name in MODELS},
    **{f"{name}-long": functools.partial(transcription, name, "long") for name in MODELS},
    **{f"{name}-command": functools.partial(transcription, name, "command") for name in MODELS},
    **{f"{name}-beam": functools.partial(transcription, name, "beam") for name in WHISPERS},
    "ctc-lm": ctc_lm,
    "ctc-hotwords": ctc_hotwords,
    **{
        f"{x}-step": functools.partial(training_step, x)
        for x in ("conformer", "transducer", "bestrq")
    },
    "feeding": feeding,
    "scoring": functools.partial(scoring, "python"),
    **{f"scoring-{form}": functools.partial(scoring, form) for form in ("command", "long")},
    "long-attention": long_attention,
    **{
        f"{kind}-loss{size}": functools.partial(loss, kind, size)
        for kind in ("ctc", "rnnt")
        for size in LOSS_SHAPES
    },
}
PROGRAMS = {
    "em": ["benchmarks.classical", "em"],
    "dtw": ["benchmarks.classical", "dtw"],
    "streams": ["benchmarks.streams", str(Path(__file__).parents[1] / "examples" / "hello.flac")],
}
"""Cases that print their own figures."""
GPU_SUITE = (
    "whisper-turbo",
    "parakeet-ctc",
    "rnnt-loss",
    "rnnt-loss-large",
    "conformer-step",
    "bestrq-step",
)
CPU_SUITE = (
    *(
        "whisper-base",
        "whisper-base-long",
        "whisper-base-beam",
        "whisper-base-command",
        "parakeet-tdt",
        "wav2vec2",
    ),
    *("conformer-step", "transducer-step", "bestrq-step", "rnnt-loss", "ctc-loss", "feeding"),
    *("scoring", "scoring-command", *PROGRAMS),
)
EXAMPLE_MANIFEST = Path(__file__).parents[1] / "examples" / "digits" / "train.jsonl"
