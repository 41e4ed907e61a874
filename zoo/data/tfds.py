"""Packs a TensorFlow Datasets corpus into shards, since its own files allow no planned batches."""

import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from zoo.audio.reading import Samples
from zoo.data.manifests import Utterance
from zoo.data.packing import MOST_SHARDS, Packing, Record, Sharded, Split, pack_all
from zoo.errors import ZooError

log = logging.getLogger(__name__)
PREFIX = "tfds:"
SPLITS = {"train": ("train",), "dev": ("dev", "valid")}
TEXTS = ("text", "sentence", "transcription", "transcript", "label")
FEWEST_EXAMPLES = 1000


def pack_tfds(
    name: str, out: Path, packing: Packing, part: tuple[int, int] = (0, 1)
) -> list[Sharded]:
    """Joins the dataset's training splits, and its dev splits. It goes on from what is there."""
    builder, results = _builder(name), []
    for kind, prefixes in SPLITS.items():
        sizes = {x: info.num_examples for x, info in builder.info.splits.items()}
        if not (chosen := {x: size for x, size in sorted(sizes.items()) if x.startswith(prefixes)}):
            if kind == "train":
                raise ZooError(f"{PREFIX}{name} has no training split, only {', '.join(sizes)}.")
            continue
        each = max(sum(chosen.values()) // MOST_SHARDS, FEWEST_EXAMPLES)
        spans = [
            (x, n, min(n + each, size)) for x, size in chosen.items() for n in range(0, size, each)
        ]
        split = Split(out, kind)
        split.claim(f"{PREFIX}{builder.info.full_name}", packing)
        packed = functools.partial(_packed, builder, packing, spans)
        results.append(split.fill(len(spans), part, packed))
    return results


def _packed(
    builder: Any, packing: Packing, spans: list[tuple[str, int, int]], number: int
) -> Iterator[list[Record] | str]:
    return pack_all(packing, _examples(builder, *spans[number]))


def _builder(name: str) -> Any:
    try:
        import tensorflow  # noqa: F401
        import tensorflow_datasets as tfds
    except ImportError:
        raise ZooError(
            f"{PREFIX}{name} needs the tfds extra: set ZOO_EXTRAS=tfds, or pip install '.[tfds]'."
        ) from None
    try:
        builder = tfds.builder(name)
        if not builder.is_prepared():
            log.info("TFDS is downloading and preparing %s in %s.", name, builder.data_dir)
            builder.download_and_prepare()
    except Exception as error:  # TFDS raises many kinds, each with pages of text.
        raise ZooError(f"TFDS cannot load {name}: {str(error).strip().splitlines()[0]}") from None
    return builder


def _examples(
    builder: Any, split: str, first: int, end: int
) -> Iterator[tuple[Utterance, Samples]]:
    import tensorflow_datasets as tfds

    features, span = builder.info.features, f"{split}[{first}:{end}]"
    found = [key for key, kind in features.items() if isinstance(kind, tfds.features.Audio)]
    rate = found and (
        features[found[0]].sample_rate or (builder.info.metadata or {}).get("sample_rate")
    )
    if len(found) != 1 or not rate:
        raise ZooError(f"{PREFIX}{builder.name} needs one Audio feature, with a sample rate.")
    if builder.info.file_format == tfds.core.FileFormat.ARRAY_RECORD:
        examples = builder.as_data_source(span)
    else:
        examples = tfds.as_numpy(builder.as_dataset(span))

    def text(example: dict[str, Any], *keys: str) -> str | None:
        for key in filter(example.__contains__, keys):
            if isinstance(features[key], tfds.features.ClassLabel):
                return features[key].int2str(int(example[key]))
            return example[key].decode() if isinstance(example[key], bytes) else str(example[key])
        return None

    for number, example in enumerate(examples, first):
        audio = np.asarray(example[found[0]])
        if audio.dtype.kind == "i":  # TFDS widens 16-bit samples.
            audio = audio.astype(np.int16 if np.abs(audio).max(initial=0) <= 1 << 15 else np.int32)
        speaker, language = text(example, "speaker_id", "client_id"), text(example, "language")
        name, said = f"{split}-{number}", text(example, *TEXTS)
        yield (
            Utterance(name, Path(), said, language=language, speaker=speaker),
            Samples(audio, rate),
        )
