"""What a person can do about a table's warnings: lines to run, and saving what they chose."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from jupyter_agent.errors import UserError
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.lines import quoted
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.parts import code_block, quiet_block
from jupyter_agent.tables import ReadOptions, TableError, load_table
from jupyter_agent.tools.actions.corrections import as_flags, forget_corrections, save_correction

MOST_REMEDIES = 12


def combined(options: Mapping[str, Any], remedy: Mapping[str, Any]) -> dict[str, Any]:
    return ReadOptions(**remedy).over(ReadOptions(**options)).given


def distinct(remedies: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Drop repeated remedies, since the warnings of several columns may offer the same one."""
    return list({repr(each): each for each in remedies}.values())[:MOST_REMEDIES]


def show_line(file_id: str, sheet: str, options: Mapping[str, Any]) -> str:
    words = [f"@file:{file_id}", *(["--sheet", sheet] if sheet else []), *as_flags(options)]
    return " ".join(["%agent_show", *map(quoted, words)])


def remedy_lines_block(
    file_id: str, sheet: str, options: Mapping[str, Any], remedies: Sequence[Mapping[str, Any]]
) -> Block:
    lines = (show_line(file_id, sheet, combined(options, each)) for each in distinct(remedies))
    advice = "To choose, run one of these. Add --save, and the agent and scripts read it so too."
    return Block.join([quiet_block(advice), code_block("", "\n".join(lines))])


def apply_save_flags(cell: Cell, reference: str, flags: Namespace, options: dict[str, Any]) -> None:
    """Do what --forget and --save ask."""
    if flags.forget:
        cell.output.add(quiet_block(cell.call(forget_corrections, file_id=reference)["message"]))
    if flags.save is not None:
        saved = cell.call(
            save_correction, file_id=reference, files=flags.save, sheet=flags.sheet, options=options
        )
        cell.output.add(quiet_block(saved["message"]))


def bind_table(
    cell: Cell, reference: str, flags: Namespace, options: dict[str, Any], shown: Sequence[str]
) -> None:
    """Bind the table for --into. Reading all of it may give warnings that were not `shown`."""
    from jupyter_agent.tables.export import to_frame

    try:
        path = cell.context().readable(reference)
        loaded = load_table(path, flags.sheet, options, root=cell.project.root)
    except TableError as error:
        raise UserError(str(error)) from error
    for notice in loaded.warnings:
        if notice.text not in shown:
            cell.warn(notice.text)
    cell.shell.user_ns[flags.into] = to_frame(loaded.table)
