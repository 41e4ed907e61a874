"""zoo reproduce."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import zoo
from zoo.errors import ZooError


def reproduce(
    names: Annotated[
        list[str] | None,
        Argument(help="Entries, groups, or a .toml file of your own. With none, lists them."),
    ] = None,
    workdir: Annotated[
        Path | None, Option(metavar="DIR", help="For the data, the runs and the tables.")
    ] = None,
    source: Annotated[
        Path | None,
        Option(metavar="DIR", help="The corpus, or a folder of corpora. Default: download it."),
    ] = None,
    limit: Annotated[
        int | None, Option(min=1, help="Score only this many utterances. It is not comparable.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Stop each training at this step. It is not comparable.")
    ] = None,
    bindings: Annotated[
        list[str] | None,
        Option("--set", metavar="BINDING", help="A gin binding for the recipe. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only say what would be downloaded and run.")
    ] = False,
) -> None:
    """Repeat published results, and print ours beside theirs. A second run resumes."""
    if not names:
        print(zoo.reproduction.listing())
        return
    if workdir is None and not dry_run:
        raise ZooError("Reproducing needs --workdir.")
    plan = zoo.reproduction.Plan.of(names, workdir or ".", source, limit, steps, bindings or ())
    if dry_run:
        print(plan)
        return
    print(table := plan.run(show_progress=True))
    if failures := [f"{row.entry.name}: {row.failure}" for row in table.rows if row.failure]:
        raise ZooError("\n".join(failures))
