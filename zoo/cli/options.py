"""Options that several commands share."""

from typing import Annotated

from typer import Option

Model = Annotated[
    str,
    Option(help="A Hugging Face name or folder, an export, or a workdir (WORKDIR@STEP too)."),
]
Language = Annotated[
    str | None, Option(help="A code such as en or de, for a model that knows several languages.")
]
BatchSize = Annotated[
    int | None,
    Option(min=1, help="Pieces of audio at a time. Default: 4 on a CPU, 64 for each accelerator."),
]
Normalizer = Annotated[
    str, Option(help="Applied to both sides before scoring: none, basic or whisper-english.")
]
