"""The HTML that nbconvert and Quarto leave in Markdown, turned into Markdown.

They write data frames and sized figures as HTML. Only the cells' text and the figures' paths are
taken from it, so no markup of a file's own reaches the page.
"""

import re
from html import unescape
from html.parser import HTMLParser

_PARTS = re.compile(
    r"^(?P<fence>`{3,}|~{3,}).*?(?:^(?P=fence)|\Z)"
    r"|^(?P<table><table\b.*?(?:</table>|\Z))"
    r'|^<img\s(?:[^<>]*\s)?src="(?P<source>[^"<>\n]+)"[^<>]*>'
    r"|^<p>(?P<extent>\d+ rows × \d+ columns)</p>$"
    r"|^<style scoped>[^<]*</style>$|^</?div\b[^<>\n]*>$",
    re.MULTILINE | re.DOTALL,
)


def as_markdown(text: str) -> str:
    return _PARTS.sub(_converted, text)


def _converted(match: re.Match[str]) -> str:
    if match["fence"]:
        return match[0]
    if match["table"]:
        return _pipe_table(match["table"]) or match[0]
    if match["source"]:
        return f"![](<{unescape(match['source'])}>)"
    return match["extent"] or ""


def _pipe_table(html: str) -> str:
    table = _Table()
    table.feed(html)
    if not (width := max(map(len, table.rows), default=0)):
        return ""
    rows = [row + [""] * (width - len(row)) for row in table.rows]
    # pandas gives an index's name a row of its own, and Markdown has one row of names.
    heads = max(table.heads, 1)
    names = [" ".join(column) for column in zip(*rows[:heads], strict=True)]
    lines = [map(_escaped, names), ["--:"] * width, *(map(_escaped, row) for row in rows[heads:])]
    return "".join(f"\n| {' | '.join(line)} |" for line in lines) + "\n"


def _escaped(cell: str) -> str:
    return re.sub(r"[\\|*_`\[\]<>&~]", r"\\\g<0>", " ".join(cell.split()))


class _Table(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[list[str]] = []
        self.heads = 0
        self._cell: int | None = None
        # This has, for each column, the last row that a rowspan covers, counted from 1.
        self._covered: dict[int, int] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "tr":
            self.rows.append([])
            self._cell = None
        elif tag in ("td", "th") and self.rows:
            row, spans = self.rows[-1], {k: int(v) for k, v in attrs if v and _is_span(v)}
            while self._covered.get(len(row), 0) >= len(self.rows):
                row.append("")
            self._cell = len(row)
            for _ in range(spans.get("colspan", 1)):
                self._covered[len(row)] = len(self.rows) + spans.get("rowspan", 1) - 1
                row.append("")

    def handle_endtag(self, tag: str) -> None:
        if tag == "thead":
            self.heads = len(self.rows)
        elif tag in ("td", "th"):
            self._cell = None

    def handle_data(self, data: str) -> None:
        if self._cell is not None:
            self.rows[-1][self._cell] += data


def _is_span(value: str) -> bool:
    return re.fullmatch(r"[1-9][0-9]{0,2}", value) is not None
