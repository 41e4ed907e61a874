"""Runs entries: prepares their data, trains what they need, and scores them."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from zoo.data.manifests import Utterance
from zoo.errors import ZooError, some
from zoo.evaluation.folders import RESULTS, read_results
from zoo.evaluation.provenance import digest, versions
from zoo.evaluation.rows import read_labelled
from zoo.evaluation.runs import evaluate
from zoo.files import PathLike
from zoo.hosts import join_hosts, on_first_host
from zoo.inference.loading import locate
from zoo.pretrained.hub import is_cached
from zoo.reproduction.corpora import Corpus
from zoo.reproduction.entries import Entry, Training, chosen
from zoo.reproduction.tables import Outcome, Table
from zoo.runtime import on_cpu
from zoo.training.config import read_config
from zoo.training.run import train

log = logging.getLogger(__name__)
SPLIT_BY_SPLIT = ("librispeech",)
"""Of these corpora, a test split is prepared alone."""


def reproduce(
    names: str | Sequence[str],
    workdir: PathLike,
    *,
    source: PathLike | None = None,
    limit: int | None = None,
    steps: int | None = None,
    bindings: Sequence[str] = (),
) -> Table:
    """Runs what has not been run in `workdir`, and writes the table there as Markdown and CSV.

    Args:
        names: Entries, groups, or .toml files of entries.
        workdir: For the data, the runs and the tables.
        source: The corpus's folder, or a folder of corpora. By default they are downloaded.
        limit: Scores only this many utterances, drawn by a fixed seed.
        steps: Stops each training at this step.
        bindings: gin bindings for each entry's own recipe, but not for the stages before it.
    """
    return Plan.of(names, workdir, source, limit, steps, bindings).run()


@dataclass(frozen=True)
class Plan:
    title: str
    entries: list[Entry]
    workdir: Path
    source: Path | None
    limit: int | None
    steps: int | None
    bindings: list[str]

    @classmethod
    def of(
        cls,
        names: str | Sequence[str],
        workdir: PathLike,
        source: PathLike | None = None,
        limit: int | None = None,
        steps: int | None = None,
        bindings: Sequence[str] = (),
    ) -> "Plan":
        names, bindings = ([x] if isinstance(x, str) else list(x) for x in (names, bindings))
        if not (entries := chosen(names)):
            raise ZooError("Name an entry or a group. `zoo reproduce` lists them.")
        if any(x is not None and x < 1 for x in (limit, steps)):
            raise ZooError("The limit and the steps must be at least 1.")
        if (bindings or steps) and (fixed := [x.name for x in entries if x.recipe is None]):
            raise ZooError(f"--set and --steps change a recipe, and {some(fixed)} has none.")
        title = (
            "results"
            if names[1:]
            else Path(names[0]).stem
            if names[0].endswith(".toml")
            else names[0]
        )
        given = None if source is None else Path(source)
        return cls(
            title.replace("/", "-"),
            entries,
            Path(workdir).absolute(),
            given,
            limit,
            steps,
            bindings,
        )

    def __str__(self) -> str:
        stages = {x.name: x for entry in self.entries for x in entry.stages}.values()
        corpora = [*map(self._test_corpus, self.entries), *map(self._corpus, stages)]
        sizes = {x.url: x.gigabytes for corpus in corpora for x in corpus.downloads()}
        models = {x.model: x.gigabytes for x in self.entries if x.model}
        models |= {read_config(x.config).origin.model: x.gigabytes for x in stages if x.gigabytes}  # type: ignore[union-attr]
        sizes |= {x: size for x, size in models.items() if not (Path(x).exists() or is_cached(x))}
        lines = [f"Downloads: {sum(sizes.values()):.2g} GB." if sizes else "Downloads: none."]
        lines += [
            f"  {name} ({f'{size:g} GB' if size else 'size unknown'})"
            for name, size in sizes.items()
        ]
        lines += [f"Trains, unless done: {', '.join(x.name for x in stages)}."] if stages else []
        return "\n".join([*lines, f"Scores: {', '.join(x.name for x in self.entries)}."])

    def run(self, show_progress: bool = False) -> Table:
        """An entry that fails is marked so, and the rest are finished."""
        join_hosts()
        for entry in self.entries:
            for stage in entry.stages:
                read_config(stage.config, self._bindings(entry, stage))  # Checks the bindings.
                if stage.accelerators and on_cpu() and not self.steps:
                    raise ZooError(
                        f"{entry.name} is meant for accelerators, and JAX finds only a CPU."
                    )
        log.info("%s", self)
        suffix = self._suffix(self.bindings, self.limit)
        table, stem = Table([]), self.workdir / f"{self.title}{suffix}"
        for entry in self.entries:
            folder = self.workdir / "results" / f"{entry.name}{suffix}"
            try:
                table.rows.append(self._outcome(entry, folder, show_progress))
            except ZooError as error:
                table.rows.append(Outcome(entry, folder, {}, [], str(error)))
            if any(row.results for row in table.rows):
                on_first_host(lambda: table.save(stem))
        if any(row.results for row in table.rows):
            log.info(
                "Wrote %s.md and .csv. The reports are under %s.", stem, self.workdir / "results"
            )
        return table

    def _outcome(self, entry: Entry, folder: Path, show_progress: bool) -> Outcome:
        data = Path(on_first_host(lambda: str(self._test_corpus(entry).prepared())))
        if not (manifest := data / f"{entry.split}.jsonl").exists():
            raise ZooError(f"{self._test_corpus(entry).source} has no split {entry.split}.")
        utterances = self._limited(whole := read_labelled(manifest))
        configs = [read_config(x.config, self._bindings(entry, x)) for x in entry.stages]
        files = sorted(locate(entry.model)[0].rglob("*")) if entry.model else []
        model = entry.model, configs, [path.stat().st_mtime_ns for path in files]
        asked = digest([model, entry.options, entry.normalizer, utterances, versions()])
        done = read_results(folder) if (folder / RESULTS).exists() else {}
        if done.get("reproduction") != asked or done["unreadable"]:
            log.info("Running %s.", entry.name)
            for stage in entry.stages:
                self._train(entry, stage)
            evaluate(
                self._workdir(entry, entry.recipe) if entry.recipe else str(entry.model),
                utterances,
                output_dir=folder,
                normalizer=entry.normalizer,
                show_progress=show_progress,
                notes={"reproduction": asked, "manifest": str(manifest)},
                **entry.options,
            )
        results = read_results(folder)
        departures = {
            f"--limit {self.limit}": self.limit,
            f"--steps {self.steps}": self.steps,
            f"--set {', '.join(self.bindings)}": self.bindings,
            f"the source has {len(whole)} of {entry.utterances} utterances": len(whole)
            != entry.utterances,
            "unreadable audio": results["unreadable"],
        }
        failure = f"Cannot read {some(results['unreadable'])}." if results["unreadable"] else None
        return Outcome(entry, folder, results, [x for x in departures if departures[x]], failure)

    def _train(self, entry: Entry, stage: Training) -> None:
        data = on_first_host(lambda: str(self._corpus(stage).prepared()))
        init, lm = (self._workdir(entry, x) if x else None for x in (stage.init, stage.lm))
        bindings = self._bindings(entry, stage)
        whole = read_config(stage.config, bindings).steps
        steps, workdir = min(self.steps or whole, whole), self._workdir(entry, stage)
        train(
            stage.config,
            workdir,
            data,
            init=init,
            lm=lm,
            steps=steps,
            bindings=bindings,
        )

    def _limited(self, utterances: list[Utterance]) -> list[Utterance]:
        count = min(self.limit or len(utterances), len(utterances))
        return [
            utterances[n] for n in sorted(random.Random(0).sample(range(len(utterances)), count))
        ]

    def _bindings(self, entry: Entry, stage: Training) -> list[str]:
        return self.bindings if stage is entry.recipe else []

    def _workdir(self, entry: Entry, stage: Training) -> Path:
        return self.workdir / "runs" / f"{stage.name}{self._suffix(self._bindings(entry, stage))}"

    def _suffix(self, bindings: list[str], limit: int | None = None) -> str:
        """Keeps a changed or shortened run apart from the published one."""
        parts = {"set": bindings and digest(bindings)[:6], "steps": self.steps, "limit": limit}
        return "".join(f"-{name}-{value}" for name, value in parts.items() if value)

    def _corpus(self, stage: Training) -> Corpus:
        return Corpus(stage.corpus, stage.splits, self.workdir, self.source)

    def _test_corpus(self, entry: Entry) -> Corpus:
        splits = [entry.split] * (entry.corpus in SPLIT_BY_SPLIT)
        return Corpus(entry.corpus, splits, self.workdir, self.source)
