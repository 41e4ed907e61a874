"""A run's metrics, in metrics.jsonl and for TensorBoard."""

import json
import math
from pathlib import Path

import tensorboardX

from zoo.files import json_line, write_text


class MetricsWriter:
    def __init__(self, workdir: Path, step: int) -> None:
        """Continues from `step`, dropping what an interrupted run wrote past its checkpoint."""
        path = workdir / "metrics.jsonl"
        lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
        whole = (line for line in lines if line.endswith("\n"))
        write_text(
            path, "".join(line for line in whole if step and json.loads(line)["step"] <= step)
        )
        self._file = path.open("a", encoding="utf-8", buffering=1)
        self._board = tensorboardX.SummaryWriter(
            str(workdir / "tensorboard"), purge_step=step and step + 1
        )

    def write(self, step: int, values: dict[str, float]) -> None:
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        self._file.write(json_line({"step": step} | dict.fromkeys(values) | finite))
        for name, value in finite.items():
            self._board.add_scalar(name, value, step)

    def close(self) -> None:
        self._file.close()
        self._board.close()
