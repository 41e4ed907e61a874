"""Language codes."""

import re


def language_code(tag: str) -> str:
    """The language itself, without region or script: "en-US", "en_us" and "EN" are "en"."""
    return re.split("[-_]", tag.strip().lower())[0]
