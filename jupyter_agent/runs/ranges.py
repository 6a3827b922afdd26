"""A table's `range` with a last row, which cannot follow the table when it grows."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.parameters import Parameters, TableInput
from jupyter_agent.runs.records import load_run, producer


def with_open_ranges(
    project: ProjectFolder, parameters: Parameters, request: Mapping[str, Any]
) -> tuple[Parameters, dict[str, Any]]:
    """Return the parameters and the request, opening each range that ends where its table does.

    A model often passes on the range that a preview reported, and means the whole table by it.
    """
    values, request = dict(parameters.values), dict(request)
    for name, table in parameters.values.items():
        asked = request.get(name)
        if not isinstance(table, TableInput) or not isinstance(asked, dict):
            continue
        if asked.get("options") == table.options and (options := _opened(project, table)):
            values[name] = replace(table, options=options)
            request[name] = asked | {"options": options}
    return replace(parameters, values=values), request


def _opened(project: ProjectFolder, table: TableInput) -> dict[str, Any] | None:
    from jupyter_agent.tables import TableError, preview_file
    from jupyter_agent.tables.options import CellRange
    from jupyter_agent.tables.reader import validated

    with suppress(TableError):
        cells = validated(table.options).cells
        if table.file and cells.bottom:
            options = {**table.options, "range": cells.open_ended()}
            preview = preview_file(table.file.path, table.sheet, 0, options, root=project.root)
            [sheet] = (each for each in preview.sheets if each.name == preview.main)
            end = CellRange.parse(sheet.dialect["range"]).bottom if "range" in sheet.dialect else 0
            return options if end == cells.bottom else None
    return None


def misfits(project: ProjectFolder, runs: Iterable[tuple[str, str]]) -> list[str]:
    """Return the warnings that a range does not fit, from these runs and all upstream of them."""
    from jupyter_agent.tables.results import RANGE_MISFIT

    found, pending = [], list(dict.fromkeys(runs))
    seen = set(pending)
    while pending:
        if run := load_run(project, *pending.pop()):
            found += [discreet for _, discreet in run.warnings if RANGE_MISFIT in discreet]
            earlier = {by for each in run.input_files if (by := producer(each.file_id)) and by[1]}
            pending += sorted(earlier - seen)
            seen |= earlier
    return found
