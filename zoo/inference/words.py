"""From a piece's timed tokens to its text, words and segments."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
import regex
from jaxtyping import Float, Int

from zoo.audio.boundaries import fit_to_sound
from zoo.audio.reading import Waveform
from zoo.inference.engines import Recognized
from zoo.inference.options import Options
from zoo.inference.transcript import Passage, Phone, Segment, Word
from zoo.storage.bundle import ModelSpec
from zoo.text import Tokenizer
from zoo.text.labels import in_script
from zoo.text.punctuation import SENTENCE_END
from zoo.text.scripts import find_words

CHINESE = ("zh", "yue")
PAUSE_SECONDS = 0.6
_SENTENCE_END = regex.compile(f"{SENTENCE_END}$")


def passage_of(
    result: Recognized,
    samples: Waveform,
    start: int,
    options: Options,
    spec: ModelSpec,
    tokenizer: Tokenizer,
) -> Passage:
    """For the piece that begins at sample `start` of its recording."""
    text, writers = written(result.tokens, tokenizer)
    is_chinese = result.language in CHINESE and options.task == "transcribe"
    script = options.script if is_chinese and options.script else "keep"
    text = in_script(text, script)  # It maps characters one to one.
    found = find_words(text)
    spans = [word.span("spoken") for word in found]
    frames, confidences = measure(spans, writers, result.frames, result.scores)
    if result.phones is None:
        times, phones = times_of(frames, samples, start, spec), None
    else:
        rate, places = (
            spec.model.front_end.sample_rate,
            [range(writers[a].start, writers[b - 1].stop) for a, b in spans],
        )
        times, phones = exact_times(
            places, result.phones, start / rate, (start + len(samples)) / rate
        )
    segments = segments_of(text, found, times, confidences, result.language, phones)
    if not options.word_timestamps:
        segments = [dataclasses.replace(segment, words=()) for segment in segments]
    text = " ".join(text.split()) if found else ""
    others = [in_script(x.text, script) for x in result.n_best[1:]]
    n_best = [
        dataclasses.replace(x, text=own)
        for x, own in zip(result.n_best, [text, *others], strict=False)
    ]
    opinions = result.language_probabilities, result.no_speech_probability
    return Passage(text, segments, result.language, *opinions, n_best)


def written(tokens: Sequence[int], tokenizer: Tokenizer) -> tuple[str, list[range]]:
    """The text, and the places of the tokens that wrote each of its characters."""
    bits = list(tokenizer.spell(tokens))
    return "".join(bit for bit, _ in bits), [places for bit, places in bits for _ in bit]


def measure(
    spans: Sequence[tuple[int, int]],
    writers: Sequence[range],
    frames: Int[np.ndarray, "U 2"],
    scores: Float[np.ndarray, " U"],
) -> tuple[Int[np.ndarray, "W 2"], Float[np.ndarray, " W"]]:
    """The frames and the confidence of each span of characters, from those of the tokens."""
    last, logs = len(writers) - 1, scores.tolist()
    places = [(writers[min(a, last)].start, writers[min(b - 1, last)].stop) for a, b in spans]
    edges = np.array([(frames[a, 0], frames[b - 1, 1]) for a, b in places], int).reshape(-1, 2)
    return edges, np.exp([sum(logs[a:b]) / (b - a) for a, b in places])


def times_of(
    frames: Int[np.ndarray, "W 2"], samples: Waveform, start: int, spec: ModelSpec
) -> Float[np.ndarray, "W 2"]:
    """Seconds into the recording, for words of the piece that begins at sample `start`."""
    rate = spec.model.front_end.sample_rate
    times = fit_to_sound(frames * spec.model.frame_samples / rate - spec.lag, samples, rate)
    return to_milliseconds(times + start / rate)


def exact_times(
    places: Sequence[range], phones: Sequence[Sequence[Phone]], start: float, end: float
) -> tuple[Float[np.ndarray, "W 2"], list[tuple[Phone, ...]]]:
    """The times and phones of words, from those of their tokens in a piece that lies here.

    Words that share a token, as the characters of a Chinese word do, divide its phones evenly.
    """
    times, shares = [], []
    for place, words in itertools.groupby(places):
        own, count = [x for token in place for x in phones[token]], len(list(words))
        edges = to_milliseconds(np.minimum(start + np.array([(x.start, x.end) for x in own]), end))
        timed = [Phone(x.phone, *edge) for x, edge in zip(own, edges.tolist(), strict=True)]
        for first, last in itertools.pairwise(np.arange(count + 1) * len(own) // count):
            times.append((edges[first, 0], edges[last - 1, 1] if last > first else edges[first, 0]))
            shares.append(tuple(x for x in timed[first:last] if x.phone))
    return np.array(times).reshape(-1, 2), shares


def to_milliseconds(seconds: Float[np.ndarray, "*W"]) -> Float[np.ndarray, "*W"]:
    """Rounds down, so that no time passes the end of its recording."""
    return np.floor(seconds * 1000 + 1e-6) / 1000


def segments_of(
    text: str,
    found: Sequence[regex.Match[str]],
    times: Float[np.ndarray, "W 2"],
    confidences: Float[np.ndarray, " W"],
    language: str | None,
    phones: Sequence[tuple[Phone, ...]] | None = None,
) -> list[Segment]:
    """Groups the words that `find_words` found in the text, at sentence ends and pauses."""
    words = [
        Word(word[0], start, end, round(confidence, 3), own)
        for word, (start, end), confidence, own in zip(
            found, times.tolist(), confidences.tolist(), phones or [()] * len(found), strict=True
        )
    ]
    return grouped(words, text, [word.start() for word in found], language)


def grouped(
    words: Sequence[Word], text: str, starts: Sequence[int], language: str | None
) -> list[Segment]:
    """`starts` are the words' places in the text."""
    firsts = [n for n in range(len(words)) if n == 0 or _is_break(words[n - 1], words[n])]
    places = [0, *starts[1:], len(text)]
    return [
        Segment(
            words[first].start,
            words[end - 1].end,
            " ".join(text[places[first] : places[end]].split()),
            language,
            tuple(words[first:end]),
        )
        for first, end in itertools.pairwise([*firsts, len(words)])
    ]


def _is_break(before: Word, after: Word) -> bool:
    return after.start - before.end >= PAUSE_SECONDS or bool(_SENTENCE_END.search(before.word))
