"""Whisper contenders. Each reads the files, decodes greedily in English, and returns the texts."""

import subprocess
import sys
from pathlib import Path

from benchmarks.worker import Run, Task

RATE = 16_000


def zoo_python(task: Task) -> Run:
    import zoo

    recognizer = zoo.load(task["model"])
    paths = list(task["audio"])
    return lambda: [result.text for result in recognizer.transcribe(paths, language="en")]


def zoo_command(task: Task) -> Run:
    options = ["--model", task["model"], "--language", "en"]
    command = [sys.executable, "-m", "zoo", "transcribe", *task["audio"], *options]
    return lambda: subprocess.check_output(command, text=True).splitlines()


def transformers(task: Task) -> Run:
    import soundfile
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device, dtype = ("cuda", torch.bfloat16) if task["gpu"] else ("cpu", torch.float32)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(task["model"], dtype=dtype)
    model.to(device)
    extract = transformers.WhisperFeatureExtractor(model.config.num_mel_bins)
    tokenizer = transformers.TokenizersBackend(tokenizer_file=f"{task['model']}/tokenizer.json")
    if task.get("compile"):  # With a static cache, generate compiles its decoding step.
        model.generation_config.cache_implementation = "static"

    def run() -> list[str]:
        clips = [soundfile.read(path, dtype="float32")[0] for path in task["audio"]]
        order = sorted(range(len(clips)), key=lambda number: -len(clips[number]))
        texts: dict[int, str] = {}
        for first in range(0, len(order), task["batch"]):
            rows = order[first : first + task["batch"]]
            batch = [clips[row] for row in rows]
            inputs = extract(batch, sampling_rate=RATE, return_tensors="pt", device=device)
            tokens = model.generate(inputs.input_features.to(device, dtype), language="en")
            texts.update(
                zip(rows, tokenizer.batch_decode(tokens, skip_special_tokens=True), strict=True)
            )
        return [texts[row].strip() for row in range(len(clips))]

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
            beam_size=1,
            temperature=0,
            clip_timestamps=spans,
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

    converter = TransformersConverter(task["model"], copy_files=["tokenizer.json"])
    settings = Path(task["converted"]) / "preprocessor_config.json"

    def run() -> None:
        converter.convert(task["converted"])
        settings.write_text(f'{{"feature_size": {task["mels"]}}}')

    return run
