"""From a piece's timed tokens to its text, words and segments."""

import itertools
import math

import numpy as np
import regex

from zoo.audio.boundaries import fit_to_sound
from zoo.inference.batching import Piece
from zoo.inference.engines import Recognized
from zoo.inference.transcript import Passage, Segment, Word
from zoo.storage.bundle import ModelSpec
from zoo.text import Tokenizer
from zoo.text.labels import in_script
from zoo.text.scripts import find_words

CHINESE = ("zh", "yue")
PAUSE_SECONDS = 0.6
_SENTENCE_END = regex.compile(r"(?<!\b(?:\p{Lu}|Mr|Mrs|Ms|Dr|St))\p{Sentence_Terminal}\p{P}*$")


def passage_of(piece: Piece, result: Recognized, spec: ModelSpec, tokenizer: Tokenizer) -> Passage:
    options, rate = piece.options, spec.model.front_end.sample_rate
    bits = list(tokenizer.spell(result.tokens))
    text = "".join(bit for bit, _ in bits)
    if result.language in CHINESE and options.task == "transcribe":
        text = in_script(text, options.script or "keep")  # It maps characters one to one.
    writers = [tokens for bit, tokens in bits for _ in bit]
    found = find_words(text)
    spans = [
        (writers[min(first, len(writers) - 1)].start, writers[min(end, len(writers)) - 1].stop)
        for first, end in (word.span("spoken") for word in found)
    ]
    frames = np.reshape([(result.frames[a, 0], result.frames[b - 1, 1]) for a, b in spans], (-1, 2))
    times = fit_to_sound(frames * spec.model.frame_samples / rate - spec.lag, piece.samples, rate)
    times = np.floor(times * 1000 + piece.start * 1000 / rate + 1e-6) / 1000
    scores = result.scores.tolist()
    words = [
        Word(word[0], start, end, round(math.exp(sum(scores[a:b]) / (b - a)), 3))
        for word, (start, end), (a, b) in zip(found, times.tolist(), spans, strict=True)
    ]

    firsts = [n for n in range(len(words)) if n == 0 or _is_break(words[n - 1], words[n])]
    places = [0, *(word.start() for word in found[1:]), len(text)]
    segments = [
        Segment(
            words[first].start,
            words[end - 1].end,
            " ".join(text[places[first] : places[end]].split()),
            result.language,
            tuple(words[first:end] if options.word_timestamps else ()),
        )
        for first, end in itertools.pairwise([*firsts, len(words)])
    ]
    text = " ".join(text.split()) if words else ""
    return Passage(
        text, segments, result.language, result.language_probabilities, result.no_speech_probability
    )


def _is_break(before: Word, after: Word) -> bool:
    return after.start - before.end >= PAUSE_SECONDS or bool(_SENTENCE_END.search(before.word))
