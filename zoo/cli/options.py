"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from zoo.errors import ZooError

Command = Callable[..., None]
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
SpeechDetection = Annotated[bool, Option(help="Give no text for silence, noise and music.")]
Fallback = Annotated[
    bool, Option(help="Try again where a decoder's text loops, or Whisper's is improbable.")
]
Pack = Annotated[
    bool,
    Option(
        "--pack",
        help="For Whisper, with --language: short clips share a window. It is faster, but a word "
        "can land in another clip's text.",
    ),
]
Prompt = Annotated[
    str | None, Option(help="For Whisper: text with the names, terms and style to expect.")
]
Normalizer = Annotated[
    str | None,
    Option(
        help="Applied to both sides before scoring: none, basic, chinese or whisper-english. "
        "Default: chinese for Chinese, basic for others, and basic+chinese for a mix."
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _optional(kind: Any, help: str, **settings: Any) -> Any:
    return Annotated[kind | None, Option(help=help, show_default=False, **settings)]


SEARCH = {
    "beam_size": _optional(
        int, "Hypotheses to keep. Default: greedy, unless an option needs a beam.", min=1
    ),
    "n_best": _optional(
        int, "List this many hypotheses in jsonl, with the parts of their scores.", min=1
    ),
    "lm": _optional(str, "An ARPA file, a neural LM's workdir or export, or none.", metavar="PATH"),
    "lm_weight": _optional(float, "The default suits the model. `zoo lm tune` finds the best."),
    "length_bonus": _optional(
        float,
        "For each of the LM's units or, without one, each token. Below 0, an insertion penalty.",
    ),
    "hotwords": _optional(Path, "A file with a phrase, and perhaps its weight, on each line."),
    "hotword_weight": _optional(float, "The bonus for each letter. The default suits the model."),
    "lexicon": _optional(Path, "The only words to write. For a phoneme model, with their phones."),
    "rescore_lm": _optional(
        str, "Any LM, GPT-2 and BERT too, to rank the beam anew.", metavar="PATH"
    ),
    "rescore_weight": _optional(float, "Default: the LM weight."),
    "length_norm": _optional(
        Literal["none", "tokens", "characters"],
        "What the recogniser's score is divided by, in the final ranking.",
    ),
    "internal_lm_weight": _optional(float, "Subtracts this much of a transducer's internal LM."),
    "acoustic_scale": _optional(float, "Of an HMM's log likelihoods. The default is the model's."),
    "merge": _optional(
        Literal["sum", "max"], "How paths with the same labels add up. Default: sum."
    ),
}


STREAMING = {
    "chunk_ms": _optional(int, "The size of a stream's chunks. Default: the model's own."),
    "endpoint_ms": _optional(int, "A pause this long ends a stream's utterance."),
    "second_pass": Annotated[
        bool | None,
        Option("--second-pass", help="The attention decoder ranks the beam anew at each endpoint."),
    ],
    "second_pass_weight": _optional(float, "The decoder's share of the score. Default: 0.5."),
}


def with_search(*names: str) -> Callable[[Command], Command]:
    """Adds these options of SEARCH or STREAMING. The command gets those given, as `search`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {name: x for name in names if (x := arguments.pop(name)) is not None}
            search = {name: str(x) if isinstance(x, Path) else x for name, x in given.items()}
            command(search=search, **arguments)

        own = [x for x in inspect.signature(command).parameters.values() if x.name != "search"]
        kind = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter(x, kind, default=None, annotation=(SEARCH | STREAMING)[x])
            for x in names
        ]
        run.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        run.__annotations__ = {x.name: x.annotation for x in own + added}
        return run

    return decorate


def format_for(search: dict[str, Any], given: Any) -> Any:
    """The --format that was given, or else the plainest that holds what the search lists."""
    format = given or ("jsonl" if "n_best" in search else "txt")
    if "n_best" in search and format != "jsonl":
        raise ZooError(f"Only --format jsonl can hold an n-best list, not {format}.")
    return format
