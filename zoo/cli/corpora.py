"""zoo prepare."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from zoo.errors import ZooError


def prepare(
    corpus: Annotated[
        str,
        Argument(
            help="aishell, an4, commonvoice, fleurs, fsdd, librispeech or mls; "
            "or a format: csv, tsv, folder, kaldi, lhotse or nemo."
        ),
    ],
    source: Annotated[Path, Argument(help="The corpus's folder, or a table or manifest.")],
    out: Annotated[str, Argument(help="The folder for the manifests.")],
    splits: Annotated[
        list[str] | None,
        Option("--split", help="Take only this split, or name a lone file's. Repeatable."),
    ] = None,
    language: Annotated[
        str | None,
        Option(help="Which to take, as de or de,fr. For your own data, which it is in."),
    ] = None,
    download: Annotated[
        bool, Option("--download", help="First fetch into SOURCE what an open corpus lacks.")
    ] = False,
    columns: Annotated[
        list[str] | None,
        Option("--column", help="A table's column, as text=Satz or audio=1. Repeatable."),
    ] = None,
    encoding: Annotated[str | None, Option(help="Of the source's text, if not UTF-8.")] = None,
    audio_dir: Annotated[str | None, Option(help="Where relative audio paths start.")] = None,
) -> None:
    """Write a corpus's manifests, as OUT/<split>.jsonl."""
    from zoo.data import corpora

    if wrong := [column for column in columns or () if "=" not in column]:
        raise ZooError(f"--column takes KEY=NAME, such as text=sentence, not {wrong[0]!r}.")
    written = {}
    try:
        written = corpora.prepare(
            corpus,
            source,
            out,
            splits=splits or (),
            language=language,
            download=download,
            columns=dict(column.split("=", 1) for column in columns or ()),
            encoding=encoding,
            audio_dir=audio_dir,
        )
    except corpora.Incomplete as error:
        written = error.splits
        raise
    finally:
        for manifest in written.values():
            print(manifest)
