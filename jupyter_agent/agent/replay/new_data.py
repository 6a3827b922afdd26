"""A replay's checks, which compare each external table with its profile before it is used."""

from __future__ import annotations

import difflib
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from jupyter_agent.agent.active import ActiveTurn
from jupyter_agent.agent.replay import files
from jupyter_agent.agent.replay.find import AskedPrompt
from jupyter_agent.agent.replay.portable import restore
from jupyter_agent.agent.replay.profiles import (
    MOST_TABLES_PER_INPUT,
    StepTable,
    reader_warnings,
    runs_behind,
    tables_of_step,
)
from jupyter_agent.checks.format import Checks, RecordedTable
from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project.recordings import Recording
from jupyter_agent.project.scripts import Snapshot
from jupyter_agent.reports.warnings import save_findings
from jupyter_agent.runs.cache import Cache
from jupyter_agent.runs.parameters import Resolver
from jupyter_agent.runs.work import Work
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context
from jupyter_agent.wording import counted, listed

if TYPE_CHECKING:
    from jupyter_agent.checks.table import Table

MOST_FINDINGS = 30
MOST_COMPARED = 12  # A file with a new path is compared with this many recorded ones at most.


class DataChecks:
    def __init__(self, asked: AskedPrompt, recording: Recording, active: ActiveTurn) -> None:
        self._asked, self._recording, self._active = asked, recording, active
        self._ctx, self._checks = asked.ctx, recording.checks or Checks()
        self._mode = "off" if asked.accept else active.settings.checks
        self._found: list[Quoting] = []  # These findings belong to the current call.
        self._tables: list[StepTable] = []
        if asked.accept and "readonly" in (self._ctx.mode, active.settings.role):
            raise UserError("--accept changes the recording, which `readonly` rules out.")

    def look_ahead(self) -> None:
        """With `checks = "fail"`, check every step's tables before the first step runs."""
        if self._mode != "fail" or not self._checks.tables:
            return
        ctx, steps, scripts, sources = self._ctx, self._recording.steps, {}, []
        resolver, cache = Resolver(ctx.project, ctx.variable, ctx.own_runs), Cache(ctx.project)
        # Stop at any other call that acts, since it may be what makes the next table.
        for step in takewhile(lambda e: e.type != "call" or not e.operations, steps):
            if step.type == "script":
                code = {name: restore(each, None) or b"" for name, each in step.files.items()}
                scripts[step.id] = Snapshot(step.id, step.script, code)
            elif step.type == "node" and step.run and (script := scripts.get(step.node.script_id)):
                values = resolver.resolve(script.schema.inputs, step.node.request_param).values
                sources += tables_of_step(step.id, script, values, cache)
        # A query waits for its own step, which has to be allowed first.
        available = (each for each in sources if each.given.file or each.given.frame is not None)
        if found := self._findings(available):
            raise _failure(found)

    def begin(self) -> None:
        """Reset the findings. Call this as each call begins."""
        self._tables, self._found = [], []

    def before_runs(self, ctx: Context, works: Iterable[Work], cache: Cache) -> None:
        self._tables = self._asked.profiles.note(ctx, works, cache)
        self._found = self._findings(self._tables) if self._mode != "off" else []
        if self._found and self._mode == "fail":
            raise _failure(self._found)
        for each in self._found:
            self._asked.findings.append(each)
            self._active.warn(each.text)

    def after(self, outcome: Outcome) -> None:
        """Raise or save a call's findings. Call this as each call ends."""
        if self._found and self._mode == "fail":  # The dispatcher made a result of the error.
            raise _failure(self._found)
        if outcome.effects.outputs is not None:
            save_findings(self._ctx.project, outcome.effects.runs, self._found)
            for text, lasting in reader_warnings(runs_behind(self._ctx, outcome)).items():
                if self._asked.accept or lasting in self._checks.usual:
                    said = outcome.effects.warnings
                    self._active.turn.trace.usual += (e for e in said if e.startswith(text))

    def explanation(self) -> str:
        """Return a hint on how the data may have made the last call fail."""
        told = " ".join(each.text for each in self._found)
        remedy = next(filter(None, map(self._remedy, self._tables[:MOST_COMPARED])), "")
        unknown = [each for each in self._tables if each.given.file and not self._recorded(each)]
        if unknown and not (told or remedy):  # With no profile, only the script knows its columns.
            return (
                "Check the data, or ask again with --fresh. If a column was renamed, say so once: "
                "`jupyter-agent preview FILE --rename NEW_NAME=OLD_NAME --save 'PATTERN'`"
            )
        return told if remedy in told else f"{told} {remedy}".strip()

    def accept(self) -> None:
        """Make the current tables the baseline. Call this once every step has run."""
        asked = self._asked
        checks = asked.profiles.to_record(self._ctx, asked.outcomes, tables=True)
        files.save_checks(self._ctx, asked.key, checks)
        said = f"Later data will be checked against today's {counted(len(checks.tables), 'table')}."
        self._active.notify("replay", said if checks.tables else "This turn has no table to check.")

    def _findings(self, sources: Iterable[StepTable]) -> list[Quoting]:
        covered = self._covered(sources)
        found = {one.text: one for each in covered for one in self._table_findings(each)}
        kept = list(found.values())[:MOST_FINDINGS]
        if more := len(found) - len(kept):
            kept.append(Quoting.of(f"The checks gave {counted(more, 'more warning')}."))
        return kept

    def _covered(self, sources: Iterable[StepTable]) -> Iterator[StepTable]:
        """Leave out the end of a list that was too long to profile, as it may hold other kinds."""
        profiled = Counter((each.step, each.input) for each in self._checks.tables)
        seen, most = Counter[tuple[str, str]](), MOST_TABLES_PER_INPUT
        for each in sources:
            seen[each.place] += 1
            if seen[each.place] <= most or profiled[each.place] < most:
                yield each
            elif seen[each.place] == most + 1:
                said = f"Only the first {most} files of the input `{each.place[1]}` are checked."
                self._active.notify("replay", said)

    def _recorded(self, source: StepTable) -> list[RecordedTable]:
        """Return the same file's profiles, or else all of this input's, the nearest name first."""
        here = [each for each in self._checks.tables if (each.step, each.input) == source.place]
        return [each for each in here if each.file == source.file] or sorted(
            here, key=lambda each: -difflib.SequenceMatcher(None, each.name, source.name).ratio()
        )

    def _table_findings(self, source: StepTable) -> Iterator[Quoting]:
        recorded = self._recorded(source)
        same = next((e for e in recorded if e.content and e.content == source.content), None)
        table = source.open() if recorded and not same else None
        if same := same or (_with_same_rows(recorded, table) if table else None):
            if same.file != source.file:
                yield Quoting.of(
                    f"{source.name} has the same content as {same.name}, which was recorded. "
                    "Check that it is the new file, and not a copy of the old one."
                )
            return
        if not table:
            return
        from jupyter_agent.checks.compare import compare

        changes = []
        for profile in (each.profile for each in recorded[:MOST_COMPARED]):
            changes.append([*_missing(source, table, profile.columns), *compare(profile, table)])
            if not changes[-1]:
                return
        start = f"In {source.name or f'the input `{source.place[1]}`'},"
        # Where the first row may be data, so may the names of the columns.
        names_are_safe = source.clean and source.clean.copies.header_is_certain
        for each in min(changes, key=len):
            said = Quoting.join(start, each)
            yield said if names_are_safe else Quoting(said.text, f"{start} a column has changed.")

    def _remedy(self, source: StepTable) -> str:
        """Suggest how to map a missing column.

        This works without a profile, and with checks off.
        """
        if (
            not source.given.file
            or not (source.chosen or self._recorded(source))
            or not source.clean
        ):
            return ""
        wanted = [
            *source.chosen,
            *(n for e in self._recorded(source)[:1] for n in e.profile.columns),
        ]
        return _how_to_map(source, list(source.clean.copies.types), wanted)


def _with_same_rows(recorded: list[RecordedTable], table: Table) -> RecordedTable | None:
    """Find the recorded file of which this table is another export, perhaps in another format."""
    alike = {each.rows: each for each in recorded if each.rows and each.profile.rows == table.rows}
    return alike.get(table.digest()) if alike else None


def _failure(findings: Sequence[Quoting]) -> UserError:
    return UserError(
        Quoting.join('The data did not pass its checks, and `checks` is "fail".', *findings),
        hint="If the data is right, run this once with --accept.",
    )


def _missing(source: StepTable, table: Table, wanted: Iterable[str]) -> Iterator[Quoting]:
    wanted = list(wanted)
    if gone := [f"`{name}`" for name in wanted if name not in table.kinds]:
        what = f"the columns {listed(gone, 10)} are" if gone[1:] else f"the column {gone[0]} is"
        remedy = _how_to_map(source, list(table.kinds), [*source.chosen, *wanted])
        yield Quoting.join(f"{what} missing.", remedy)


def _how_to_map(source: StepTable, names: list[str], wanted: list[str]) -> str:
    gone = [name for name in dict.fromkeys(wanted) if name not in names][:5]
    if not gone or not source.given.file:
        return ""
    others = {name.casefold(): name for name in names if name not in wanted}
    words = ["jupyter-agent", "preview", source.given.file.id]
    for name in gone:
        near = difflib.get_close_matches(name.casefold(), others, 1, 0.5)
        words += ["--rename", f"{others.pop(near[0]) if near else 'NEW_NAME'}={name}"]
    # Next month's file is in the same folder, or in one that differs only in its numbers.
    folder, name = posixpath.split(source.given.file.id)
    pattern = f"*{posixpath.splitext(name)[1]}"
    if not folder.startswith(("/", "~")):
        pattern = posixpath.join(re.sub(r"\d[\d_-]*", "*", folder), pattern)
    line = shlex.join([*words, "--save", pattern])
    return f"If {'they were' if gone[1:] else 'it was'} renamed, say so once: `{line}`"
