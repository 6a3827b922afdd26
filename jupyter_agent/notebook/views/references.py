"""`%agent_show`. To show a new kind of reference, add its function to `SHOWS`."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jupyter_agent.databases.connections import FILE_DIALECTS
from jupyter_agent.errors import UserError, suggest
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.lines import quoted
from jupyter_agent.notebook.views.databases import show_database
from jupyter_agent.notebook.views.files import (
    document_block,
    figure_from_file,
    markdown_block,
    show_table,
)
from jupyter_agent.notebook.views.nodes import show_node, show_script
from jupyter_agent.notebook.views.remedies import apply_save_flags, bind_table
from jupyter_agent.notebook.views.reports import show_lineage, show_report
from jupyter_agent.notebook.views.status import show_status
from jupyter_agent.notebook.views.variables import show_variable
from jupyter_agent.notebook.views.workflows import show_workflow
from jupyter_agent.project.references import Kind, Reference, parse_reference
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.charts import chart_block
from jupyter_agent.rendering.parts import code_block, heading_block, quiet_block, warning_block
from jupyter_agent.rendering.tables import facts_block, listing_block
from jupyter_agent.reports.contents import FIGURES, start_of
from jupyter_agent.tools.actions.corrections import from_flags
from jupyter_agent.tools.arguments import PAGE_SIZE
from jupyter_agent.tools.builtin.datasets import get_dataset
from jupyter_agent.tools.builtin.files import list_files, view_file
from jupyter_agent.tools.builtin.tables import read_file_by_id
from jupyter_agent.tools.builtin.templates import get_container_template
from jupyter_agent.tools.calls import Result
from jupyter_agent.wording import counted, size

ROWS = 10
LINES = 200


def show(cell: Cell, flags: Namespace) -> None:
    """Show what a reference names. A word that is not a reference is taken for a file."""
    typed, table, reference = flags.reference, flags.table, parse_reference(flags.reference)
    is_file = reference.kind == "file" if reference else typed[:1] not in ("", "@")
    if reference and reference.kind == "dataset" and not (table or _has_table_options(flags)):
        _show_dataset(cell, reference.id, flags.page)
        return
    if (_has_table_options(flags) or flags.page != 1) and (table or not is_file):
        raise UserError("Those options are for a file, as in %agent_show @file:a.csv --dayfirst.")
    if not typed:
        show_status(cell)
    elif table:
        if is_file:
            cell.context().admit(typed)
        show_database(cell, typed, table)
    elif is_file:
        _show_file(cell, reference.id if reference else typed, flags)
    elif reference:
        SHOWS[reference.kind](cell, reference.id)
        cell.result = reference
    else:
        kinds = [f"@{kind}:" for kind in ("file", *SHOWS)]
        raise UserError(
            f"`{typed}` is not a reference.",
            hint=suggest(typed.partition(":")[0] + ":", kinds) or f"One starts with {kinds[0]}",
        )


def _has_table_options(flags: Namespace) -> bool:
    saves = flags.save is not None or flags.forget
    return bool(from_flags(vars(flags)) or flags.sheet or flags.into or saves)


def _show_file(cell: Cell, file_id: str, flags: Namespace) -> None:
    ctx, reference = cell.context(), f"@file:{file_id}"
    ctx.admit(reference)
    _preview(cell, reference, flags)
    cell.result = Reference("file", file_id)
    show_lineage(cell, ctx.readable(reference))


def _preview(cell: Cell, reference: str, flags: Namespace) -> None:
    options = from_flags(vars(flags))
    apply_save_flags(cell, reference, flags, options)
    arguments = {"sheet": flags.sheet, "options": options}
    result = cell.call(read_file_by_id, file_id=reference, rows=ROWS, **arguments)
    if "sheets" in result:
        show_table(cell, result, arguments)
    if flags.into:
        shown = [text for sheet in result.get("sheets", ()) for text in sheet["warnings"]]
        bind_table(cell, reference, flags, options, shown)
    if "sheets" in result:
        return
    if result["format"] in FILE_DIALECTS:
        show_database(cell, reference)
        return
    real = cell.context().readable(reference)
    link = cell.link(real, result["file_id"])
    if real.is_dir():
        cell.output.add(heading_block(link), *_folder(cell, real, reference, flags.page))
        return
    heading = heading_block(link, result["format"], size(result["size"]))
    if real.suffix.lower() in FIGURES:
        cell.output.add(heading, figure_from_file(real) or quiet_block("Too large to show here."))
    elif real.suffix.lower() == ".md":
        cell.output.add(heading, document_block(cell, real))
    elif real.suffix.lower() == ".html" and (chart := chart_block(real)):
        cell.output.add(heading, chart)
    elif start_of(real, 1) or not result["size"]:
        viewed = cell.call(view_file, path=reference, limit=LINES)
        rest = (
            [quiet_block(f"The first {viewed['lines']} lines")] if "next_offset" in viewed else []
        )
        language = real.suffix.lower().lstrip(".") or "text"
        cell.output.add(heading, code_block("", viewed.get("content", ""), language), *rest)
    else:
        cell.output.add(heading, quiet_block("This kind of file has no preview."))


def _folder(cell: Cell, real: Path, reference: str, page: int) -> list[Block]:
    listed = cell.call(list_files, pattern=str(real), page=page)
    rows = [[cell.link(f["path"], f["file_id"]), size(f["size"])] for f in listed["files"]]
    return _page(["file", "size"], rows, listed, reference, page)


def _page(
    columns: list[str], rows: list[list[Any]], listed: Result, reference: str, page: int
) -> list[Block]:
    """Return one page of a list of files, with the command that shows the next."""
    extent, before = counted(listed["total"], "file"), (page - 1) * PAGE_SIZE
    if len(rows) < listed["total"]:
        extent = (
            f"{before + 1:,} to {before + len(rows):,} of {extent}" if rows else f"none of {extent}"
        )
    blocks = [listing_block(columns, rows, extent)]
    if "next_page" in listed:
        blocks.append(quiet_block(f"For more: %agent_show {quoted(reference)} --page {page + 1}"))
    return blocks


def _show_dataset(cell: Cell, dataset_id: str, page: int = 1) -> None:
    result = cell.call(get_dataset, dataset_id=dataset_id, page=page)
    rows = [
        [
            cell.link(file["file_path"], file["file_id"]),
            file["role"],
            file.get("format", "missing"),
            size(file["size"]) if "size" in file else "",
        ]
        for file in result["files"]
    ]
    cell.output.add(
        heading_block(cell.link(result["path"], result["dataset_name"]), "dataset"),
        markdown_block(cell, result["description"]),
        *_page(["file", "role", "format", "size"], rows, result, f"@dataset:{dataset_id}", page),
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


SHOWS: Mapping[Kind, Callable[[Cell, str], None]] = {
    "var": show_variable,
    "db": lambda cell, name: show_database(cell, f"@db:{name}"),
    "dataset": _show_dataset,
    "script": show_script,
    "analysis_node": show_node,
    "container": _show_template,
    "workflow": show_workflow,
    "report": show_report,
}
