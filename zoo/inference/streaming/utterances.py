"""The host's side of a stream's beam: the tokens of each place, and what they all agree on."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from zoo.inference.engines import Recognized
from zoo.search import Hypotheses
from zoo.search.beams import Progress


class Label(NamedTuple):
    token: int
    start: int
    end: int
    score: float


class Utterance:
    """The stretch of a stream from one endpoint to the next. Its frames count from its start."""

    def __init__(self, start: int, size: int) -> None:
        self.start, self.frames = start, 0
        self._texts: list[tuple[Label, ...]] = [()] * size
        self._scores: Any = np.zeros(size)
        self._verdict: Any = None
        self._order, self._agreed = [0], 0
        self.speech = 0.0
        """The highest probability so far that its audio holds speech."""
        self.states: list[Float[np.ndarray, "T D"]] = []
        """The encoder's, if there is to be a second pass."""

    def follow(self, progress: Progress, frames: int) -> None:
        """Takes its own rows of a step's progress."""
        origins, marks, self._scores, self._verdict = progress
        texts = [() if origin < 0 else self._texts[origin] for origin in origins.tolist()]
        at = np.nonzero(marks.is_label)
        shift = 0 if origins[0] < 0 else self.frames
        columns = (
            at[0],
            marks.is_new[at],
            marks.tokens[at],
            marks.starts[at] + shift,
            marks.ends[at] + shift,
            marks.scores[at],
        )
        for place, is_new, *fields in zip(*(x.tolist() for x in columns), strict=True):
            text, label = texts[place], Label(*fields)
            if is_new:
                texts[place] = (*text, label)
            elif text:
                held = text[-1]._replace(end=label.end, score=max(text[-1].score, label.score))
                texts[place] = (*text[:-1], held)
        self._texts, self.frames = texts, self.frames + frames
        ranks = self._scores + progress.verdict.score
        alive = np.flatnonzero(np.isfinite(self._scores))
        self._order = alive[np.argsort(-ranks[alive], kind="stable")].tolist() or self._order[:1]
        rivals = zip(*(texts[place][self._agreed :] for place in alive), strict=False)
        for labels in rivals:
            if any(label.token != labels[0].token for label in labels):
                break
            self._agreed += 1

    @property
    def best(self) -> tuple[Label, ...]:
        return self._texts[self._order[0]]

    @property
    def agreed(self) -> tuple[Label, ...]:
        """Every later text starts with these."""
        return self.best[: self._agreed]

    @property
    def pause(self) -> int:
        """The frames since the best text's last token."""
        return self.frames - max((label.end for label in self.best), default=0)

    def leaders(self, count: int) -> tuple[Hypotheses, list[tuple[Label, ...]]]:
        """The best texts, as an offline search would return them if the audio ended here."""
        places = np.array(self._order[:count])
        texts = [self._texts[place] for place in places]
        scores, verdict = jax.tree.map(lambda x: x[places], (self._scores, self._verdict))
        nothing: Any = None
        lengths: Any = np.array(list(map(len, texts)))
        return Hypotheses(nothing, lengths, scores, nothing, verdict=verdict), texts


def recognized(labels: tuple[Label, ...], language: str | None) -> Recognized:
    frames = np.array([label[1:3] for label in labels], int).reshape(-1, 2)
    scores = np.array([label.score for label in labels])
    return Recognized([x.token for x in labels], np.maximum.accumulate(frames), scores, language)
