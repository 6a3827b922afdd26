"""The external tables that a turn's runs read, and the profiles that its recording keeps."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jupyter_agent.agent.replay.compare import digest
from jupyter_agent.checks.format import Checks, RecordedTable
from jupyter_agent.errors import UserError
from jupyter_agent.project.io_schema import Input
from jupyter_agent.project.scripts import README_FILE, SCHEMA_FILE, Snapshot
from jupyter_agent.reports import contents
from jupyter_agent.reports.lineage import short_name, with_upstream
from jupyter_agent.runs.cache import Cache
from jupyter_agent.runs.input_files import FileInput
from jupyter_agent.runs.parameters import TableInput
from jupyter_agent.runs.records import Run, load_run, producer
from jupyter_agent.runs.table_inputs import PARQUET, CleanTable
from jupyter_agent.runs.work import Work
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context

if TYPE_CHECKING:
    from jupyter_agent.checks.table import Table

MOST_TABLES_PER_INPUT = 100
# A script that reads a larger file itself may do so because it would not fit in memory.
LARGEST_PLAIN_FILE = 200 * 10**6
_READER_PREFIX = (
    "Input `"  # Each of the table reader's warnings starts with this in a run's record.
)


@dataclass
class StepTable:
    """A table that no run made, as one step receives it."""

    step: str
    script: Snapshot
    values: Mapping[str, Any]  # all the step's inputs
    given: TableInput
    cache: Cache

    @property
    def place(self) -> tuple[str, str]:
        return self.step, self.given.declared.name

    @property
    def name(self) -> str:
        return short_name(self.given.file.id) if self.given.file else ""

    @property
    def file(self) -> str:
        return digest(self.given.file.id) if self.given.file else ""

    @property
    def content(self) -> str:
        file = self.given.file
        return digest([self.cache.hashes.of(file.path)[0], self.given.sheet]) if file else ""

    @cached_property
    def clean(self) -> CleanTable | None:
        """The table's clean copy, or None if it cannot be read, which its run will report."""
        with suppress(UserError, OSError):
            return self.cache.tables.clean(self.given)
        return None

    def open(self) -> Table | None:
        from jupyter_agent.checks.table import Table

        with suppress(OSError):  # The copy was freed to make room.
            return Table(self.clean.folder / PARQUET) if self.clean else None
        return None

    @property
    def chosen(self) -> list[str]:
        """The columns that its request chooses."""
        return _texts(self.given.chosen.values())


def tables_of_step(
    step: str, script: Snapshot, values: Mapping[str, Any], cache: Cache
) -> list[StepTable]:
    found = []
    for name, value in values.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, FileInput) and _is_small_table(item):
                item = TableInput(Input(name=name, type="table"), item)
            if isinstance(item, TableInput) and not (item.file and producer(item.file.id)):
                found.append(StepTable(step, script, values, item, cache))
    return found


class Profiles:
    """Collects the tables that a turn's runs read, whether the turn is live or replayed."""

    def __init__(self) -> None:
        self._by_call: dict[str, list[StepTable]] = {}

    def note(self, ctx: Context, works: Iterable[Work], cache: Cache) -> list[StepTable]:
        """Note and return the tables of the runs that a call is about to submit."""
        assert ctx.call
        found = []
        for work in works:
            # Use a workflow step's id, because the ids of its nodes differ from month to month.
            parts = work.node_id.split(".")[:2] if work.node.type == "scheduler" else [work.node_id]
            if work.script:
                found += tables_of_step(".".join(parts), work.script, work.parameters.values, cache)
        for each in found:
            if each.given.frame is not None:
                _ = each.clean  # Copy it now, since a later step may change the DataFrame.
        self._by_call[ctx.call.id] = found
        return found

    def to_record(self, ctx: Context, outcomes: Sequence[Outcome], *, tables: bool) -> Checks:
        """Return the checks to record for these calls.

        Without `tables`, they hold only the reader's warnings.
        """
        checks, counts = Checks(), Counter[tuple[str, str]]()
        for outcome in outcomes:
            runs = runs_behind(ctx, outcome)
            checks.usual += reader_warnings(runs).values()
            sources = self._by_call.get(outcome.call.id, []) if tables else []
            for each in sources:
                counts[each.place] += 1
                if counts[each.place] <= MOST_TABLES_PER_INPUT and (table := each.open()):
                    checks.tables.append(_recorded(ctx, each, table, runs))
        checks.usual = list(dict.fromkeys(checks.usual))
        return checks


def runs_behind(ctx: Context, outcome: Outcome) -> list[Run]:
    """Return the runs that a call made, and those upstream of them."""
    with suppress(UserError):
        runs = (load_run(ctx.project, *each) for each in outcome.effects.runs)
        return with_upstream(ctx.project, filter(None, runs))
    return []


def reader_warnings(runs: Iterable[Run]) -> dict[str, str]:
    """Map each of the reader's warnings to a form without row numbers and counts.

    That form stays the same from month to month, even if a total moves to another row.
    """
    return {
        text: re.sub(r"(?<!Column )\b\d[\d,]*|(?<=\b[A-Z])\d+", "#", discreet)
        for run in runs
        for text, discreet in run.warnings
        if discreet.startswith(_READER_PREFIX)
    }


def _recorded(ctx: Context, source: StepTable, table: Table, runs: list[Run]) -> RecordedTable:
    from jupyter_agent.checks.profile import profile
    from jupyter_agent.checks.used import used_columns

    files = source.script.files.items()
    code = [
        data.decode(errors="replace")
        for name, data in files
        if name not in (README_FILE, SCHEMA_FILE)
    ]
    used = used_columns(
        table.kinds,
        code,
        {*source.chosen, *_texts(source.values.values())},
        set(_columns_made(ctx, [run for run in runs if run.script_id == source.script.id][-3:])),
    )
    if not (ctx.checkpoint.shares_data or (source.clean and source.clean.copies.header_is_certain)):
        # The names may be the first row's cells, so only those that the code holds are kept.
        used = [name for name in used if any(name in each for each in code)]
    redact = ctx.redactor.text
    return RecordedTable(
        step=source.step,
        input=source.given.declared.name,
        name=source.name,
        file=source.file,
        content=source.content,
        rows=table.digest() if source.file else "",
        profile=profile(
            table,
            [name for name in used if redact(name) == name],
            named=ctx.checkpoint.shares_data,
            may_keep=lambda label: redact(label) == label,
        ),
    )


def _columns_made(ctx: Context, runs: list[Run]) -> Iterator[str]:
    for run in runs:
        ids = (run.output_id(each.path) for each in run.outputs)
        for file_id in [each for each in ids if contents.kind_of(each) == "table"][:10]:
            if real := contents.find(ctx.project, file_id):
                yield from (name for sheet in contents.sheets_of(real, 0) for name in sheet.columns)


def _is_small_table(file: FileInput) -> bool:
    is_table = file.is_file and contents.kind_of(file.id) == "table"
    return is_table and file.path.stat().st_size <= LARGEST_PLAIN_FILE


def _texts(values: Iterable[Any]) -> list[str]:
    items = (item for each in values for item in (each if isinstance(each, list) else [each]))
    return [item for item in items if isinstance(item, str)]
