"""What `--data` names: a folder of manifests or shards, a TFDS dataset or text, and its weight."""

import math
from pathlib import Path
from typing import NamedTuple

from zoo.data.packing import Split
from zoo.data.tfds import PREFIX
from zoo.errors import ZooError
from zoo.files import PathLike, as_path

TEXT_SUFFIXES = (".txt", ".txt.gz", ".jsonl")


class DataSource(NamedTuple):
    name: str
    weight: float | None = None

    @classmethod
    def parse(cls, given: PathLike) -> "DataSource":
        """`NAME` or `NAME:WEIGHT`. A folder goes by its full path from here on."""
        name, weight = str(given), None
        before, _, after = name.rpartition(":")
        if before and f"{before}:" != PREFIX and _is_number(after) and not as_path(name).exists():
            name, weight = before, float(after)
            if not 0 < weight < math.inf:
                raise ZooError(f"In {given}, the weight must be above 0.")
        return cls(name if name.startswith(PREFIX) else str(as_path(name).resolve()), weight)

    def __str__(self) -> str:
        return self.name if self.weight is None else f"{self.name}:{self.weight!r}"

    @property
    def tfds(self) -> str | None:
        return self.name.removeprefix(PREFIX) if self.name.startswith(PREFIX) else None

    def folder(self, workdir: Path) -> Path:
        """Where its manifests are. A TFDS dataset is packed into the workdir."""
        if self.tfds is None:
            return as_path(self.name)
        return workdir / "tfds" / self.tfds.replace("/", "-").replace(":", "-")

    def manifests(self) -> list[Path]:
        """Those that have to stay as they are. Only shards may lack a dev set."""
        if self.tfds is not None:
            return []
        folder = as_path(self.name)
        found = [path for name in ("train", "dev") if (path := folder / f"{name}.jsonl").is_file()]
        splits = Split(folder, "train"), Split(folder, "dev")
        packed = [split for split in splits if split.header.exists()]
        if any(split.manifest not in found for split in packed):
            raise ZooError(f"{folder} lacks some shards. Run `zoo shard` again, for every part.")
        if len(found) < 2 and splits[0] not in packed:
            raise ZooError(f"{folder} is not a folder with train.jsonl and dev.jsonl.")
        return found

    def texts(self) -> list[Path]:
        """For a language model: the file of its training text, and that of its dev text if any."""
        if self.tfds is not None:
            raise ZooError(f"A language model reads files. First run `zoo shard {self.name} DIR`.")
        if (path := as_path(self.name)).is_file():
            return [path]
        train, dev = (
            [file for suffix in TEXT_SUFFIXES if (file := path / f"{split}{suffix}").is_file()][:1]
            for split in ("train", "dev")
        )
        if not train:
            raise ZooError(f"{path} is not a text file, or a folder with train.txt or train.jsonl.")
        return train + dev


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
