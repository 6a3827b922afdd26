"""Read the tables of a web page, which many systems export under the name of a workbook."""

import codecs
import email
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from lxml import etree

from jupyter_agent.tables import limits
from jupyter_agent.tables.assemble import Origin
from jupyter_agent.tables.encoding import Decoded, decode
from jupyter_agent.tables.formats import Source
from jupyter_agent.tables.header import Row, unique_names
from jupyter_agent.tables.layout import Area
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.results import Dialect, LoadedTable, Notice, TableError
from jupyter_agent.tables.sheets import read_sheet

_CHARSET = re.compile(rb"""(?i)<meta[^>]*charset=["']?([\w-]+)""")
# A browser starts a row for a cell that stands in none, and the parser does not.
_BEFORE_LOOSE_CELL = re.compile(rb"(?i)<(?:/tr|table|thead|tbody|tfoot)\b[^<>]*>(?=\s*<t[dh]\b)")
_HIDDEN = "//span[@hidden or contains(translate(@style, ' ', ''), 'display:none')]"
_BREAK = "\u2028"
# As a space, a break here would pass for a separator of thousands.
_BREAK_IN_NUMBER = re.compile(rf"(?<=\d)[^\S{_BREAK}]*{_BREAK}\s*(?=\d{{3}}(?!\d))")
# The HTML standard's own bound.
_WIDEST_SPAN = 1000


@dataclass
class PageTable:
    encoding: str
    warnings: list[Notice]
    rows: list[Row] = field(default_factory=list)
    merged: list[Area] = field(default_factory=list)

    def read(self, options: ReadOptions) -> LoadedTable | None:
        origin = Origin(Dialect(encoding=self.encoding), complete=True)
        if loaded := read_sheet(self.rows, self.merged, options, origin):
            loaded.warnings += self.warnings
        return loaded


def page_tables(source: Source, kind: str, encoding: str | None) -> dict[str, PageTable]:
    """Return each table by its caption or number. MHTML is a mail message whose parts are pages."""
    names, tables = [], []
    for data, charset in _parts(source.read()) if kind == "mhtml" else [(source.read(), "")]:
        decoded = _decoded(data, charset, encoding)
        parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
        # The parser drops whatever follows the first end of a page, which a browser shows.
        markup = re.sub(rb"(?i)</(?:html|body)\s*>", b"", decoded.data)
        markup = _BEFORE_LOOSE_CELL.sub(rb"\g<0><tr>", markup)
        if (page := etree.fromstring(markup or b" ", parser)) is None:
            continue
        if any(error.level_name == "FATAL" for error in parser.error_log):
            raise TableError("it is a web page that is damaged, or nested too deeply")
        warnings = [decoded.warning] if decoded.warning else []
        if decoded.data.lower().rfind(b"<table") > decoded.data.lower().rfind(b"</table"):
            warnings.append(Notice.of("The page may be truncated: its last table is not closed."))
        etree.strip_elements(page, "script", "style", with_tail=False)
        for element in page.xpath(_HIDDEN):
            element.clear(keep_tail=True)
        # A footnote's number must not become one more digit of a value.
        for element in page.iter("sup"):
            if "".join(element.itertext())[:1].isdigit():
                element.text = "^" + (element.text or "")
        for element in page.iter("br", "p", "div", "li", "td", "th", "s", "del", "strike"):
            element.tail = _BREAK + (element.tail or "")
        for element in page.iter("table"):
            rows = sorted(_own(element, "tr"), key=lambda row: row.getparent().tag == "tfoot")
            # A table that mostly holds other tables only lays out the page.
            if sum(row.find(".//table") is not None for row in rows) * 2 < len(rows):
                tables.append(PageTable(decoded.encoding, warnings))
                _fill(tables[-1], rows)
                names.append(element.xpath("normalize-space(caption)") or f"Table {len(tables)}")
    if not tables:
        raise TableError("it is a web page with no table in it")
    return dict(zip(unique_names(names), tables, strict=True))


def _parts(data: bytes) -> Iterator[tuple[bytes, str]]:
    data = data.removeprefix(codecs.BOM_UTF8).lstrip()
    for part in email.message_from_bytes(data, policy=email.policy.default).walk():
        content = part.get_payload(decode=True)
        if part.get_content_type() == "text/html" and isinstance(content, bytes):
            yield content, part.get_content_charset("")


def _decoded(data: bytes, charset: str, encoding: str | None) -> Decoded:
    """Decode a page. Its stated encoding is often wrong, so it is used only in place of a guess."""
    decoded = decode(data, encoding, complete=True)
    stated = _CHARSET.search(data[:4096])
    if decoded.warning and (name := stated[1].decode() if stated else charset):
        with suppress(LookupError, TableError):
            # Browsers read Latin-1 as Windows-1252, and so pages mean that.
            name = codecs.lookup(name).name
            "".encode(name)  # Codecs such as zlib are no encodings of text.
            return decode(data, "cp1252" if name == "iso8859-1" else name, complete=True)
    return decoded


def _text(cell: etree._Element) -> str:
    lines = _BREAK_IN_NUMBER.split("".join(cell.itertext()))
    text = "\n".join(" ".join(line.split()) for line in lines)
    # Excel shortens a long number for display, and keeps its digits in an attribute.
    exact = cell.get("x:num")
    return exact if exact and re.fullmatch(r"-?\d[.,]?\d*E\+\d+", text) else text


def _fill(table: PageTable, rows: list[etree._Element]) -> None:
    covered: dict[int, int] = {}  # For each column, the last row of a cell that is merged down.
    width = 0
    for number, element in enumerate(rows):
        row: Row = []
        for cell in _own(element, "td", "th"):
            while covered.get(len(row), -1) >= number:
                row.append("")
            left, across = len(row), min(_span(cell, "colspan"), _WIDEST_SPAN)
            bottom = min(number + _span(cell, "rowspan"), len(rows)) - 1
            row += [_text(cell), *[""] * (across - 1)]
            limits.check_columns(len(row))
            if across > 1 or bottom > number:
                table.merged.append(((number, left), (bottom, len(row) - 1)))
                covered |= dict.fromkeys(range(left, len(row)), bottom)
            # A title may claim a thousand columns, so a column counts only if a cell starts in it.
            width = max(width, left + 1)
        limits.check_sheet(len(rows), width)
        table.rows.append(row[:width])
    for row in table.rows:
        row += [""] * (width - len(row))


def _own(parent: etree._Element, *tags: str) -> list[etree._Element]:
    """Return an element's own rows or cells, leaving out those of a nested table."""
    found = [each for each in parent.iter(*tags) if next(each.iterancestors(parent.tag)) is parent]
    for each in found:
        # After a <font> that is never closed, the parser puts each of them inside the one before.
        if each.getparent().tag not in (parent.tag, "thead", "tbody", "tfoot"):
            parent.append(each)
    return found


def _span(cell: etree._Element, name: str) -> int:
    found = re.match(r"\s*([1-9]\d{0,6})", cell.get(name) or "")
    return int(found[1]) if found else 1
