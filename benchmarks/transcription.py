"""Contenders that read the files, decode them as English, and return the texts."""

import logging
import subprocess
import sys
from typing import Any

from benchmarks.worker import Run, Task

RATE = 16_000
PIECE = 30 * RATE


def zoo_python(task: Task) -> Run:
    import zoo

    if task["random_weights"]:  # They write loops, each with a warning.
        logging.getLogger("zoo").setLevel(logging.ERROR)
    recognizer, paths = zoo.load(task["model"]), list(task["audio"])
    guards = dict.fromkeys(["speech_detection", "fallback"], not task["random_weights"])
    guards["pack"] = task.get("pack", False)
    return lambda: [
        x.text
        for x in recognizer.transcribe(paths, language="en", beam_size=task["beam"], **guards)
    ]


def zoo_command(task: Task) -> Run:
    options = ["--model", task["model"], "--language", "en"]
    command = [sys.executable, "-m", "zoo", "transcribe", *task["audio"], *options]
    return lambda: subprocess.check_output(command, text=True).splitlines()


def transformers(task: Task) -> Run:
    """A long recording is cut every 30 s with no overlap, which is the least work it can do."""
    import soundfile
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device, dtype = ("cuda", torch.bfloat16) if task["gpu"] else ("cpu", torch.float32)
    config = transformers.AutoConfig.from_pretrained(task["model"])
    kind = config.architectures[0]
    model = getattr(transformers, kind).from_pretrained(task["model"], dtype=dtype).to(device)
    extract = transformers.AutoFeatureExtractor.from_pretrained(task["model"])
    if kind.startswith("Whisper"):
        tokenizer = transformers.TokenizersBackend(tokenizer_file=f"{task['model']}/tokenizer.json")
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(task["model"])
    if task.get("compile"):  # With a static cache, generate compiles its decoding step.
        model.generation_config.cache_implementation = "static"

    @torch.inference_mode()
    def recognize(batch: list[Any]) -> list[str]:
        how = {"device": device} if kind.startswith("Whisper") else {"padding": "longest"}
        inputs = extract(batch, sampling_rate=RATE, return_tensors="pt", **how).to(device, dtype)
        if kind.startswith("Whisper"):
            tokens = model.generate(inputs.input_features, language="en", num_beams=task["beam"])
            return tokenizer.batch_decode(tokens, skip_special_tokens=True)
        if kind.startswith("Wav2Vec2"):
            return tokenizer.batch_decode(model(**inputs).logits.argmax(-1).tolist())
        if kind.endswith("CTC"):
            return tokenizer.batch_decode(model.generate(**inputs).tolist())
        tokens = model.generate(**inputs).sequences
        return tokenizer.batch_decode(tokens, skip_special_tokens=True, group_tokens=False)

    def run() -> list[str]:
        clips = [soundfile.read(path, dtype="float32")[0] for path in task["audio"]]
        pieces = [
            (number, clip[start : start + PIECE])
            for number, clip in enumerate(clips)
            for start in range(0, len(clip) - RATE // 10, PIECE)
        ]
        pieces.sort(key=lambda piece: -len(piece[1]))
        texts = [""] * len(clips)
        for first in range(0, len(pieces), task["batch"]):
            numbers, batch = zip(*pieces[first : first + task["batch"]], strict=True)
            for number, text in zip(numbers, recognize(list(batch)), strict=True):
                texts[number] = f"{texts[number]} {text.strip()}".strip()
        return texts

    return run


def faster_whisper(task: Task) -> Run:
    import faster_whisper
    import numpy as np
    import soundfile

    model = faster_whisper.WhisperModel(
        task["converted"], "auto", compute_type=task["precision"], cpu_threads=task["threads"]
    )
    pipeline = faster_whisper.BatchedInferencePipeline(model)

    def run() -> list[str]:
        # It batches the pieces of one recording, so the clips go in as marked spans of one.
        clips = [soundfile.read(path, dtype="float32")[0] for path in task["audio"]]
        order = sorted(range(len(clips)), key=lambda number: -len(clips[number]))
        ends = np.cumsum([len(clips[row]) for row in order]) / RATE
        spans = [{"start": start, "end": end} for start, end in zip([0, *ends], ends, strict=False)]
        segments, _ = pipeline.transcribe(
            np.concatenate([clips[row] for row in order]),
            language="en",
            beam_size=task["beam"],
            temperature=0,
            clip_timestamps=None if task["long"] else spans,  # Its own detector cuts a long one.
            batch_size=task["batch"],
        )
        texts = [""] * len(clips)
        for segment in segments:
            texts[order[np.searchsorted(ends, segment.start + 0.01)]] += segment.text
        return [text.strip() for text in texts]

    return run


def convert(task: Task) -> Run:
    """Writes the weights in faster-whisper's format."""
    from ctranslate2.converters import TransformersConverter

    copied = ["tokenizer.json", "preprocessor_config.json"]
    converter = TransformersConverter(task["model"], copy_files=copied)
    return lambda: converter.convert(task["converted"])
