"""`%agent_show`. To show a new kind of reference, add its function to `SHOWS`."""

from collections.abc import Callable, Mapping
from pathlib import Path

from jupyter_agent.databases.connections import FILE_DIALECTS
from jupyter_agent.errors import UserError, suggest
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.databases import show_database
from jupyter_agent.notebook.views.files import (
    document_block,
    figure_of,
    markdown_block,
    show_table,
)
from jupyter_agent.notebook.views.nodes import show_node, show_script
from jupyter_agent.notebook.views.reports import show_lineage, show_report
from jupyter_agent.notebook.views.status import show_status
from jupyter_agent.notebook.views.variables import show_variable
from jupyter_agent.notebook.views.workflows import show_workflow
from jupyter_agent.project.references import Kind, parse_reference
from jupyter_agent.rendering.charts import chart_block
from jupyter_agent.rendering.parts import code_block, heading_block, quiet_block, warning_block
from jupyter_agent.rendering.tables import facts_block, listing_block
from jupyter_agent.reports.contents import FIGURES
from jupyter_agent.tools.builtin.datasets import get_dataset
from jupyter_agent.tools.builtin.files import list_files, view_file
from jupyter_agent.tools.builtin.tables import read_file_by_id
from jupyter_agent.tools.builtin.templates import get_container_template
from jupyter_agent.wording import counted, size

ROWS = 10
LINES = 200


def show(cell: Cell, typed: str, table: str = "") -> None:
    """A word that is not a reference is taken for a file."""
    if not typed:
        show_status(cell)
    elif table:
        if (reference := parse_reference(typed)) is None or reference.kind == "file":
            cell.context().admit(typed)
        show_database(cell, typed, table)
    elif reference := parse_reference(typed):
        SHOWS[reference.kind](cell, reference.id)
    elif typed.startswith("@"):
        kinds = [f"@{kind}:" for kind in SHOWS]
        raise UserError(
            f"`{typed}` is not a reference.",
            hint=suggest(typed.partition(":")[0] + ":", kinds) or f"One starts with {kinds[0]}",
        )
    else:
        _show_file(cell, typed)


def _show_file(cell: Cell, file_id: str) -> None:
    ctx, reference = cell.context(), f"@file:{file_id}"
    ctx.admit(reference)
    _preview(cell, reference)
    show_lineage(cell, ctx.readable(reference))


def _preview(cell: Cell, reference: str) -> None:
    result = cell.call(read_file_by_id, file_id=reference, rows=ROWS)
    if "sheets" in result:
        show_table(cell, result, {})
        return
    if result["format"] in FILE_DIALECTS:
        show_database(cell, reference)
        return
    real = cell.context().readable(reference)
    link = cell.link(real, result["file_id"])
    if real.is_dir():
        listed = cell.call(list_files, pattern=str(real))
        rows = [[cell.link(f["path"], f["file_id"]), size(f["size"])] for f in listed["files"]]
        table = listing_block(["file", "size"], rows, _extent(len(rows), listed["total"], "file"))
        cell.output.add(heading_block(link), table)
        return
    heading = heading_block(link, result["format"], size(result["size"]))
    if real.suffix.lower() in FIGURES:
        cell.output.add(heading, figure_of(cell, real) or quiet_block("Too large to show here."))
    elif real.suffix.lower() == ".md":
        cell.output.add(heading, document_block(cell, real))
    elif real.suffix.lower() == ".html" and (chart := chart_block(real)):
        cell.output.add(heading, chart)
    elif _is_text(real):
        viewed = cell.call(view_file, path=reference, limit=LINES)
        rest = (
            [quiet_block(f"The first {viewed['lines']} lines")] if "next_offset" in viewed else []
        )
        language = real.suffix.lower().lstrip(".") or "text"
        cell.output.add(heading, code_block("", viewed.get("content", ""), language), *rest)
    else:
        cell.output.add(heading, quiet_block("This kind of file has no preview."))


def _show_dataset(cell: Cell, dataset_id: str) -> None:
    result = cell.call(get_dataset, dataset_id=dataset_id)
    rows = [
        [
            cell.link(file["file_path"], file["file_id"]),
            file["role"],
            file.get("format", "missing"),
            size(file["size"]) if "size" in file else "",
        ]
        for file in result["files"]
    ]
    extent = _extent(len(rows), result["total"], "file")
    cell.output.add(
        heading_block(cell.link(result["path"], result["dataset_name"]), "dataset"),
        markdown_block(cell, result["description"]),
        listing_block(["file", "role", "format", "size"], rows, extent),
        quiet_block(result.get("message", "")),
    )


def _show_template(cell: Cell, template_id: str) -> None:
    result = cell.call(get_container_template, container_template_id=template_id)
    facts = {
        "Runtime": result["runtime"],
        "Image": result["image_name"] and f"{result['image_name']} (pull: {result['pull_policy']})",
        "Environment": result["environment"],
        "Interpreters": ", ".join(result["interpreters"] or []),
        "Spec": result["spec_id"],
        "CPUs": result["cpus"] and f"{result['cpus']:g}",
        "Memory": result["memory_bytes"] and size(result["memory_bytes"]),
        "Time limit": result["time_limit_seconds"] and f"{result['time_limit_seconds']:g} s",
        "Slurm": result["slurm"] and (result["slurm"]["partition"] or "the default partition"),
        "Network": "yes" if result["network"] else "no",
        "Usable now": "yes" if result["usable"] else "no",
        "Isolated": ("yes" if result["isolated"] else "no") if result["usable"] else None,
    }
    default = "the default" if result["is_default"] else ""
    cell.output.add(
        heading_block(result["display_name"], "template", default),
        markdown_block(cell, result["description"]),
        facts_block(facts),
        *([warning_block(result["message"])] if "message" in result else []),
    )


def _extent(shown: int, total: int, noun: str) -> str:
    return counted(total, noun) if shown == total else f"{shown} of {counted(total, noun)}"


def _is_text(real: Path) -> bool:
    with real.open("rb") as file:
        start = file.read(4096)
    return not start.startswith(b"%PDF") and (
        b"\0" not in start or start[:2] in (b"\xff\xfe", b"\xfe\xff")
    )


SHOWS: Mapping[Kind, Callable[[Cell, str], None]] = {
    "file": _show_file,
    "var": show_variable,
    "db": lambda cell, name: show_database(cell, f"@db:{name}"),
    "dataset": _show_dataset,
    "script": show_script,
    "analysis_node": show_node,
    "container": _show_template,
    "workflow": show_workflow,
    "report": show_report,
}
