"""The named cases: each one's inputs, its contenders, and how their outputs are judged."""

import functools
import random
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import soundfile

from benchmarks.contest import Machine
from benchmarks.worker import Contender, Task
from zoo.audio import read_audio
from zoo.data import read_manifest
from zoo.evaluation import score


class Case(NamedTuple):
    task: Task
    contenders: list[Contender]
    audio_seconds: float
    judge: Callable[[Any, Any], str]
    """Describes a contender's output, given ours too."""


WHISPERS = {
    "base": {"width": 512, "encoder_layers": 6, "decoder_layers": 6, "mels": 80},
    "large-v3-turbo": {"width": 1280, "encoder_layers": 32, "decoder_layers": 4, "mels": 128},
}


def whisper(size: str, whole_process: bool, options: Namespace, machine: Machine) -> Case:
    count = options.clips or (1 if whole_process else 256 if machine.gpu else 32)
    utterances = list(read_manifest(options.manifest))
    chosen = random.Random(options.seed).sample(utterances, min(count, len(utterances)))
    paths = [machine.scratch / f"{number}.flac" for number in range(len(chosen))]
    for path, utterance in zip(paths, chosen, strict=True):
        soundfile.write(path, read_audio(utterance.clip)[: 30 * 16_000], 16_000)

    task: Task = WHISPERS[size] | {"audio": list(map(str, paths))}
    if options.random_weights:
        task["model"] = str(machine.scratch / "model")
        machine.run_once("random_whisper.write", task)
    else:
        patterns = ["*.json", "*.txt", "model.safetensors"]
        task["model"] = huggingface_hub.snapshot_download(
            f"openai/whisper-{size}", allow_patterns=patterns
        )

    batch = {"batch": 64 if machine.gpu else 8}
    peers = [Contender(f"transformers, batch {batch['batch']}", "whisper.transformers", batch)]
    if machine.gpu and not whole_process:
        peers.append(
            Contender("transformers, compiled", "whisper.transformers", batch | {"compile": True})
        )
    elif not whole_process:
        peers.append(Contender("transformers, batch 1", "whisper.transformers", {"batch": 1}))
    if not options.random_weights:  # faster-whisper needs the real tokenizer.
        task["converted"] = str(machine.scratch / "converted")
        machine.run_once("whisper.convert", task)
        peers += [
            Contender(
                f"faster-whisper, {kind}", "whisper.faster_whisper", batch | {"precision": kind}
            )
            for kind in ("float16" if machine.gpu else "float32", "int8")
        ]
    if whole_process:
        peers = [
            Contender(x.name, "worker.whole_process", x.settings | {"inner": x.function})
            for x in peers
        ]
    ours = Contender("zoo", "whisper.zoo_command" if whole_process else "whisper.zoo_python", {})

    def judge(texts: list[str], our_texts: list[str]) -> str:
        if options.random_weights:
            return f"{sum(len(text.split()) for text in texts)} tokens"
        wer = score([utterance.text or "" for utterance in chosen], texts, "whisper-english").wer
        return f"WER {wer:.2f}, {sum(map(str.__eq__, texts, our_texts))}/{len(texts)} as ours"

    return Case(task, [ours, *peers], sum(soundfile.info(path).duration for path in paths), judge)


def conformer_step(options: Namespace, machine: Machine) -> Case:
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
    task = large if machine.gpu else small
    contenders = [
        Contender("zoo", "conformer.zoo_step", {}),
        Contender("PyTorch", "conformer.torch_step", {}),
    ]
    if machine.gpu:
        contenders.append(Contender("PyTorch, compiled", "conformer.torch_step", {"compile": True}))
    seconds = task["rows"] * task["seconds"] * task["steps"]
    return Case(task, contenders, seconds, lambda loss, _: f"loss {loss:.1f}")


CASES: dict[str, Callable[[Namespace, Machine], Case]] = {
    "whisper-base": functools.partial(whisper, "base", False),
    "whisper-base-command": functools.partial(whisper, "base", True),
    "whisper-turbo": functools.partial(whisper, "large-v3-turbo", False),
    "conformer-step": conformer_step,
}
EXAMPLE_MANIFEST = Path(__file__).parents[1] / "examples" / "digits" / "train.jsonl"
