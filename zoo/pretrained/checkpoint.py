"""The files of a Hugging Face checkpoint."""

import functools
import shlex
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
import safetensors

from zoo.errors import ZooError
from zoo.files import open_text, read_json, write_json
from zoo.text import language_code

WEIGHTS, WEIGHTS_INDEX = "model.safetensors", "model.safetensors.index.json"


def model_type(config: Path) -> str | None:
    settings = read_json(config)
    return str(settings.get("model_type")) if isinstance(settings, dict) else None


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def settings(self, name: str) -> dict[str, Any]:
        """The contents of NAME.json, or nothing if there is no such file."""
        path = self.folder / f"{name}.json"
        return read_json(path) if path.exists() else {}

    def update(self, name: str, **values: Any) -> None:
        write_json(self.folder / f"{name}.json", self.settings(name) | values)

    def remove(self, *names: str) -> None:
        for name in names:
            (self.folder / f"{name}.json").unlink(missing_ok=True)

    def require(self, settings: dict[str, Any], **expected: Any) -> None:
        """Refuses settings for which our blocks would compute something else."""
        for name, value in expected.items():
            if settings.get(name, value) != value:
                raise ZooError(f"{self.folder} has {name} = {settings[name]}; only {value} loads.")

    @property
    def features(self) -> dict[str, Any]:
        nested = self.settings("processor_config").get("feature_extractor")
        return nested or self.settings("preprocessor_config")

    @property
    def languages(self) -> tuple[str, ...]:
        """Those that the model card lists."""
        import yaml

        if not (card := self.folder / "README.md").exists():
            return ()
        with open_text(card) as file:
            try:  # BaseLoader keeps Norwegian's "no" as text.
                header = next(yaml.load_all(file, yaml.BaseLoader), None)
            except yaml.YAMLError:
                return ()
        tags = header.get("language", []) if isinstance(header, dict) else []
        codes = [language_code(str(tag)) for tag in (tags if isinstance(tags, list) else [tags])]
        return tuple(dict.fromkeys(code for code in codes if 2 <= len(code) <= 3))

    @property
    def has_weights(self) -> bool:
        return (self.folder / WEIGHTS).exists() or (self.folder / WEIGHTS_INDEX).exists()

    @functools.cached_property
    def files(self) -> dict[str, Any]:
        """The open file that holds each tensor."""
        if not self.has_weights:
            raise self.needs_conversion(str(self.folder))
        names = {WEIGHTS}
        if not (self.folder / WEIGHTS).exists():
            names = set(read_json(self.folder / WEIGHTS_INDEX)["weight_map"].values())
        try:
            files = [safetensors.safe_open(self.folder / name, "np") for name in sorted(names)]
        except (safetensors.SafetensorError, OSError) as error:
            raise ZooError(
                f"The weights in {self.folder} are damaged or incomplete: {error}"
            ) from None
        return {tensor: file for file in files for tensor in file.keys()}  # noqa: SIM118

    def tensor(self, name: str) -> np.ndarray:
        return self.files[name].get_tensor(name)

    def needs_conversion(self, name: str, revision: str = "main") -> ZooError:
        kind = (self.settings("config").get("architectures") or ["AutoModel"])[0]
        has_text = any(self.folder.glob("vocab.json")) or any(self.folder.glob("tokenizer.json"))
        program = (
            "import sys, transformers as t; name, revision, *parts = sys.argv[1:]; "
            "[getattr(t, part).from_pretrained(name, revision=revision)"
            '.save_pretrained("converted") for part in parts]'
        )
        parts = str(kind), "AutoProcessor" if has_text else "AutoFeatureExtractor"
        return ZooError(
            f"{name} has no safetensors weights, and pickled .bin weights are never read. Where "
            "transformers and PyTorch are installed, this converts them:\n"
            f"  {shlex.join(['python', '-c', program, name, revision, *parts])}\n"
            "Then load the folder named converted."
        )
