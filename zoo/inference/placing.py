"""Finds the frames of each word of a text.

Words that the model heard as written are anchors. The lattice places the others, in short
windows between anchors, so that one mistake never moves the rest of a long recording.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from zoo.inference.hearing import Hearing
from zoo.inference.matching import pair_words
from zoo.inference.spelling import Speller
from zoo.models import SpeechModel
from zoo.models.forcing import fewest_frames
from zoo.text.normalizers import basic

WINDOW_SECONDS, WINDOW_WORDS = 20.0, 64
MARGIN_SECONDS = 5.0
"""How far a window reaches past the rough places of its words, if no anchor stops it."""
SHORTEST_WORD_SECONDS, FEWEST_SKIPPED = 0.1, 3
"""This many unheard words in a row, with less time than this for each, were not spoken."""
LONGEST_WORD_SECONDS = 1.0


def runs_of(chosen: Bool[np.ndarray, " W"]) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def shares(start: float, stop: float, sizes: Sequence[int]) -> Float[np.ndarray, "W 2"]:
    edges = np.interp(np.cumsum([0, *sizes]), [0, sum(sizes)], [start, max(start, stop)])
    return np.stack([edges[:-1], edges[1:]], 1)


def beside_text(start: float, stop: float, most: float, opens: bool) -> tuple[float, float]:
    """Cuts a gap down to `most`, beside the word before it, or after it if it opens the text."""
    return (max(start, stop - most), stop) if opens else (start, min(stop, start + most))


class Placer:
    def __init__(
        self, words: Sequence[str], speller: Speller, hearing: Hearing, model: SpeechModel
    ) -> None:
        self._speller, self._hearing, self._model = speller, hearing, model
        self.frames: Int[np.ndarray, "W 2"] = np.full((len(words), 2), -1)
        """-1 for a word that has no place."""
        self.confidences: Float[np.ndarray, " W"] = np.zeros(len(words))
        self.spellings = list(map(functools.cache(speller.spelling), words))
        """Empty for a word that the model cannot spell."""
        self._rough = self.frames.copy()
        self._anchored = self._anchor(words)
        self._guess()
        for first, end in runs_of(~self._anchored):
            for window in self._windows(first, end):
                self._force(*window)
        self._give_leftovers(words)

    def _anchor(self, words: Sequence[str]) -> Bool[np.ndarray, " W"]:
        """A word needs both of its neighbours heard too, or it may be paired with its like."""
        hearing, keys = self._hearing, list(map(functools.cache(self._speller.keys), words))
        heard = list(map(functools.cache(basic), hearing.words))
        pauses = hearing.frames[:, 0] - np.append(0, hearing.frames[:, 1])[:-1]
        partners = iter(pair_words([key for own in keys for key in own], heard, pauses).tolist())
        exact, places = np.zeros(len(words), bool), np.full((len(words), 2), -1)
        for n, own in enumerate(keys):
            if paired := [x for x in itertools.islice(partners, len(own)) if x >= 0]:
                places[n] = first, end = paired[0], paired[-1] + 1
                self._rough[n] = hearing.frames[first, 0], hearing.frames[end - 1, 1]
                if heard[first:end] == own:
                    exact[n] = True
                    logs = np.log(hearing.confidences[first:end])
                    self.confidences[n] = np.exp(logs.mean())
                    if len(own) == 1 and basic(self.spellings[n]) == own[0]:
                        self.spellings[n] = hearing.words[first]  # With the model's own capitals.
        joined = exact[:-1] & exact[1:] & (places[:-1, 1] == places[1:, 0])
        anchored = exact & np.append(True, exact[:-1]) & np.append(exact[1:], True)
        anchored &= np.append(False, joined) | np.append(joined, False)
        self.frames[anchored] = self._rough[anchored]
        self.confidences[~anchored] = 0
        return anchored

    def _guess(self) -> None:
        """Spreads the words that have no partner over the frames between those that have."""
        rough, shortest = self._rough, SHORTEST_WORD_SECONDS / self._model.frame_seconds
        for first, end in runs_of(rough[:, 0] < 0):
            start = rough[first - 1, 1] if first else 0
            stop = rough[end, 0] if end < len(rough) else self._hearing.edges[-1]
            count = end - first
            if count < FEWEST_SKIPPED or stop - start >= count * shortest:
                most = count * LONGEST_WORD_SECONDS / self._model.frame_seconds
                if count < len(rough):
                    start, stop = beside_text(start, stop, most, first == 0)
                rough[first:end] = shares(start, stop, [1] * count)

    def _windows(self, first: int, end: int) -> Iterator[tuple[list[int], int, int]]:
        """The words between two anchors in short groups, each with the frames to search."""
        rough, seconds = self._rough, self._model.frame_seconds
        loose = [n for n in range(first, end) if self.spellings[n] and rough[n, 0] >= 0]
        margin = round(MARGIN_SECONDS / seconds)
        start = self.frames[first - 1, 1] if first else 0
        limit = self.frames[end, 0] if end < len(rough) else self._hearing.edges[-1]
        while loose:
            spans = rough[loose[: WINDOW_WORDS + 1]]
            within = (spans[:WINDOW_WORDS, 1] - spans[0, 0]) * seconds <= WINDOW_SECONDS
            count, stop = max(int(within.sum()), 1), limit
            if count < len(loose):
                pauses = spans[count // 2 + 1 : count + 1, 0] - spans[count // 2 : count, 1]
                count = count // 2 + 1 + int(pauses.argmax())
                stop = (spans[count - 1, 1] + spans[count, 0]) // 2
            low, high = (
                spans[0, 0],
                min(spans[count - 1, 1], spans[0, 0] + WINDOW_SECONDS // seconds),
            )
            start, stop = np.clip(start, low - margin, low), np.clip(stop, high, high + margin)
            yield loose[:count], int(start), int(min(stop, self._hearing.edges[-1]))
            loose, start = loose[count:], stop

    def _force(self, group: list[int], first: int, end: int) -> None:
        """If the words cannot fit, those with the least time are left without a place."""
        while group:
            tokens, words = self._speller.encode([self.spellings[n] for n in group])
            if fewest_frames(self._model, tokens) <= end - first:
                found = self._hearing.force(tokens, words, self._speller.space, first, end)
                self.frames[group], self.confidences[group] = found
                return
            room = [np.ptp(self._rough[n]) / len(x) for n, x in zip(group, words, strict=True)]
            group = [n for n, own in zip(group, room, strict=True) if own > min(room)]

    def _give_leftovers(self, words: Sequence[str]) -> None:
        """Words with no place share the speech between their neighbours, as 42 takes forty two."""
        frames, heard = self.frames, self._hearing.frames
        middles = heard.mean(1)
        for first, end in runs_of(frames[:, 0] < 0):
            start = frames[first - 1, 1] if first else 0
            stop = frames[end, 0] if end < len(frames) else self._hearing.edges[-1]
            sizes = [len(word) for word in words[first:end]]
            low, high = np.searchsorted(middles, [start, stop])
            # A digit takes up to two words, as in "seven hundred".
            low, high = map(int, beside_text(low, high, 2 * sum(sizes), first == 0))
            if low >= high:
                continue
            if high - low == end - first:
                frames[first:end] = heard[low:high]
            else:
                frames[first:end] = shares(heard[low, 0], heard[high - 1, 1], sizes)
            frames[first:end] = frames[first:end].clip(start, max(start, stop))
