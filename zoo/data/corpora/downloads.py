"""Downloads and unpacks the open corpora."""

import logging
import tarfile
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from zoo.data.corpora.languages import pick_languages
from zoo.data.corpora.source import Source
from zoo.errors import ZooError, unknown
from zoo.files import read_lines
from zoo.progress import console

log = logging.getLogger(__name__)
PLACES = {
    "an4": ("https://dldata-public.s3.us-east-2.amazonaws.com/an4_sphere.tar.gz", "an4/etc"),
    "aishell": ("https://www.openslr.org/resources/33/data_aishell.tgz", "data_aishell/transcript"),
    "librispeech": ("https://www.openslr.org/resources/12/{}.tar.gz", "LibriSpeech/{}"),
    "mls": ("https://dl.fbaipublicfiles.com/mls/mls_{}_opus.tar.gz", "mls_{}_opus/train"),
    "fleurs": (
        "https://storage.googleapis.com/xtreme_translations/FLEURS102/{}.tar.gz",
        "{}/audio",
    ),
}
"""The address of each part's archive, and a folder in that archive."""
ELSEWHERE = {"train-clean-5": "https://www.openslr.org/resources/31/{}.tar.gz"}


@dataclass(frozen=True)
class Archive:
    url: str
    landmark: Path
    gigabytes: float
    checksum: str


def archives(corpus: str) -> dict[str, Archive]:
    url, landmark = PLACES[corpus]
    rows = (line.split() for _, line in read_lines(Path(__file__).with_name("archives.txt")))
    return {
        part: Archive(
            ELSEWHERE.get(part, url).format(part),
            Path(landmark.format(part)),
            float(size),
            checksum,
        )
        for _, part, size, checksum in (row for row in rows if row[0] == corpus)
    }


def download(corpus: str, source: Source) -> None:
    if corpus not in PLACES:
        raise ZooError(f"--download is for {', '.join(PLACES)}, and not for {corpus}.")
    for archive in lacking(corpus, source):
        _unpack(_fetch(archive, source.path))


def lacking(corpus: str, source: Source) -> list[Archive]:
    def is_there(landmark: Path) -> bool:
        inside = source.path.name == landmark.parts[0]  # SOURCE may be the archive's top folder.
        roots = [source.path, source.path.parent] if inside else [source.path]
        return any((root / landmark).is_dir() for root in roots)

    return [archive for archive in _chosen(corpus, source) if not is_there(archive.landmark)]


def _chosen(corpus: str, source: Source) -> list[Archive]:
    known = archives(corpus)
    by_split = corpus == "librispeech"
    if len(known) > 1 and not (source.splits if by_split else source.language):
        sizes = ", ".join(f"{name} ({archive.gigabytes:g} GB)" for name, archive in known.items())
        option = "--split" if by_split else "--language"
        raise ZooError(f"Choose what to download with {option}: {sizes}.")
    if len(known) == 1:
        return [*known.values()]
    names = source.splits if by_split else pick_languages(known, source.language)
    if missing := [name for name in names if name.lower() not in known]:
        raise unknown("split", missing[0], known)
    return [known[name.lower()] for name in names]


def _fetch(archive: Archive, folder: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    path = folder / archive.url.rpartition("/")[2]
    if not path.exists():
        log.info("Downloading %s (%g GB).", archive.url, archive.gigabytes)
    downloader = pooch.HTTPDownloader(progressbar=console.is_terminal, chunk_size=1 << 20)
    try:
        pooch.retrieve(archive.url, archive.checksum, path.name, folder, downloader=downloader)
    except (OSError, ValueError) as error:
        raise ZooError(
            f"Cannot download {archive.url}: {str(error).removesuffix('.')}. "
            f"If you get it another way, unpack it in {folder}."
        ) from None
    return path


def _unpack(archive: Path) -> None:
    """A folder gets its name only once it is whole, so one that is there need not be checked."""
    log.info("Unpacking %s.", archive)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=archive.parent) as name:
        _extract(archive, scratch := Path(name))
        for speaker in sorted(scratch.glob("data_aishell/wav/*.tar.gz")):
            _extract(speaker, speaker.parent)
            speaker.unlink()
        _move_into(scratch, archive.parent)


def _extract(archive: Path, folder: Path) -> None:
    try:
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise ZooError(f"Cannot unpack {archive}: {error}.") from None


def _move_into(folder: Path, target: Path) -> None:
    """Files that are already there stay as they are."""
    for child in sorted(folder.iterdir()):
        if not (target / child.name).exists():
            child.rename(target / child.name)
        elif child.is_dir():
            _move_into(child, target / child.name)
