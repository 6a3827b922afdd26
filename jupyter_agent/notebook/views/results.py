"""A run's results: what it displayed, then its other tables and figures, then links."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from jupyter_agent.agent.turn import TABLE_SUFFIXES
from jupyter_agent.errors import UserError
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.files import document_block, figure_from_file
from jupyter_agent.notebook.views.printed import log_pieces, run_of
from jupyter_agent.rendering.block import Block, Link
from jupyter_agent.rendering.charts import chart_block
from jupyter_agent.rendering.parts import code_block, heading_block, quiet_block
from jupyter_agent.rendering.tables import MOST_ROWS, facts_block, sheet_block
from jupyter_agent.reports.contents import FIGURES, states_types
from jupyter_agent.runs.log_lines import Shown
from jupyter_agent.runs.reading import run_outputs
from jupyter_agent.runs.values import VALUES_FILE
from jupyter_agent.tools.calls import Result
from jupyter_agent.tools.effects import Effects, Output
from jupyter_agent.wording import as_text, shortened, size

# These limit how many outputs of each kind a cell shows, and give their order. Outputs that the
# script displayed get higher limits than files that it only wrote. A chart may take 2 MB.
LIMITS = {"document": 1, "table": 4, "figure": 8, "chart": 6, "other": 0}
LIMITS_WHEN_SHOWN = {"document": 30, "table": 30, "figure": 30, "chart": 6, "other": 100}
MAX_LINKS = 12
ROWS = 10


def result_blocks(
    cell: Cell, effects: Effects, ids: set[str] | None = None, *, typed: bool = False
) -> list[Block]:
    """Return the blocks for a run's results, and add the id of each one shown to `ids`.

    If a person `typed` the run, what it printed is included, even if it failed. Any other run has
    blocks only if it succeeded.
    """
    if effects.outputs is None and not typed:
        return []
    view = _Results(cell, effects, set() if ids is None else ids)
    blocks = [*view.shown(log_pieces(cell, effects), typed), *view.written()]
    if typed and effects.values:
        texts = {name: shortened(as_text(value), 200) for name, value in effects.values.items()}
        blocks.append(facts_block(texts))
    return [*blocks, *view.links()]


class _Results:
    def __init__(self, cell: Cell, effects: Effects, ids: set[str]) -> None:
        self._cell, self._effects, self._ids = cell, effects, ids
        self._not_shown = {
            each.file_id: each for each in effects.outputs or () if not states_types(each.file_id)
        }
        # The nodes of a scattered step all name their outputs alike.
        self._several_nodes = len({each.analysis_node_id for each in self._not_shown.values()}) > 1
        self._counts: Counter[str] = Counter()
        self._embedded: set[Path] = set()

    def shown(self, pieces: list[str | Shown], typed: bool) -> Iterator[Block]:
        # The call's own line already shows a plain log.
        if all(isinstance(each, str) for each in pieces):
            return
        run = run_of(self._cell, self._effects)
        made = run_outputs(self._cell.project, run) if run else []
        outputs = {each["file_id"]: Output(**each) for each in made}
        for piece in pieces:
            output = run and isinstance(piece, Shown) and outputs.get(run.output_id(piece.path))
            if output:
                yield from self._blocks(output, LIMITS_WHEN_SHOWN, MOST_ROWS, str(piece))
            elif typed:
                yield code_block("", str(piece))

    def written(self) -> Iterator[Block]:
        for output in sorted(
            self._not_shown.values(), key=lambda each: list(LIMITS).index(_kind(each))
        ):
            yield from self._blocks(output, LIMITS, ROWS)

    def links(self) -> Iterator[Block]:
        left = [each for each in self._not_shown.values() if not self._is_values(each)]
        links = [self._link(each, f" ({size(each.size)})") for each in left[:MAX_LINKS]]
        if links:
            more = len(left) - len(links)
            yield quiet_block(*links, f"and {more:,} more" if more else "")

    def _is_values(self, output: Output) -> bool:
        return bool(self._effects.values) and output.path.endswith(f"/output/{VALUES_FILE}")

    def _link(self, output: Output, note: str = "") -> Link:
        node = f"{output.analysis_node_id}/" if self._several_nodes else ""
        return self._cell.link(output.path, f"{node}{Path(output.path).name}{note}")

    def _blocks(
        self, output: Output, limits: dict[str, int], rows: int, text: str = ""
    ) -> list[Block]:
        """Return an output's blocks, or [] if it cannot be shown or a document includes it."""
        kind = "document" if text and output.path.endswith(".md") else _kind(output)
        if self._counts[kind] >= limits[kind]:
            return []
        try:
            real = self._cell.project.files.readable(output.file_id)
            if real in self._embedded:
                self._not_shown.pop(output.file_id, None)
                return []
            body = self._body(kind, real, rows) if kind != "other" else code_block("", text)
        except (UserError, OSError):  # as when an old run has been cleaned away
            return []
        if body is None:
            return []
        self._counts[kind] += 1
        self._not_shown.pop(output.file_id, None)
        self._ids.add(output.file_id)
        if text and kind in ("document", "other"):
            return [body]
        name = "" if output.name in (real.name, real.stem) else output.name
        return [heading_block(self._link(output), name), body]

    def _body(self, kind: str, real: Path, rows: int) -> Block | None:
        if kind == "document":
            return document_block(self._cell, real, self._embedded)
        if kind == "chart":
            return chart_block(real)
        return figure_from_file(real) if kind == "figure" else _table(real, rows)


def _kind(output: Output) -> str:
    path = Path(output.path)
    if path.name == "output.md":
        return "document"
    if path.suffix.lower() in FIGURES:
        return "figure"
    if path.suffix.lower() == ".html":
        return "chart"
    is_table = output.role == "TABLE" or path.suffix.lower() in TABLE_SUFFIXES
    return "table" if is_table else "other"


def _table(real: Path, rows: int) -> Block | None:
    from jupyter_agent.tables import TableError, preview_file

    try:
        first, *rest = preview_file(real, rows=rows).sheets
    except TableError:
        return None
    note = f"the first of {len(rest) + 1} sheets" if rest else ""
    # The reader's warnings about a script's own output would only be noise.
    sheet: Result = first.as_dict() | {"warnings": []}
    return sheet_block(sheet, note)
