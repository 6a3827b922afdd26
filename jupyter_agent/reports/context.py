"""What a model is given to write a report from."""

import csv
import io
import json
import posixpath
import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jupyter_agent.guard.redaction import Redactor
from jupyter_agent.project.reports import EMBED
from jupyter_agent.rendering import jinja
from jupyter_agent.rendering.documents import as_markdown
from jupyter_agent.reports import contents, lineage
from jupyter_agent.reports.evidence import Evidence, OpenReport, link_to, linked_id
from jupyter_agent.reports.text import ReportText
from jupyter_agent.runs.logs import log_tail
from jupyter_agent.runs.records import Run, in_run
from jupyter_agent.wording import counted, listed, shortened

# This is in bytes. A tool's result is cut at 24 KiB, so the items share this budget fairly.
BUDGET = 19_000
MOST_FILES = 24
MOST_RUNS = 3
MOST_GLUED = 10
MOST_ROWS = 50
# Read beyond what is shown, so that a credential is whole when it is looked for.
_MARGIN = 4096


def report_context(opened: OpenReport, redactor: Redactor, *, shares_data: bool) -> str:
    """Return the context as Markdown.

    Without `shares_data`, it has only names, types, counts and statuses.
    """
    environment = jinja.environment(Path(__file__).parent, html=False)
    text = ReportText(opened, redactor)
    glued = [step for step in text.steps if step.values]
    root = opened.status.project.root
    writer = _Writer(opened, text.redactor, shares_data)
    texts: dict[int, str] = {}
    room = BUDGET - 200 * len(opened.items)
    # Short items go first, so that long ones get the room that they leave.
    order = sorted(enumerate(opened.items), key=lambda pair: len(pair[1].files))
    for done, (index, each) in enumerate(order):
        texts[index] = writer.item(each, room // (len(order) - done))
        room -= len(texts[index].encode(errors="replace"))
    return environment.get_template("context.md.j2").render(
        title=opened.report.title,
        folder=root / opened.folder_id,
        output_file=root / opened.text_id,
        written=bool(opened.text),
        outdated=text.outdated,
        template="" if shares_data else _own_template(opened),
        glued=[(step.node, _glued(step.values, shares_data)) for step in glued[:MOST_GLUED]],
        shares_data=shares_data,
        items=[(each, texts[index]) for index, each in enumerate(opened.items)],
    )


def _own_template(opened: OpenReport) -> str:
    """Return the report's template, if it was written by a model that saw no data.

    Such a model may not view the file, so it gets the template here.
    """
    written = opened.report.basis and opened.report.basis.written
    is_own = opened.untouched and written and not written.holds_data
    return textwrap.indent(shortened(opened.text, BUDGET // 4), "> ") if is_own else ""


def _glued(values: Mapping[str, Any], shares_data: bool) -> str:
    """List glued values by name, with the short ones in full. The report's items have the rest."""
    texts = {name: json.dumps(each, ensure_ascii=False) for name, each in values.items()}
    short = {name: text for name, text in texts.items() if shares_data and len(text) <= 40}
    return listed((f"`{e}` = {short[e]}" if e in short else f"`{e}`" for e in values), 40)


@dataclass(frozen=True)
class _Writer:
    opened: OpenReport
    redactor: Redactor
    shares_data: bool

    def item(self, each: Evidence, room: int) -> str:
        project = self.opened.status.project
        if each.item.content:
            note = self._quoted(each.item.content, room, f"{self.opened.folder_id}/report.json")
            return note or "\nIts text is withheld."
        lines = [line for run in each.runs[:MOST_RUNS] for line in self._run(run)]
        if each.runs[MOST_RUNS:]:
            lines.append(f"- And {counted(len(each.runs) - MOST_RUNS, 'more run')}.")
        files = sorted(each.files, key=lambda file_id: contents.kind_of(file_id) != "document")
        named = files[: max(1, min(MOST_FILES, room // 300))]
        quoting = [e for e in named if contents.kind_of(e) in ("document", "table", "text")]
        run = each.runs[0] if len(each.runs) == 1 and not each.item.file_id else None
        log = log_tail(project, run).strip() if run and self.shares_data else ""
        share = (room - len("".join(lines)) - 200 * len(named)) // (len(quoting) + bool(log) or 1)
        for file_id in named:
            lines += self._file(file_id, share)
        if files[len(named) :]:
            lines.append(f"\nAnd {counted(len(files) - len(named), 'more file')}.")
        if run and log:
            lines += ["\nIt printed:", self._quoted(log, share, f"{run.folder_id}/command.log")]
        return "\n".join(filter(None, lines))

    def _run(self, run: Run) -> Iterator[str]:
        what = f"the {run.script_type} script `{run.script_id}`" if run.script_id else "a command"
        yield f"- `{run.node_id}` ran {what} ({lineage.environment(run)})"
        for name, value in lineage.parameters(self.opened.status.project, run).items():
            shown = " ".join(self.redactor.text(value).split())[:200]
            yield f"  - {name}: {shown if self.shares_data else 'withheld'}"

    def _file(self, file_id: str, room: int) -> Iterator[str]:
        kind, name = contents.kind_of(file_id), lineage.short_name(file_id)
        real = contents.find(self.opened.status.project, file_id)
        if real is None:
            yield f"\n`{name}` cannot be read."
        elif kind == "figure":
            yield f"\nFigure (view_file `{file_id}`): {self._embed(name, file_id)}"
        elif kind == "chart":
            yield f"\nPage, which is drawn if it is a chart: {self._embed(name, file_id)}"
        elif kind == "table":
            yield f"\nTable: {self._embed(name, file_id)}"
            yield from self._table(real, file_id, room)
        elif kind == "other" or not self.shares_data:
            yield f"\nFile `{file_id}` ({real.stat().st_size:,} bytes)"
        else:
            text = contents.start_of(real, 4 * max(room, 0) + _MARGIN)
            if kind == "document":
                text = re.sub(
                    EMBED, lambda match: self._rewrite_link(file_id, match), as_markdown(text)
                )
            yield f"\n`{name}`:"
            yield self._quoted(text, room, file_id)

    def _table(self, real: Path, file_id: str, room: int) -> Iterator[str]:
        sheets = contents.sheets_of(real, MOST_ROWS if self.shares_data else 0)[:5]
        for sheet in sheets:
            names = sheet.columns if self.shares_data else sheet.discreet_columns
            columns = [f"{name} ({kind})" for name, kind in zip(names, sheet.types, strict=True)]
            count = "Many rows" if sheet.row_count is None else counted(sheet.row_count, "row")
            place = f" in the sheet {sheet.name}" if sheets[1:] else ""
            yield f"{count}{place}: {', '.join(columns[:30])}{', …' if len(columns) > 30 else ''}"
            rows = io.StringIO()
            csv.writer(rows, lineterminator="\n").writerows(
                [names, *(r.values() for r in sheet.rows)]
            )
            more = "" if sheet.row_count == len(sheet.rows) else "…"
            yield self._quoted(rows.getvalue() + more, room // len(sheets), file_id)

    def _rewrite_link(self, document_id: str, embed: re.Match[str]) -> str:
        """Rewrite an image link of a run's output.md so that it works from the report."""
        file_id = linked_id(posixpath.dirname(document_id), embed)
        return self._embed(embed["caption"], file_id) if file_id else "[an image]"

    def _embed(self, caption: str, file_id: str) -> str:
        # The link leaves out the run's id, so that it works in a clone too.
        named = any(each.file_id == file_id for each in self.opened.report.items)
        link = link_to(self.opened.folder_id, file_id if named else in_run(file_id, ""))
        return f"![{caption}]({quote(link, safe='/:~', errors='replace')})"

    def _quoted(self, text: str, room: int, file_id: str) -> str:
        """Return text in a code fence, redacted and cut to fit. All data is quoted through here."""
        if not self.shares_data:
            return ""
        whole = self.redactor.text(text).strip("\n")
        kept = whole.encode(errors="replace")[: max(room, 100)].decode(errors="ignore")
        rest = ""
        # Cut at a line's end, since half a number would be a wrong number.
        if len(kept) < len(whole):
            kept = kept.rpartition("\n")[0] or kept.rpartition(" ")[0]
            rest = f"\nThe rest is in `{file_id}`."
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", kept))])
        return f"{fence}\n{kept}\n{fence}{rest}"
