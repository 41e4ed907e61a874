"""A run's metrics, in metrics.jsonl and for TensorBoard."""

import json
import math
import tempfile
from pathlib import Path

import tensorboardX

from zoo.files import copy, is_remote, json_line, write_text

LINES, BOARD = "metrics.jsonl", "tensorboard"


class MetricsWriter:
    """A bucket's files cannot grow, so for one they are kept here, and copied by `publish`."""

    def __init__(self, workdir: Path, step: int) -> None:
        """Continues from `step`, dropping what an interrupted run wrote past its checkpoint."""
        self._workdir, self._scratch = workdir, tempfile.TemporaryDirectory()
        self._folder = Path(self._scratch.name) if is_remote(workdir) else workdir
        path = workdir / LINES
        lines = path.read_text(encoding="utf-8").splitlines(keepends=True) if path.exists() else []
        whole = (line for line in lines if line.endswith("\n"))
        kept = "".join(line for line in whole if step and json.loads(line)["step"] <= step)
        write_text(self._folder / LINES, kept)
        self._file = (self._folder / LINES).open("a", encoding="utf-8", buffering=1)
        self._board = tensorboardX.SummaryWriter(
            str(self._folder / BOARD), purge_step=step and step + 1
        )

    def write(self, step: int, values: dict[str, float]) -> None:
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        self._file.write(json_line({"step": step} | dict.fromkeys(values) | finite))
        for name, value in finite.items():
            self._board.add_scalar(name, value, step)

    def publish(self) -> None:
        self._board.flush()
        if is_remote(self._workdir):
            copy(self._folder, self._workdir)

    def close(self) -> None:
        self._file.close()
        self._board.close()
        self.publish()
        self._scratch.cleanup()
