"""What a corpus reader is given, and what it returns."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from zoo.data.manifests import Utterance
from zoo.errors import ZooError, unknown

_SPLIT = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?|eval(?:uation)?)"
    r"|(?P<dev>dev(?:el|elopment)?|val(?:id|idation)?))(?:set)?(?![a-z])",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Source:
    path: Path
    splits: Sequence[str] = ()
    language: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    encoding: str = "utf-8-sig"
    audio_dir: Path | None = None

    def find(self, corpus: str, *patterns: str) -> list[Path]:
        """The matches of the first pattern that has any."""
        for pattern in patterns:
            matches = sorted(self.path.glob(pattern))
            if found := [x for x in matches if "/." not in f"/{x.relative_to(self.path)}"]:
                return found
        raise ZooError(f"{self.path} is not {corpus}: it has no {patterns[0]}.")

    def files(self, *suffixes: str) -> list[Path]:
        """The file that was named, or those in the folder with a suffix, gzipped or not."""
        if not self.path.is_dir():
            return [self.path]
        found = [x for x in sorted(self.path.iterdir()) if plain(x).suffix.lower() in suffixes]
        if not (found := [path for path in found if path.name[0] != "."]):
            raise ZooError(f"{self.path} has no {' or '.join(suffixes)} files.")
        return found


@dataclass(frozen=True)
class Part:
    """A split, or a share of one: parts with one name are joined."""

    name: str
    utterances: Iterable[Utterance]
    listings: Sequence[Path] = ()
    """Files of the user's that a manifest could be written over."""
    lexicon: Path | None = None
    """The corpus's own pronunciations."""


def plain(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def kind_of(name: str) -> str | None:
    """Train, dev or test. The last such word counts, as in Kaldi's train_dev."""
    return [None, *(match.lastgroup for match in _SPLIT.finditer(name))][-1]


def is_split(name: str) -> bool:
    return bool(_SPLIT.fullmatch(name))


def chosen(parts: list[Part], splits: Sequence[str]) -> list[Part]:
    names = {part.name.lower() for part in parts}
    if missing := [split for split in splits if split.lower() not in names]:
        raise unknown("split", missing[0], names)
    wanted = {split.lower() for split in splits} or names
    return [part for part in parts if part.name.lower() in wanted]


def named(parts: list[Part], source: Source) -> list[Part]:
    """Names splits after a user's own files and folders: an4_test_manifest is test."""
    if len(parts) == len(source.splits) == 1:
        return [replace(parts[0], name=_safe(source.splits[0]))]
    short = {part.name: _short(part.name) for part in parts}
    taken = Counter(short.values())
    has_training = "train" in map(kind_of, short)

    def name(full: str) -> str:
        if not full or not (has_training or kind_of(full)):
            return "train"
        return short[full] if taken[short[full]] == 1 else _safe(full)

    return [replace(part, name=name(part.name)) for part in parts]


def _short(name: str) -> str:
    if match := _SPLIT.search(name):
        name = re.sub(r"[-_. ]manifest", "", name[match.start() :].lower())
    return _safe(name)


def _safe(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)
