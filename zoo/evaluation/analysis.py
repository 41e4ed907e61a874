"""Where a run's errors are. All of it comes from the rows, with no model."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from zoo.evaluation import spotting
from zoo.evaluation.aligned import Row, align_rows, texts_of
from zoo.evaluation.buckets import buckets
from zoo.evaluation.categories import CATEGORIES, Error, suggest
from zoo.evaluation.drift import drift
from zoo.evaluation.error_rates import Tally
from zoo.evaluation.spotting import Accuracy

CONFUSIONS = 25


class Analysis:
    def __init__(
        self, rows: Sequence[Row], normalizer: str | None, terms: Iterable[str] = ()
    ) -> None:
        self.rows, self.terms = rows, list(terms)
        self.tally = Tally(*texts_of(rows), normalizer)
        self.aligned = align_rows(rows, self.tally.normalizer)

    @functools.cached_property
    def names(self) -> set[str]:
        return spotting.find_names(self.aligned)

    @functools.cached_property
    def errors(self) -> list[Error]:
        return suggest(self.aligned, self.names)

    def accuracies(self, names: set[str], terms: Iterable[str]) -> dict[str, Accuracy]:
        outcomes = spotting.term_outcomes(self.aligned, terms).values()
        return {
            "numbers": Accuracy.of(spotting.number_outcomes(self.aligned)),
            "names": Accuracy.of(spotting.name_outcomes(self.aligned, names)),
            "terms": Accuracy.of(itertools.chain.from_iterable(outcomes)),
        }

    def summary(self) -> dict[str, Any]:
        """Its part of results.json."""
        grouped, counts = buckets(self.rows, self.tally), Counter(x.suggested for x in self.errors)
        terms = spotting.term_outcomes(self.aligned, self.terms)
        return {
            **{name: asdict(x) for name, x in self.accuracies(self.names, self.terms).items()},
            "each_term": {term: asdict(Accuracy.of(x)) for term, x in sorted(terms.items())},
            "non_speech": self._non_speech(),
            "suggested_categories": {name: counts[name] for name in CATEGORIES},
            "confusions": self._confusions(),
            "drift": list(map(asdict, drift(self.aligned))),
            "buckets": {name: list(map(asdict, groups)) for name, groups in grouped.items()},
        }

    def _non_speech(self) -> dict[str, float] | None:
        silent = [
            x for x in self.aligned if not x.row["reference"].strip() and "error" not in x.row
        ]
        if not silent:
            return None
        return {
            "utterances": len(silent),
            "seconds": round(sum(x.row.get("duration", 0) for x in silent), 2),
            "with_text": sum(bool(x.row["text"].strip()) for x in silent),
            "words": sum(len(x.heard) for x in silent),
        }

    def _confusions(self) -> dict[str, list[dict[str, Any]]]:
        kinds = {"replace": "substitutions", "delete": "deletions", "insert": "insertions"}
        counts = {kind: Counter[tuple[str, str]]() for kind in kinds}
        for one in self.aligned:
            for edit in one.edits:
                said = "" if edit.tag == "insert" else one.said[edit.src_pos]
                heard = "" if edit.tag == "delete" else one.heard[edit.dest_pos]
                counts[edit.tag][said, heard] += 1
        return {
            name: [
                {"reference": said, "hypothesis": heard, "count": count}
                for (said, heard), count in counts[kind].most_common(CONFUSIONS)
            ]
            for kind, name in kinds.items()
        }
