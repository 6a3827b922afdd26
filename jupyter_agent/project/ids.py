"""Readable ids that mean the same in every clone."""

import itertools
import unicodedata
from collections.abc import Iterator

# The longest id, in bytes. It is well under any file system's limit on a name.
LONGEST = 80


def slug(name: str) -> str:
    """`Mass by species` gives `mass-by-species`. Letters of any alphabet are kept."""
    kept = "".join(
        character if character == "_" or unicodedata.category(character)[0] in "LMN" else " "
        for character in unicodedata.normalize("NFKC", name).lower()
    )
    joined = "-".join(kept.split())
    return joined.encode()[:LONGEST].decode(errors="ignore").rstrip("-") or "untitled"


def numbered(first: str) -> Iterator[str]:
    """Yield an id and then its alternatives for a clash: `mass`, `mass-2`, `mass-3` and so on."""
    yield first
    for number in itertools.count(2):
        yield f"{first}-{number}"
