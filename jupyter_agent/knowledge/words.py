"""Splitting text into the words that memories are searched by, and weighing them."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterator

from jupyter_agent.knowledge.vocabulary import EVERYDAY, FILLER, ORDINARY, PARTICLES

EVERYDAY_WEIGHT = 0.2
ORDINARY_WEIGHT = 0.45

# Scripts written without spaces, or whose words take endings: Thai, kana, Han and Hangul.
_UNSPACED = re.compile(
    r"([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+)"
)
_ENDING = re.compile(r"(?<=\w{2})(?:i?es|i?ed|ing|i?er|i?est|ly)$")
_PARTS = re.compile(r"_+|(?<=[a-z])(?=[A-Z])")


def indexed(text: str) -> str:
    """Return a text's words for the index.

    Single characters are added, since one can be a word in Chinese.
    """
    characters = "".join(_UNSPACED.findall(unicodedata.normalize("NFKC", text)))
    return " ".join([*_words(text), *characters])


def searched(text: str) -> list[str]:
    """Return the words of a text that say what it is about, each once."""
    by_stem = {word.removesuffix("s"): word for word in _words(text) if word not in FILLER}
    return list(by_stem.values())


def weight(word: str, holders: int, total: int) -> float:
    """Weigh a shared word that occurs in `holders` of the `total` memories.

    The weight ranges from near 0, for a word that all have, to 1 for a word that only one has.
    """
    # Pad the total, so that a word does not count as common for being in two of three memories.
    padded = total + 20
    rarity = math.log(padded / max(holders, 1)) / math.log(padded)
    if _UNSPACED.match(word):
        if PARTICLES.intersection(word):
            return 0.1 * rarity
        if not holders:  # about half of all pairs straddle two words, and mean nothing
            rarity /= 2
    root = _ENDING.sub("", word)
    stems = {
        word,
        word.removesuffix("s"),
        root,
        f"{root}e",
        f"{root}y",
        re.sub(r"(.)\1$", r"\1", root),
    }
    if stems & EVERYDAY or word.isdigit() or (len(word) == 1 and word.isascii()):
        return EVERYDAY_WEIGHT * rarity
    return ORDINARY_WEIGHT * rarity if stems & ORDINARY else rarity


def fingerprint(text: str) -> str:
    """Hash a text, ignoring case, spacing, articles and a sentence's punctuation.

    Nothing more is ignored, because `x > 5` and `x < 5` are different memories, as are "A before B"
    and "B before A".
    """
    folded = unicodedata.normalize("NFKC", text).casefold()
    folded = re.sub(
        r"^\s*an?\s|\bthe\b|[.,;:!?]+(?=\s|$)|(?<![ -~])[,;:!?]|[。、`\"“”]", " ", folded
    )
    pieces = re.findall(r"\w+|\S", _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", folded))
    return hashlib.sha256(" ".join(pieces).encode(errors="replace")).hexdigest()[:32]


def _words(text: str) -> Iterator[str]:
    spaced = "".join(
        character if character == "_" or unicodedata.category(character)[0] in "LMN" else " "
        for character in unicodedata.normalize("NFKC", text)
    )
    for word in _UNSPACED.sub(r" \1 ", spaced).split():
        if _UNSPACED.match(word):  # overlapping pairs find words without a dictionary
            yield from (word[start : start + 2] for start in range(max(len(word) - 1, 1)))
            continue
        yield word.lower()
        if len(parts := _PARTS.split(word)) > 1:  # `body_mass_g` is also found by "body mass"
            yield from (part.lower() for part in parts if part)
