"""zoo prepare, zoo train and zoo export."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import zoo

log = logging.getLogger(__name__)


def prepare(
    corpus: Annotated[str, Argument(help="an4 or librispeech.")],
    source: Annotated[Path, Argument(help="The folder of the unpacked corpus.")],
    out: Annotated[Path, Argument(help="The folder for the manifests.")],
) -> None:
    """Write a corpus's manifests, as OUT/<split>.jsonl."""
    for split, utterances in zoo.data.prepare(corpus, source, out).items():
        hours = sum(utterance.duration or 0 for utterance in utterances) / 3600
        print(f"{out / split}.jsonl: {len(utterances)} utterances, {hours:.2f} hours")


def train(
    config: Annotated[str, Argument(help="A .gin file, or a name from `zoo models`.")],
    workdir: Annotated[Path, Option(help="Where checkpoints and metrics go.")],
    data: Annotated[
        list[Path] | None, Option(help="A folder with train.jsonl and dev.jsonl. Repeatable.")
    ] = None,
    init: Annotated[
        str | None, Option(help="The model, as for --model, that the config starts from.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Stop at this step, leaving the schedule as it is.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="Replaces the config's seed.")] = None,
    bindings: Annotated[
        list[str] | None,
        Option("--set", help="A gin binding, such as AdamW.learning_rate=3e-4. Repeatable."),
    ] = None,
) -> None:
    """Train a model, or resume the run in the workdir."""
    zoo.train(
        config, workdir, data or (), init=init, steps=steps, seed=seed, bindings=bindings or ()
    )


def export(
    workdir: Annotated[Path, Argument(help="The workdir of a run.")],
    out: Annotated[Path, Argument(help="A new folder for the model.")],
    step: Annotated[int | None, Option(help="Take this step's checkpoint.")] = None,
    average: Annotated[
        int | None, Option(min=1, help="Average this many of the best checkpoints.")
    ] = None,
    format: Annotated[
        Literal["zoo", "hf"], Option(help="hf is for transformers, from a fine-tuned model.")
    ] = "zoo",
) -> None:
    """Write a self-contained model, by default the mean of the checkpoints close to the best."""
    steps = zoo.export(workdir, out, step=step, average=average, format=format)
    log.info("Wrote %s. Steps whose weights it averages: %s.", out, ", ".join(map(str, steps)))
