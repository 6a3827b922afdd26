"""What a page shows besides the answers: runs' outputs, Markdown, and other cells' outputs."""

import base64
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup
from nbformat import NotebookNode

from jupyter_agent.checks.roles import is_named_as_id
from jupyter_agent.guard.redaction import redact
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.rendering.block import fragment
from jupyter_agent.rendering.charts import chart_block
from jupyter_agent.rendering.code import highlighted
from jupyter_agent.rendering.documents import as_markdown
from jupyter_agent.rendering.parts import data_address, quiet_block
from jupyter_agent.rendering.prose import prose_block
from jupyter_agent.rendering.tables import MOST_COLUMNS
from jupyter_agent.reports import contents
from jupyter_agent.reports.body import LONGEST_DOCUMENT, LONGEST_LISTING
from jupyter_agent.reports.lineage import short_name
from jupyter_agent.reports.page import ROOM

ROWS = 50
_FIGURE = Markup('<figure class="ja-listing">{}</figure>')
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


class Exhibits:
    """Renders files and outputs. Each file is shown once, and the figures share a size limit."""

    def __init__(self, project: ProjectFolder) -> None:
        self._project = project
        self._room = ROOM
        self._shown: set[Path] = set()

    def of_file(self, file_id: str, *, is_passed_on: bool) -> Markup:
        """Render a run's output.

        A long table that a later step reads is intermediate, and is skipped.
        """
        real = contents.find(self._project, file_id)
        if real is None or real in self._shown:
            return Markup()
        match contents.kind_of(file_id):
            case "figure":
                source = self._picture(real)
                too_large = quiet_block(f"{short_name(file_id)} is too large to show.").html
                image = fragment("image", source=source, alt=short_name(file_id))
                return _FIGURE.format(image if source else Markup(too_large))
            case "chart" if (chart := chart_block(real)) and len(chart.html) <= self._room:
                self._room -= len(chart.html)
                return _FIGURE.format(Markup(chart.html))
            case "table":
                return self._table(real, is_passed_on)
            case "document":
                return self.of_markdown(contents.start_of(real, LONGEST_DOCUMENT), real.parent)
            case "text" if real.suffix == ".out":
                return highlighted(redact(contents.start_of(real, LONGEST_LISTING)))
        return Markup()

    def of_markdown(self, text: str, folder: Path, attachments: Any = None) -> Markup:
        def embed(target: str) -> str:
            real = contents.find(self._project, os.path.normpath(folder / target))
            attached = (attachments or {}).get(target, {})
            return self._bundled(attached) or (self._picture(real) if real else "")

        text = as_markdown(_COMMENT.sub("", text)).replace("](attachment:", "](./")
        attachments = {f"./{name}": bundle for name, bundle in (attachments or {}).items()}
        return Markup(prose_block(text, embed=embed).html)

    def of_output(self, output: NotebookNode, folder: Path) -> Markup:
        """Render a figure, Markdown or a data frame that the notebook's own code showed."""
        data = output.get("data", {})
        if source := self._bundled(data):
            return _FIGURE.format(fragment("image", source=source, alt="A figure"))
        if "text/markdown" in data:
            return self.of_markdown(data["text/markdown"], folder)
        tables = re.findall(r"<table\b.*?</table>", data.get("text/html", ""), re.DOTALL)
        return Markup().join(self.of_markdown(table, folder) for table in tables)

    def _picture(self, real: Path) -> str:
        media_type = contents.FIGURES.get(real.suffix.lower())
        if not media_type or real.stat().st_size > self._room:
            return ""
        self._shown.add(real)
        self._room -= real.stat().st_size
        return data_address(media_type, real.read_bytes())

    def _bundled(self, data: Any) -> str:
        for media_type in contents.FIGURES.values():
            if content := data.get(media_type):
                is_text = media_type.endswith("xml") and content.lstrip().startswith("<")
                raw = content.encode() if is_text else base64.b64decode(content)
                return data_address(media_type, raw)
        return ""

    def _table(self, real: Path, is_passed_on: bool) -> Markup:
        self._shown.add(real)
        shown = Markup()
        for sheet in contents.sheets_of(real, ROWS):
            is_whole = sheet.row_count == len(sheet.rows)
            if is_passed_on and not is_whole:
                continue
            names = sheet.columns[:MOST_COLUMNS]
            kinds = zip(names, sheet.types, strict=False)
            columns = [_cells(name, [row.get(name) for row in sheet.rows]) for name in names]
            notes = [
                "" if is_whole else contents.extent(sheet, len(sheet.rows)).capitalize(),
                "" if names == sheet.columns else f"The first {len(names)} columns",
            ]
            table = fragment(
                "table",
                columns=[(name, "", kind in ("integer", "number")) for name, kind in kinds],
                rows=[[(cell, "") for cell in row] for row in zip(*columns, strict=True)],
                caption=" · ".join(filter(None, notes)),
            )
            shown += _FIGURE.format(table)
        return shown


def _cells(name: str, values: Sequence[Any]) -> list[str | None]:
    """Format a column for reading, with thousands grouped and no needless decimals."""
    numbers = [abs(each) for each in values if type(each) in (int, float) and each]
    smallest = min(numbers, default=1)
    # Allow two decimals, or two significant digits of the smallest number.
    most = max(2, 1 - math.floor(math.log10(smallest)))
    needed = (f"{each:.{most}f}".rstrip("0").partition(".")[2] for each in numbers)
    decimals = max(map(len, needed), default=0)
    are_years = not decimals and all(1000 <= each < 2200 for each in numbers)
    comma = "" if are_years or is_named_as_id(name) else ","

    def cell(value: Any) -> str | None:
        if type(value) is int and not decimals:
            return f"{value:{comma}}"
        if type(value) in (int, float):
            return f"{value:{comma}.{decimals}f}" if decimals <= 6 else f"{value:{comma}.6g}"
        return None if value is None else str(value).removesuffix("T00:00:00")

    return list(map(cell, values))
