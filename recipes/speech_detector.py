"""Makes the corpus for, trains and installs the speech detector that ships with the package.

    python -m recipes.speech_detector WORK ESC10 SPEECH_DATA...

ESC10 is the folder of ESC-10 (Piczak, 2015; CC BY 3.0). Its folds 2 to 4 train and fold 5 is dev.
Fold 1 stays unseen. Each SPEECH_DATA is a folder from `zoo prepare`.
Music and machines are synthetic.
"""

import argparse
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from flax import traverse_util
from safetensors.numpy import save_file

import zoo
from recipes.sounds import RATE, coloured, machine, music, reverberant
from zoo.audio import change_speed, read_audio
from zoo.audio.reading import Waveform
from zoo.components import to_json
from zoo.files import write_json, write_json_lines
from zoo.inference.loading import read_model
from zoo.inference.speech_detection import FOLDER, WINDOW_SECONDS

SIZES = {"train": (60_000, "234"), "dev": (2000, "5")}
"""Each split's number of clips, and its folds of ESC-10."""


class Sources(NamedTuple):
    speech: list[Waveform]
    noises: list[Waveform]
    random: np.random.Generator

    def clip(self, spoken: bool) -> Waveform:
        random = self.random
        size = round(RATE * min(random.uniform(0.2, 2 * WINDOW_SECONDS), WINDOW_SECONDS))
        part = size if random.random() < 0.6 else round(random.uniform(0.2 * RATE, size + 1))
        sound = (
            self._crop(self.speech, min(part, size), 1.25)
            if spoken
            else self._other(min(part, size))
        )
        before = random.integers(size - len(sound) + 1)
        sound = np.pad(sound / (sound.std() + 1e-9), (before, size - len(sound) - before))
        if random.random() < 0.2:
            sound = reverberant(sound, random)
        if random.random() < 0.6:
            background = self._other(size)
            sound += background / (background.std() + 1e-9) * 10 ** (-random.uniform(3, 35) / 20)
        return coloured(sound, random, tilt=1)

    def _other(self, size: int) -> Waveform:
        kind = self.random.random()
        if kind < 0.5:
            return self._crop(self.noises, size, 2)[:: self.random.choice([1, 1, 1, -1])]
        if kind < 0.7:
            return machine(size, self.random)
        if kind < 0.96:
            return music(size, self.random)
        return coloured(self.random.standard_normal(size), self.random, tilt=4)

    def _crop(self, sounds: list[Waveform], size: int, fastest: float) -> Waveform:
        """A stretch around a loud moment, at another speed and pitch."""
        sound, speed = (
            sounds[self.random.integers(len(sounds))],
            fastest ** self.random.uniform(-1, 1),
        )
        span, moments = round(size * speed), self.random.integers(len(sound), size=48)
        loud = moments[np.abs(sound[moments]).argmax()]
        first = max(loud - round(span * self.random.uniform(0.25, 0.75)), 0)
        crop = change_speed(sound[first : first + span], speed, RATE)[:size]
        return np.pad(crop, (0, size - len(crop)))


def write_corpus(folder: Path, esc: Path, speech: list[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for split, (count, folds) in SIZES.items():
        clips = [x.clip for data in speech for x in zoo.data.read_manifest(data / f"{split}.jsonl")]
        sources = Sources(
            [read_audio(clip, RATE) for clip in clips],
            [read_audio(path, RATE) for path in sorted(esc.rglob(f"[{folds}]-*.ogg"))],
            np.random.default_rng(count),
        )
        rows, start = [], 0
        with soundfile.SoundFile(folder / f"{split}.wav", "w", RATE, 1) as file:
            for number in range(count):
                sound = sources.clip(spoken=number % 2 == 0)
                file.write(sound * 0.5 / (np.abs(sound).max() + 1e-9))
                where = {
                    "audio": f"{split}.wav",
                    "offset": start / RATE,
                    "duration": len(sound) / RATE,
                }
                rows.append({"id": f"{split}-{number}", "text": "s" * (number % 2 == 0), **where})
                start += len(sound)
        write_json_lines(folder / f"{split}.jsonl", rows)


def install(workdir: Path) -> None:
    """As safetensors, since Orbax is slow to import."""
    bundle = read_model(str(workdir))
    write_json(FOLDER / "model.json", to_json(bundle.spec.model))
    weights = traverse_util.flatten_dict(bundle.variables, sep="/")
    save_file(
        {name: x.astype(np.float16) for name, x in weights.items()}, FOLDER / "weights.safetensors"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("esc10", type=Path)
    parser.add_argument("speech_data", type=Path, nargs="+")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("zoo").setLevel(logging.INFO)
    if not (options.work / "data" / "dev.jsonl").exists():
        write_corpus(options.work / "data", options.esc10, options.speech_data)
    zoo.train("speech_detector", options.work / "run", options.work / "data")
    install(options.work / "run")


if __name__ == "__main__":
    main()
