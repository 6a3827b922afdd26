"""A report's text with its figures and tables in place, for a notebook or a page."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup

from jupyter_agent.guard.redaction import redact
from jupyter_agent.rendering.block import Block, fragment
from jupyter_agent.rendering.charts import chart_block
from jupyter_agent.rendering.code import highlighted, log_text
from jupyter_agent.rendering.documents import as_markdown
from jupyter_agent.rendering.parts import code_block, data_address, quiet_block
from jupyter_agent.rendering.prose import Mark, prose_block
from jupyter_agent.rendering.tables import listing_block
from jupyter_agent.reports import contents
from jupyter_agent.reports.evidence import Evidence, OpenReport, id_from
from jupyter_agent.reports.lineage import short_name
from jupyter_agent.reports.numbers import unheld
from jupyter_agent.reports.text import ReportText
from jupyter_agent.reports.warnings import warnings_of
from jupyter_agent.wording import listed

ROWS = 30
MOST_SHEETS = 5
MOST_FILES = 24  # of an item, where there is no text to choose among them
LONGEST_DOCUMENT = 200_000
LONGEST_LISTING = 5000
_FIGURE = Markup('<figure class="ja-listing">{}</figure>')
_CAPTION = Markup('<figcaption class="ja-remark">{}</figcaption>')


@dataclass
class Body:
    text: ReportText
    room: int  # This many bytes are left for figures.
    href: Callable[[str], str] = lambda file_id: ""  # It gives a file's address, if any.
    withheld: Collection[str] = ()  # files not to show
    _shown: set[Path] = field(default_factory=set, init=False)
    _counts: Counter[str] = field(default_factory=Counter, init=False)
    _pending_texts: list[str] = field(default_factory=list, init=False)

    @property
    def opened(self) -> OpenReport:
        return self.text.opened

    @property
    def notices(self) -> list[str]:
        """The warnings that a reader must see before relying on the report."""
        warnings = [*warnings_of(self.opened.status.project, self.opened.runs), *self.text.warnings]
        found = [*self.text.current.problems, *(each.text for each in warnings)]
        if names := unheld(self.text.numbers):
            noun = "number" if len(names) == 1 else "numbers"
            found.append(f"No result holds the marked {noun}: {listed(names, 10)}.")
        return found

    def block(self) -> Block:
        """Render the report's text or, if it has none to show, each item's results."""
        filled = self.text.filled
        if filled.text:
            marks = filled.marks(self.text.numbers, self.href)
            return self._prose(filled.text, self.opened.folder_id, marks, nested=False)
        # If the text is withheld, so are the notes, which were written for the same results.
        items = (each for each in self.opened.items if not (each.item.content and self.opened.text))
        return Block.join(block for each in items for block in self._item(each))

    def _item(self, each: Evidence) -> Iterator[Block]:
        if self.opened.id:
            name = re.sub(r"[^\w\s]", _escaped, " ".join(redact(each.item.name).split()))
            yield prose_block(f"## {name}")
        if each.item.content:
            yield self._prose(each.item.content, self.opened.folder_id, [], nested=False)
        order = ("document", "figure", "chart", "table", "text", "other")
        results = (file_id for file_id in each.files if not contents.states_types(file_id))
        files = sorted(results, key=lambda file_id: order.index(contents.kind_of(file_id)))
        for file_id in files[:MOST_FILES]:
            if contents.find(self.opened.status.project, file_id) not in self._shown:
                name = redact(short_name(file_id))
                caption = Markup("{}").format("" if name.endswith("/output.md") else name)
                html = self._exhibit(file_id, caption, nested=False)
                yield Block(str(fragment("frame", body=html)), self._plain_text(f"[{name}]"))
        if rest := files[MOST_FILES:]:
            yield quiet_block(f"And {len(rest):,} more files.")
        if each.printed.strip():
            yield code_block("", self._without_root(log_text(each.printed, 100)))
        elif each.state != "current" and not files:
            yield quiet_block("There is no result to show.")

    def _prose(self, text: str, folder_id: str, marks: list[Mark], *, nested: bool) -> Block:
        def file_id(target: str) -> str:
            return self.opened.shown(id_from(folder_id, target))

        block = prose_block(
            text,
            lambda target: self.href(file_id(target)),
            marks=marks,
            exhibit=lambda target, caption: self._exhibit(file_id(target), caption, nested=nested),
        )
        return Block(block.html, self._plain_text(block.text))

    def _plain_text(self, text: str) -> str:
        """Return a block's plain text, followed by that of the tables which it embeds."""
        twins, self._pending_texts = self._pending_texts, []
        return "\n\n".join([text, *twins])

    def _exhibit(self, file_id: str, caption: Markup, *, nested: bool) -> Markup:
        real = contents.find(self.opened.status.project, file_id) if file_id else None
        shown = None
        if not real:
            why = "cannot be read" if file_id else "is not a file of the project"
        elif (
            self.opened.status.project.files.id_of(real) in self.withheld
            or file_id in self.withheld
        ):
            why = "was left out"
        else:
            self._shown.add(real)
            shown = self._content(file_id, real, caption.striptags(), nested=nested)
            why = "is too large to show" if real.stat().st_size > self.room else "has no preview"
        if not shown:
            name = short_name(file_id) or "This image"
            shown = fragment("quiet", items=[f"{name} {why}."])
        kind = contents.kind_of(file_id).replace("chart", "figure")
        numbered = self.text.filled.text and not nested and kind in ("figure", "table")
        if (
            numbered
            and caption
            and not re.match(r"(?i)(fig(ure)?|table)\.? ?\d", caption.striptags())
        ):
            self._counts[kind] += 1
            caption = Markup("<b>{} {}.</b> {}").format(kind.title(), self._counts[kind], caption)
        label = _CAPTION.format(caption) if caption else Markup()
        return _FIGURE.format(shown + label if kind == "figure" else label + shown)

    def _content(self, file_id: str, real: Path, alt: str, *, nested: bool) -> Markup | None:
        match contents.kind_of(file_id):
            case "figure" if real.stat().st_size <= self.room:
                data = real.read_bytes()
                self.room -= len(data)
                media_type = contents.FIGURES[posixpath.splitext(file_id.lower())[1]]
                return fragment("image", source=data_address(media_type, data), alt=alt)
            case "chart" if (chart := chart_block(real)) and len(chart.html) <= self.room:
                self.room -= len(chart.html)
                return Markup(chart.html)
            case "table":
                block = Block.join(self._tables(real))
            case "document" if not nested:
                text = self._without_root(as_markdown(self._read_start(real, LONGEST_DOCUMENT)))
                block = self._prose(text, posixpath.dirname(file_id), [], nested=True)
            case "text" if text := self._without_root(self._read_start(real, LONGEST_LISTING)):
                block = Block(str(highlighted(text)), text)
            case _:
                return None
        self._pending_texts.append(block.text)
        return Markup(block.html)

    def _tables(self, real: Path) -> Iterator[Block]:
        sheets = contents.sheets_of(real, ROWS)[:MOST_SHEETS]
        for sheet in sheets:
            notes = [sheet.name] if len(sheets) > 1 else []
            if sheet.row_count != len(sheet.rows):
                notes.append(contents.extent(sheet, len(sheet.rows)).capitalize())
            rows = [[row.get(name) for name in sheet.columns] for row in sheet.rows]
            yield listing_block(sheet.columns, rows, " · ".join(notes))

    def _read_start(self, real: Path, characters: int) -> str:
        # Redacted first, or the cut could split a key.
        text = redact(contents.start_of(real, characters + 4096))
        return text if len(text) <= characters else f"{text[:characters]}\n…"

    def _without_root(self, text: str) -> str:
        return text.replace(f"{self.opened.status.project.root}/", "")


def _escaped(match: re.Match[str]) -> str:
    return f"\\{match[0]}" if match[0].isascii() else match[0]
