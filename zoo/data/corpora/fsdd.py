"""The Free Spoken Digit Dataset."""

import re
from collections import defaultdict

from zoo.data.corpora.source import Part, Source
from zoo.data.manifests import Utterance
from zoo.errors import ZooError

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_NAME = re.compile(r"(\d)_(.+)_(\d+)")


def read(source: Source) -> list[Part]:
    """Takes 0 to 4 are the official test split. It shares its speakers, so dev does too."""
    splits: dict[str, list[Utterance]] = defaultdict(list)
    pattern = "[0-9]_*_*.wav"
    for path in source.find("FSDD", f"recordings/{pattern}", f"*/recordings/{pattern}", pattern):
        if not (name := _NAME.fullmatch(path.stem)):
            raise ZooError(f"{path} is not named DIGIT_SPEAKER_TAKE.wav.")
        split = "test" if int(name[3]) < 5 else "dev" if int(name[3]) < 10 else "train"
        splits[split].append(
            Utterance(path.stem, path, DIGITS[int(name[1])], language="en", speaker=name[2])
        )
    return [Part(name, utterances) for name, utterances in splits.items()]
