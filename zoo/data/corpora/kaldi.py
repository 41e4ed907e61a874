"""Kaldi data directories: wav.scp, and whichever of text, segments and utt2spk are there."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from zoo.data.corpora.commands import file_of
from zoo.data.corpora.fields import AudioFinder, at, gender_tag, read_keyed, seconds, span
from zoo.data.corpora.source import Part, Source, named
from zoo.data.manifests import Utterance
from zoo.errors import ZooError, some

log = logging.getLogger(__name__)


def read(source: Source) -> list[Part]:
    listings = source.find("a Kaldi data directory", "wav.scp", "*/wav.scp", "data/*/wav.scp")
    return named([Part(x.parent.name, _utterances(x.parent, source)) for x in listings], source)


def _utterances(folder: Path, source: Source) -> Iterator[Utterance]:
    texts, speakers, languages, genders = (
        {key: value for key, (_, value) in read_keyed(folder / name, source.encoding).items()}
        if (folder / name).exists()
        else {}
        for name in ("text", "utt2spk", "utt2lang", "spk2gender")
    )
    clips = _clips(folder, source)
    if unheard := [name for name in texts if name not in clips]:
        log.warning(
            "%s: these have no audio, and are left out: %s.", folder / "text", some(unheard)
        )
    if texts and (unread := [name for name in clips if name not in texts]):
        log.warning("%s: these have no text, and are unlabelled: %s.", folder, some(unread))
    for name, clip in clips.items():
        yield replace(
            clip,
            text=texts.get(name),
            language=languages.get(name) or source.language,
            # Kaldi needs a utt2spk, so an unknown speaker is given the utterance's id.
            speaker=speaker if (speaker := speakers.get(name)) and speaker != name else None,
            tags=gender_tag(genders.get(speakers.get(name, ""))),
        )


def _clips(folder: Path, source: Source) -> dict[str, Utterance]:
    recordings = _recordings(folder / "wav.scp", source)
    if (path := folder / "segments").exists():
        segments = {}
        for name, (number, rest) in read_keyed(path, source.encoding).items():
            with at(path, number):
                segments[name] = _segment(name, rest.split(), recordings)
        return segments
    if (path := folder / "utt2dur").exists():
        for name, (number, rest) in read_keyed(path, source.encoding).items():
            if name in recordings:
                with at(path, number):
                    recordings[name] = replace(recordings[name], duration=seconds(rest))
    return recordings


def _recordings(path: Path, source: Source) -> dict[str, Utterance]:
    find, recordings = AudioFinder(source, path), {}
    for name, (number, rest) in read_keyed(path, source.encoding).items():
        with at(path, number):
            if not rest or re.search(r"\.ark:\d+$", rest):
                raise ZooError("an id is followed by an audio file, and .ark archives are not read")
            file, channel = file_of(rest) if "|" in rest else (rest.strip('"'), None)
            recordings[name] = Utterance(name, find(file), audio_channel=channel)
    return recordings


def _segment(name: str, words: list[str], recordings: dict[str, Utterance]) -> Utterance:
    if len(words) not in (3, 4) or not "".join(words[3:] or "0").isdecimal():
        raise ZooError("a line has an id, a recording, a start, an end and perhaps a channel")
    if not (whole := recordings.get(words[0])):
        raise ZooError(f"wav.scp has no recording {words[0]!r}")
    start = seconds(words[1])
    duration = None if re.fullmatch(r"-1(\.0*)?", words[2]) else span(start, seconds(words[2]))
    channel = int(words[3]) if words[3:] and whole.audio_channel is None else whole.audio_channel
    return Utterance(name, whole.audio, None, start, duration, audio_channel=channel)
