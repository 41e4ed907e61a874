"""zoo shard, zoo train and zoo export."""

import logging
import re
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

import zoo
from zoo.cli import options

log = logging.getLogger(__name__)


def shard(
    manifest: Annotated[str, Argument(help="A manifest such as train.jsonl, or tfds:NAME.")],
    out: Annotated[str, Argument(help="The shard folder, which `zoo train --data` takes.")],
    part: Annotated[
        str, Option(metavar="I/N", help="Pack every Nth shard, so that N machines share the work.")
    ] = "1/1",
    max_seconds: Annotated[
        float, Option(help="Unlabelled and timed recordings are cut to this length.")
    ] = 30.0,
    sample_rate: Annotated[int, Option(help="Of the packed audio, in Hz.")] = 16_000,
    codec: Annotated[
        Literal["flac", "opus"], Option(help="opus is lossy, smaller and slower.")
    ] = "flac",
) -> None:
    """Pack a corpus's audio into ArrayRecord shards. Run it again to go on after a stop."""
    if not (numbers := re.fullmatch(r"(\d+)/(\d+)", part)):
        raise zoo.ZooError(f"--part takes I/N, such as 1/8, not {part!r}.")
    settings = {"max_seconds": max_seconds, "sample_rate": sample_rate, "codec": codec}
    results = zoo.data.shard(manifest, out, part=(int(numbers[1]), int(numbers[2])), **settings)
    for path, shards, missing, clips, seconds, failures in results:
        for failure in failures:
            log.error("%s", failure)
        if missing:
            print(f"{path}: waiting for {missing} of {shards} shards, from the other parts")
        else:
            print(f"{path}: {clips} clips, {seconds / 3600:.2f} hours, {shards} shards")
    if any(result.failures for result in results):
        raise Exit(1)


def train(
    config: Annotated[str, Argument(help="A .gin file, or a name from `zoo models`.")],
    workdir: Annotated[
        str | None, Option(metavar="DIR", help="Where checkpoints and metrics go; gs:// too.")
    ] = None,
    data: Annotated[
        list[str] | None,
        Option(
            metavar="DATA[:WEIGHT]",
            help="A folder of manifests or of shards, tfds:NAME, or text for an LM. Repeatable.",
        ),
    ] = None,
    init: Annotated[
        str | None, Option(help="The model, as for --model, that the config starts from.")
    ] = None,
    lm: Annotated[
        str | None, Option(help="The neural LM to fuse with, or to start a predictor from.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Stop at this step, leaving the schedule as it is.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="Replaces the config's seed.")] = None,
    bindings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="BINDING",
            help="A gin binding, such as AdamW.learning_rate=3e-4. Repeatable.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the data, and try a few dozen examples.")
    ] = False,
    devices: Annotated[
        int | None, Option(min=1, help="With --dry-run: compile the step for this many instead.")
    ] = None,
    allow_cpu: Annotated[
        bool, Option("--allow-cpu", help="Train on a CPU a config that is meant for accelerators.")
    ] = False,
) -> None:
    """Train a model, or resume the run in the workdir. On a cluster, run it on every host."""
    shared: dict[str, Any] = {"init": init, "bindings": bindings or ()}
    if devices is not None:
        if not dry_run:
            raise zoo.ZooError(
                "--devices goes with --dry-run. Training uses every device there is."
            )
        if data:
            log.info("--devices reads no data. Leave it out to check the data.")
        print(zoo.training.estimate(config, devices, **shared))
    elif dry_run:
        print(zoo.training.dry_run(config, data or (), workdir=workdir, lm=lm, seed=seed, **shared))
    elif workdir is None:
        raise zoo.ZooError("Training needs --workdir.")
    else:
        zoo.train(
            config,
            workdir,
            data or (),
            lm=lm,
            steps=steps,
            seed=seed,
            allow_cpu=allow_cpu,
            **shared,
        )


@options.with_search(
    "lm",
    "beam_size",
    "lm_weight",
    "length_bonus",
    "hotword_weight",
    "internal_lm_weight",
    "merge",
    "acoustic_scale",
)
def export(
    search: dict[str, Any],
    workdir: Annotated[str, Argument(help="The workdir of a run.")],
    out: Annotated[str, Argument(help="A new folder for the model.")],
    step: Annotated[int | None, Option(help="Take this step's checkpoint.")] = None,
    average: Annotated[
        int | None, Option(min=1, help="Average this many of the best checkpoints.")
    ] = None,
    format: Annotated[
        Literal["zoo", "hf"], Option(help="hf is for transformers, from a fine-tuned model.")
    ] = "zoo",
) -> None:
    """Write a self-contained model.

    By default it is the mean of the checkpoints close to the best.
    Any LM and search options become the defaults of the export.
    """
    steps = zoo.export(workdir, out, step=step, average=average, format=format, **search)
    log.info("Wrote %s. Steps whose weights it averages: %s.", out, ", ".join(map(str, steps)))
