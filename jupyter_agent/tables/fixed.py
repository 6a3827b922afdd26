"""Text whose columns are lined up with spaces, and whose cells may have spaces or be blank."""

import re
from bisect import bisect_left

_MOST_LINES = 1000
_LONGEST_LINE = 2000
_WORD = re.compile(r"\S+")
_PADDING = re.compile(r"\S  +\S")
_RULE = re.compile(r"[-=_ ]+")


def column_starts(text: str) -> tuple[int, ...]:
    """Return where each column but the first starts, judging by the longest paragraph."""
    paragraphs = re.split(r"\n\s*\n", "\n".join(text.splitlines()[:_MOST_LINES]))
    lines = max((paragraph.splitlines() for paragraph in paragraphs), key=len)
    if len(lines) < max(3, sum(paragraph.count("\n") + 1 for paragraph in paragraphs) / 3):
        return ()
    if any("\t" in line or len(line) > _LONGEST_LINE for line in lines):
        return ()
    occupied = bytearray(b" " * max(map(len, lines)))
    for line in lines:
        for word in _WORD.finditer(line):
            occupied[word.start() : word.end()] = b"x" * len(word[0])
    lines = [line for line in lines if not _RULE.fullmatch(line)]
    if sum(bool(_PADDING.search(line)) for line in lines) * 2 <= len(lines):
        return ()
    starts = []
    for span in re.finditer(rb"(?<=x)( +)(x+)", occupied):
        cells = [line[span.start(2) : span.end(2)].strip() for line in lines]
        # Spaces within cells can line up too, as before a time. Such a column has no header.
        if len(span[1]) > 1 or (cells[0] and any(cells[1:])):
            starts.append(span.start(2))
    return tuple(starts)


def split_line(line: str, starts: tuple[int, ...]) -> list[str]:
    """Split a line at the columns. A line that ignores them, such as a title, stays whole."""
    cells: list[list[str]] = [[] for _ in range(len(starts) + 1)]
    # A word belongs where it ends, since a number that is longer than the rest grows leftwards.
    for word in _WORD.finditer(line):
        cells[bisect_left(starts, word.end())].append(word[0])
    straddles = any(re.fullmatch(r"\S\S", line[start - 1 : start + 1]) for start in starts)
    phrases = sum(len(words) > 1 for words in cells)
    if (straddles or phrases > 1) and not _PADDING.search(line):
        return [line.strip()]
    return [" ".join(words) for words in cells]
