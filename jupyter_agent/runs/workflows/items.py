"""What a step scatters over: the items of a list or the rows of a sample sheet, and their names."""

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from jupyter_agent.errors import Quoting, UserError, suggest
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.ids import slug
from jupyter_agent.project.io_schema import Input
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.input_files import FileInput
from jupyter_agent.runs.parameters import TableInput

LONGEST_LABEL = 60  # in bytes; a node's id is a folder's name, and has two more parts
_ENDING = re.compile(r"(?<=[^/.])\.\w+(\.(gz|bz2|xz|zst))?$")


@dataclass(frozen=True)
class Sheet:
    rows: list[dict[str, Any]]
    written: list[dict[str, Any]]  # the same as text: a sample called 1.10 or 1e5 is no number
    columns: list[str]
    aliases: dict[str, Any]
    folder: str = ""  # its id; a path in a cell may start there
    header_is_certain: bool = True
    warnings: list[Quoting] = field(default_factory=list)

    def column(self, name: str) -> str:
        """The column that a name or an alias means."""
        name = str(self.aliases.get(name, name))
        if name in self.columns:
            return name
        problem = f"The sample sheet has no column `{name}`."
        more = suggest(name, self.columns) or f"It has: {', '.join(self.columns[:40])}."
        raise UserError(f"{problem} {more}", discreet="" if self.header_is_certain else problem)

    def value(self, project: ProjectFolder, row: int, column: str, declared: Input) -> Any:
        """A cell as that input takes it. An empty one leaves the input its default."""
        cell = self.rows[row][column]
        is_missing = cell is None and declared.type not in ("string", "text")  # as `NA` is
        if not is_missing and declared.type not in ("number", "integer", "boolean"):
            cell = self.written[row][column]
        if cell is None or cell == "":
            return None
        text = cell if isinstance(cell, str) else json.dumps(cell)
        if not declared.takes_files:
            return declared.from_text(text)
        text, locate = text.strip(), project.files.locate
        beside = os.path.join(self.folder, text)  # noqa: PTH118 (an id, not a path)
        is_beside = text and not os.path.lexists(locate(text)) and os.path.lexists(locate(beside))
        return beside if is_beside else text


def read_sheet(project: ProjectFolder, table: TableInput) -> Sheet:
    from jupyter_agent.tables import TableError, load_table
    from jupyter_agent.tables.export import from_frame, json_rows

    if table.query:
        raise UserError(
            "A sample sheet cannot be a query, since its rows are needed before anything runs.",
            hint="Have a first step write a file for each row, and scatter over those.",
        )
    aliases, root = dict(table.chosen), project.root
    try:
        if not table.file:
            frame = table.frame if hasattr(table.frame, "schema") else from_frame(table.frame)
            return Sheet(rows := json_rows(frame), rows, frame.column_names, aliases)
        typed = load_table(table.file.path, table.sheet, table.options, root=root)
        columns = typed.table.column_names
        as_text = {"types": dict.fromkeys(columns, "text")}
        text = load_table(table.file.path, table.sheet, {**table.options, **as_text}, root=root)
    except TableError as error:
        raise UserError(str(error), discreet=error.discreet) from error
    return Sheet(
        json_rows(typed.table),
        text.table.to_pylist(),
        columns,
        aliases,
        table.file.id.rpartition("/")[0],
        typed.header_is_certain,
        # A row that the reader leaves out is a sample that is not analysed.
        [Quoting(f"Sample sheet: {e.text}", f"Sample sheet: {e.discreet}") for e in text.warnings],
    )


def labels(items: Sequence[Any], *, discreet: bool) -> list[str]:
    """A name for each item's node, which stays the same when other items come, go or move.

    With `discreet`, no value shows in a name, since a model sees the ids of nodes.
    """
    choices = [_choices(item, discreet) for item in items]
    names = [each[0] for each in choices]
    for level in (1, 2):
        # Different items that share a name all take a longer name.
        shared = Counter(name for name, _ in set(zip(names, map(tuple, choices), strict=True)))
        names = [c[level] if shared[n] > 1 else n for n, c in zip(names, choices, strict=True)]
    taken = set(names)
    numbers: dict[str, itertools.count[int]] = {}
    for place, name in enumerate(names):
        if name in numbers:  # the very same item again
            further = (f"{name}-{number}" for number in numbers[name])
            names[place] = next(each for each in further if each not in taken)
        else:
            numbers[name] = itertools.count(2)
    return names


def _choices(item: Any, discreet: bool) -> tuple[str, str, str]:
    """Names for an item, from the shortest to one that no other item has."""
    file = item.file if isinstance(item, TableInput) else item
    if isinstance(file, FileInput):
        sheet = "" if getattr(item, "sheet", None) is None else f" {item.sheet}"
        whole, path = file.id + sheet, _ENDING.sub("", file.id)
        short, longer = (" ".join(path.split("/")[-parts:]) + sheet for parts in (1, 2))
    elif isinstance(item, TableInput) and item.query:
        whole = json.dumps(item.query.shown)
        named = " ".join(map(str, item.query.shown["params"].values()))
        short = longer = named if named and not discreet else digest(whole)[:8]
    else:
        whole = "table" if isinstance(item, TableInput) else "blank" if item is None else str(item)
        short = longer = digest(whole)[:8] if discreet else whole
    return _cut(short), _cut(longer), f"{_cut(short)}-{digest(whole)[:6]}"


def _cut(text: str) -> str:
    return slug(text).encode()[:LONGEST_LABEL].decode(errors="ignore").rstrip("-")
