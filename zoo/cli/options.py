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
    Option(min=1, help="Pieces of audio at a time. The default suits the model and the device."),
]
BeamSize = Annotated[
    int, Option(min=1, help="For attention decoders: hypotheses to keep. 1 is greedy.")
]
SpeechDetection = Annotated[bool, Option(help="Give no text for silence, noise and music.")]
Fallback = Annotated[
    bool, Option(help="Try again where a decoder's text loops, or Whisper's is improbable.")
]
Normalizer = Annotated[
    str, Option(help="Applied to both sides before scoring: none, basic or whisper-english.")
]
