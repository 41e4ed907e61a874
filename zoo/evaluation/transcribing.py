"""Has a Recognizer transcribe utterances, each with its own language, speaker and hotwords."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from zoo.audio.reading import Clip, Source
from zoo.data.manifests import Utterance
from zoo.errors import AudioError, ZooError, some
from zoo.evaluation.aligned import Row
from zoo.evaluation.rows import described, heard_in, listed
from zoo.inference import Recognizer
from zoo.progress import transcription_bar
from zoo.text import Tokenizer
from zoo.text.hotwords import as_hotwords

log = logging.getLogger(__name__)
OWN = ("language", "hotwords", "speaker")


def written_by(recognizer: Recognizer, options: dict[str, Any]) -> Tokenizer | None:
    """The tokenizer whose units are scored. With a lexicon, a phoneme model writes words."""
    return recognizer.tokenizer if options.get("lexicon") is None else None


def with_own_options(
    recognizer: Recognizer, utterances: Sequence[Utterance], options: dict[str, Any]
) -> dict[str, Any]:
    """The options, in which a list has a value for each utterance."""
    hotwords = _hotwords(utterances, options.get("hotwords"))
    return with_own_voices(recognizer, utterances, options) | {"hotwords": hotwords}


def with_own_voices(
    recognizer: Recognizer, utterances: Sequence[Utterance], options: dict[str, Any]
) -> dict[str, Any]:
    """The same for languages and speakers alone."""
    own = {"language": _languages(recognizer, utterances, options.get("language"))}
    if recognizer.takes_speaker and "speaker" not in options:
        own["speaker"] = [utterance.speaker or None for utterance in utterances]
    return options | own


def options_of(options: dict[str, Any], chosen: int | Sequence[int]) -> dict[str, Any]:
    """Those options for one utterance, or for some."""

    def pick(each: list[Any]) -> Any:
        return each[chosen] if isinstance(chosen, int) else [each[n] for n in chosen]

    return {
        name: pick(x) if isinstance(x, list) and name in OWN else x for name, x in options.items()
    }


def hear_each(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    sources: Sequence[Source],
    weights: Sequence[Mapping[str, float]],
    show_progress: bool = False,
    **options: Any,
) -> Iterator[list[Row]]:
    """What was heard in each utterance, under each of the weights."""
    with transcription_bar(len(utterances), show_progress) as (show, advance):
        results = recognizer.sweep(sources, weights, on_progress=show, **options)
        for utterance, source, own in zip(utterances, sources, results, strict=True):
            if isinstance(own[0], AudioError) and isinstance(source, Clip):
                log.warning("%s", own[0])
            yield [heard_in(utterance, result) for result in own]
            advance()


def sweep_rows(
    recognizer: Recognizer,
    utterances: Sequence[Utterance],
    weights: Sequence[Mapping[str, float]],
    **options: Any,
) -> list[list[Row]]:
    """Whole rows, for each of the weights. It takes the result of `with_own_options`."""
    known = [described(x, written_by(recognizer, options)) for x in utterances]
    heard = list(
        hear_each(recognizer, utterances, [x.clip for x in utterances], weights, **options)
    )
    return [[x | own[n] for x, own in zip(known, heard, strict=True)] for n in range(len(weights))]


def _hotwords(utterances: Sequence[Utterance], given: Any) -> Any:
    """One mapping for all, or a list with one for each utterance."""
    shared = None if given is None else as_hotwords(given)
    if not any(utterance.tags.get("hotwords") for utterance in utterances):
        return shared
    lists = []
    for utterance in utterances:
        try:
            lists.append((shared or {}) | as_hotwords(listed(utterance.tags.get("hotwords"))))
        except ZooError as error:
            raise ZooError(f"The hotwords of {utterance.id}: {error}") from None
    return lists


def _languages(
    recognizer: Recognizer, utterances: Sequence[Utterance], language: str | None
) -> list[str | None]:
    if language is not None or not recognizer.takes_language:
        return [language] * len(utterances)
    if odd := [
        f"{x.id} ({x.language})"
        for x in utterances
        if x.language and not recognizer.knows(x.language)
    ]:
        raise ZooError(f"The model lacks the language of {some(odd)}. Use codes such as en.")
    return [utterance.language or None for utterance in utterances]
