"""Counts, sizes, times and lists in words, the same in every message and display."""

import json
import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime

_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.95:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def utc_time(seconds: float) -> str:
    """A time since the epoch, as in `2025-03-14T09:26:53+00:00`."""
    return datetime.fromtimestamp(seconds, UTC).isoformat("T", "seconds")


def listed(texts: Iterable[str], most: int = 5) -> str:
    """The first few, each once, and how many more there are."""
    distinct = list(dict.fromkeys(texts))
    more = f" and {len(distinct) - most:,} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def clip(text: str, limit: int) -> str:
    """Keep the start and the end, where a result has its ids and a log its error."""
    if len(text) <= limit:
        return text
    mark = "\n[… cut …]\n"
    half = max(1, (limit - len(mark)) // 2)
    return text[:half] + mark + text[-half:]


def without_colours(text: str) -> str:
    """Text that was written for a terminal, less its codes for colours and the cursor."""
    return _TERMINAL_CODES.sub("", text)


def as_text(value: object) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def visible(text: str) -> str:
    """Spell out the characters that could hide or reorder code on a screen."""
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in "\n\t"
        else character
        for character in text.replace("\r\n", "\n")
    )


def screen_width(text: str) -> int:
    """In columns of a terminal, where a Chinese character takes two."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)


def padded(text: str, width: int, to_right: bool = False) -> str:
    space = " " * (width - screen_width(text))
    return space + text if to_right else text + space
