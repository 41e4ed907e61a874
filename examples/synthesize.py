"""Writes the synthetic speech in this folder. Needs `pip install piper-tts soundfile soxr`."""

import itertools
import json
import random
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

HERE = Path(__file__).parent
RATE = 16_000
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SPLITS = {"train": 390, "dev": 45, "test": 60}
HELLO = "Hello, and welcome to the speech recognition model zoo."


def load_voice(name: str) -> PiperVoice:
    model, config = (
        hf_hub_download("rhasspy/piper-voices", name + suffix) for suffix in (".onnx", ".onnx.json")
    )
    return PiperVoice.load(model, config)


def speak(voice: PiperVoice, text: str, slowness: float) -> np.ndarray:
    chunks = voice.synthesize(text, SynthesisConfig(length_scale=slowness))
    samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
    return np.pad(soxr.resample(samples, voice.config.sample_rate, RATE), RATE // 10)


def digit_strings(generator: random.Random) -> list[str]:
    """Distinct strings, so that no dev or test sentence is also a training sentence."""
    strings: dict[str, None] = {}
    while len(strings) < sum(SPLITS.values()):
        strings[" ".join(generator.choices(DIGITS, k=generator.randint(1, 5)))] = None
    return generator.sample(list(strings), len(strings))


def main() -> None:
    generator = random.Random(0)
    voices = {speaker: load_voice(name) for speaker, name in VOICES.items()}
    soundfile.write(HERE / "hello.flac", 0.8 * speak(voices["ljspeech"], HELLO, 1.0), RATE)
    corpus = HERE / "digits"
    (corpus / "audio").mkdir(parents=True, exist_ok=True)
    strings = iter(digit_strings(generator))
    for split, size in SPLITS.items():
        lines = []
        for number, speaker in zip(range(size), itertools.cycle(voices)):
            text, name = next(strings), f"{split}-{number:03}"
            samples = speak(voices[speaker], text + ".", generator.uniform(0.95, 1.3))
            samples *= generator.uniform(0.2, 0.9)
            audio = f"audio/{name}.ogg"
            soundfile.write(corpus / audio, samples, RATE, "OPUS", compression_level=0.97)
            duration = round(len(samples) / RATE, 4)
            row = {"id": name, "audio": audio, "text": text, "duration": duration}
            lines.append(json.dumps(row | {"language": "en", "speaker": speaker}) + "\n")
        (corpus / f"{split}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
