"""Readable ids that mean the same in every clone."""

import unicodedata

# In bytes, well under any file system's limit on a name.
LONGEST = 80


def slug(name: str) -> str:
    """`Mass by species` gives `mass-by-species`. Letters of any alphabet are kept."""
    kept = "".join(
        character if character == "_" or unicodedata.category(character)[0] in "LMN" else " "
        for character in unicodedata.normalize("NFKC", name).lower()
    )
    joined = "-".join(kept.split())
    return joined.encode()[:LONGEST].decode(errors="ignore").rstrip("-") or "untitled"
