"""Builds a TFDS dataset with LibriSpeech's features, in each of two file formats."""

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

from tests.helpers import digit_rows
from zoo.audio import read_audio

gcs_utils._is_gcs_disabled = True
FORMATS = "tfrecord", "array_record"


class Digits(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in FORMATS)

    def _info(self):
        features = {"speech": tfds.features.Audio(sample_rate=16_000), "text": tfds.features.Text()}
        features = tfds.features.FeaturesDict(features | {"speaker_id": np.int64})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, _):
        rows = list(enumerate(digit_rows("train")[:10]))
        parts = {"train_clean": rows[:5], "train_other": rows[5:8], "dev_clean": rows[8:]}
        return {name: self._generate_examples(part) for name, part in parts.items()}

    def _generate_examples(self, rows):
        for number, row in rows:
            speech = (read_audio(row["audio"]) * 32768).astype(np.int64)
            yield number, {"speech": speech, "text": row["text"], "speaker_id": number}


for name in FORMATS:
    Digits(config=name, file_format=name).download_and_prepare()
