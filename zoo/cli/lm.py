"""zoo lm build, perplexity and tune."""

import dataclasses
import itertools
import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

import zoo
from zoo.cli import options
from zoo.defaults import DEFAULT_MODEL
from zoo.errors import ZooError
from zoo.files import as_path

app = Typer(
    help="Build, measure and tune language models.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Texts = Annotated[
    list[str], Argument(help="Manifests, or text files: prose, or a sentence on each line.")
]
Owner = Annotated[str | None, Option(help="For subwords: the recogniser whose tokens they are.")]


@app.command()
def build(
    text: Texts,
    output: Annotated[str, Option("--output", "-o", help="A new ARPA file. A .gz is compressed.")],
    order: Annotated[int, Option(min=1, max=20, help="The length of the longest n-grams.")] = 4,
    units: Annotated[
        Literal["words", "characters", "subwords"], Option(help="The first two suit every model.")
    ] = "words",
    smoothing: Annotated[
        Literal["kneser-ney", "witten-bell"],
        Option(help="An order with too few counts for Kneser-Ney takes Witten-Bell."),
    ] = "kneser-ney",
    model: Owner = None,
) -> None:
    """Estimate an n-gram model."""
    if as_path(output).expanduser().exists():
        raise ZooError(f"{output} already exists. Remove it, or choose another name.")
    if model and units != "subwords":
        raise ZooError(f"--model goes with --units subwords. An LM of {units} suits every model.")
    sentences = _sentences(text)
    built = zoo.lm.Ngram(order, units, smoothing).build(
        sentences, zoo.load(model).subwords if model else None
    )
    zoo.lm.write_arpa(output, built)
    counts = (f"{len(x.grams)} {n}-grams" for n, x in enumerate(built.sections, 1))
    print(f"{output}: {', '.join(counts)}")


@app.command()
def perplexity(
    lm: Annotated[str, Argument(help="An ARPA file, a neural LM's folder, GPT-2 or BERT.")],
    text: Texts,
    model: Owner = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure how well a language model predicts a text."""
    sentences, loaded = _sentences(text), zoo.load_lm(lm)
    if model and isinstance(loaded, zoo.lm.NgramLm):
        loaded = loaded.cutting(zoo.load(model).subwords)
    result = zoo.lm.perplexity(loaded, sentences)
    print(json.dumps(dataclasses.asdict(result)) if as_json else result)


@app.command()
@options.with_search(*options.SEARCH)
def tune(
    search: dict[str, Any],
    manifest: Annotated[str, Argument(help="A dev set, with reference texts.")],
    model: options.Model = DEFAULT_MODEL,
    values: Annotated[
        list[str] | None,
        Option(
            "--try",
            metavar="NAME=X,Y",
            help="The values of a weight, as lm-weight=0.2,0.4. Repeatable.",
        ),
    ] = None,
    language: options.Language = None,
    normalizer: options.Normalizer = None,
    batch_size: options.BatchSize = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the best weights, with one pass of the encoder. A weight that is given stays fixed."""
    grid = dict(map(_values, values or ()))
    settings: dict[str, Any] = {
        "language": language,
        "normalizer": normalizer,
        "batch_size": batch_size,
    }
    trials = zoo.evaluation.tune(model, manifest, grid, show_progress=True, **settings, **search)
    if as_json:
        rows = [trial.weights | dataclasses.asdict(trial.score) for trial in trials]
        print(json.dumps({"best": trials[0].weights, "trials": rows}))
        return
    for weights, score in reversed(trials):
        flags = " ".join(f"--{name.replace('_', '-')} {x:g}" for name, x in weights.items())
        print(f"{score.metric.upper()} {score.error:6.2f}  {flags}")
    print(f"Best of {len(trials)}: {flags}")


def _sentences(paths: list[str]) -> Iterator[str]:
    from zoo.text.corpus import read_sentences

    for path in paths:  # A wrong name shows before any work is done.
        read_sentences(path)
    return itertools.chain.from_iterable(map(read_sentences, paths))


def _values(text: str) -> tuple[str, list[float]]:
    name, _, numbers = text.partition("=")
    try:
        return name.strip("- ").replace("-", "_"), list(map(float, numbers.split(",")))
    except ValueError:
        raise ZooError(f"--try takes NAME=X,Y, such as lm-weight=0.2,0.4, not {text!r}.") from None
