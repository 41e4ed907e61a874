"""Times natively streaming models: many streams at once, or one for hours."""

import argparse
import resource
import time

import jax
import numpy as np

import zoo
from zoo.models import Streaming
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import Characters, LabelTransform

VOCABULARY, TOKENS_PER_SECOND = 1024, 4


def conformer_s(speech: np.ndarray) -> zoo.Recognizer:
    """With random weights, and a blank that leaves about as many tokens as speech has."""
    recipe = zoo.training.read_config("librispeech/conformer_s")
    model = recipe.objective.prepare(recipe.model, VOCABULARY)
    model = model.clone(streaming=Streaming(chunk=8, history=64))
    tokenizer = Characters().build(["".join(chr(0x4E00 + n) for n in range(VOCABULARY))])
    variables = jax.tree.map(np.array, jax.jit(model.initialize)(jax.random.key(0)))
    recognizer = zoo.Recognizer(
        Bundle(ModelSpec(model, LabelTransform(), 30), tokenizer, variables)
    )
    output = recognizer.params["params"]["transducer"]["output"]
    clip, low, high = speech[: 8 * 16_000], 0.0, 16.0
    for _ in range(12):
        output["bias"] = output["bias"].at[-1].set(middle := (low + high) / 2)
        text = recognizer.transcribe(clip, sample_rate=16_000, speech_detection=False).text
        low, high = (middle, high) if len(text) >= 8 * TOKENS_PER_SECOND else (low, middle)
    output["bias"] = output["bias"].at[-1].set(low)
    return recognizer


def measure(
    recognizer: zoo.Recognizer, speech: np.ndarray, count: int, seconds: int, beam: int
) -> None:
    """Each stream loops over the speech from its own place. The times include the host's work."""
    began, rate = time.perf_counter(), recognizer.sample_rate
    streams = recognizer.streams(count, beam_size=beam)
    print(
        f"{count} streams of {streams.chunk_ms:g} ms, ready in {time.perf_counter() - began:.1f} s"
    )
    size, running = round(streams.chunk_ms * rate / 1000), [streams.open() for _ in range(count)]
    parts = np.array_split(np.arange(seconds * rate // size), max(seconds // 600, 1))
    for part in parts:
        steps = []
        for step in part:
            began = time.perf_counter()
            for number, stream in enumerate(running):
                start = (number * len(speech) // count + step * size) % (len(speech) - size)
                stream.push(speech[start : start + size], rate)
            streams.advance()
            steps.append(1000 * (time.perf_counter() - began))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        characters = np.mean([len(x.latest.text) / x.latest.time for x in running])
        print(
            f"  to {running[0].latest.time / 60:.1f} min: {np.mean(steps):.1f} ms a step, 99th "
            f"percentile {np.percentile(steps, 99):.1f}; peak {peak:.0f} MB; "
            f"{characters:.1f} characters a second"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.streams", description=__doc__)
    parser.add_argument("audio", help="a recording of speech")
    parser.add_argument("--model", help="by default, a Conformer-S transducer with random weights")
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 20, 50, 100])
    parser.add_argument("--seconds", type=int, default=40, help="of each stream")
    parser.add_argument("--beam-size", type=int, default=1)
    given = parser.parse_args()
    samples = zoo.audio.read_audio(given.audio)
    loaded = zoo.load(given.model) if given.model else conformer_s(samples)
    for slots in given.streams:
        measure(loaded, samples, slots, given.seconds, given.beam_size)
