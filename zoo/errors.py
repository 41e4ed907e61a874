"""Mistakes that a user can mend. The command line prints these without a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class ZooError(ValueError):
    """Bad input or a bad option. The message names the file, line or option."""


class EncodingError(ZooError):
    """A file that is not text in the encoding that it was read in."""


class AudioError(ZooError):
    """A recording that cannot be read."""

    def __init__(self, message: str, results: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.results = results
        """When several were transcribed: each one's transcript or error."""


def unknown(kind: str, name: str, known: Iterable[str]) -> ZooError:
    """The error for a name outside a closed set, listing the set or its nearest members."""
    choices = sorted(known)
    if len(choices) > 12 and (near := difflib.get_close_matches(name, choices)):
        return ZooError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(near)}?")
    return ZooError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices)}.")


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
