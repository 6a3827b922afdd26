"""A report with the results that its items stand for, and whether they still hold."""

import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Self
from urllib.parse import unquote

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project.catalog import Catalog
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.reports import EMBED, TEXT_FILE, Basis, Item, Report, Written, reports
from jupyter_agent.project.workflows import workflows
from jupyter_agent.reports.lineage import maker, short_name, with_upstream
from jupyter_agent.reports.status import NodeStatus, Status
from jupyter_agent.runs import records
from jupyter_agent.runs.hashes import digest
from jupyter_agent.runs.logs import log_tail
from jupyter_agent.runs.records import Run
from jupyter_agent.runs.staleness import clause
from jupyter_agent.runs.workflows.record import last_run, last_runs
from jupyter_agent.wording import listed

State = Literal["current", "stale", "failed", "never ran", "running", "missing"]

_PLAIN = (".csv", ".tsv", ".txt", ".json", ".md")
LONGEST_TEXT = 2 * 10**6
FENCE = r"^ {0,3}(?P<fence>`{3,}|~{3,})(?s:.*?)(?:^ {0,3}(?P=fence)|\Z)"


@dataclass
class Evidence:
    """The runs and files behind one item of a report, and their state."""

    item: Item
    state: State = "current"
    reason: str = ""  # It explains any other state, and quotes no data.
    runs: list[Run] = field(default_factory=list)
    # Each file's id, with its run, maps to its hash.
    files: dict[str, str] = field(default_factory=dict)
    printed: str = ""  # This is the log of the runs that wrote no file.

    @property
    def reference(self) -> str:
        return f"@{self.item.source_type}:{self.item.source}"

    @property
    def digest(self) -> str:
        """A hash of the outputs, or of the log if there are none. It does not depend on run ids."""
        files = {records.in_run(file_id, ""): sha256 for file_id, sha256 in self.files.items()}
        return digest(files or self.printed)

    @property
    def portable(self) -> str:
        """A hash of the runs' code, inputs and plain-text outputs, or "" if there are none.

        It leaves out figures and other binary files, which differ between machines.
        """
        facts = [(run.facts.code, run.facts.inputs) for run in self.runs]
        texts = [e for name, e in sorted(self.files.items()) if name.lower().endswith(_PLAIN)]
        return digest([facts, texts, self.printed]) if texts and facts else ""

    def is_that_of(self, basis: Basis | None) -> bool:
        """Whether these are the results that `basis` recorded."""
        return basis is not None and (
            basis.results.get(self.reference) == self.digest
            or basis.portable.get(self.reference) == self.portable
        )

    @property
    def problem(self) -> str:
        verb = {"failed": "failed", "never ran": "never ran"}.get(self.state, f"is {self.state}")
        return f"`{self.item.name}` {verb}" + (f": {self.reason}" if self.reason else "")


@dataclass
class OpenReport:
    """A report together with its text and the current state of its results."""

    status: Status
    id: str  # empty for one that is not saved
    report: Report
    pinned: Mapping[str, str] = field(default_factory=dict)  # runs to show in place of the latest

    @classmethod
    def saved(cls, status: Status, report_id: str, pinned: Mapping[str, str] | None = None) -> Self:
        return cls(status, report_id, reports(status.project).get(report_id), pinned or {})

    @classmethod
    def of(cls, status: Status, typed: str, pinned: Mapping[str, str]) -> Self:
        """Open a report, or make one up for a single node or workflow.

        A plain id may name any of the three.
        """
        project, reference = status.project, parse_reference(typed)
        catalogs: dict[str, Catalog[Any]] = {
            "report": reports(project),
            "workflow": workflows(project),
            "analysis_node": nodes(project),
        }
        name = reference.id if reference else typed
        kinds = [reference.kind] if reference else [k for k in catalogs if name in catalogs[k]]
        if kinds[1:]:
            choices = " or ".join(f"@{kind}:{name}" for kind in kinds)
            raise UserError(f"`{name}` is the id of more than one thing.", hint=f"Write {choices}.")
        if not kinds or kinds[0] not in catalogs:
            known = [each for catalog in catalogs.values() for each in catalog.ids()]
            raise UserError(
                f"`{typed}` is not a report, a workflow or a node.",
                hint=suggest(name, known),
            )
        if kinds[0] == "report":
            return cls.saved(status, name, pinned)
        title = catalogs[kinds[0]].get(name).name or name
        item = Item(name=title, **{f"{kinds[0]}_id": name})
        return cls(status, "", Report(title=title, items=[item]), pinned)

    @property
    def folder_id(self) -> str:
        return f"analysis/reports/{self.id or '_'}"

    @property
    def text_id(self) -> str:
        return f"{self.folder_id}/{TEXT_FILE}"

    @cached_property
    def text(self) -> str:
        """The report's text, or "" if it has not been written."""
        real = self.status.project.files.readable(self.text_id, must_exist=False)
        if not self.id or not real.is_file():
            return ""
        if real.stat().st_size > LONGEST_TEXT:
            raise UserError(f"`{self.text_id}` is over {LONGEST_TEXT // 10**6} MB long.")
        return real.read_text(encoding="utf-8-sig", errors="replace").strip()

    @cached_property
    def items(self) -> list[Evidence]:
        return [self._evidence(item) for item in self.report.items]

    @cached_property
    def evidence(self) -> list[Evidence]:
        """The report's items, and then any other files that its text embeds."""
        named = {each.file_id for each in self.report.items}
        known = {
            file_id if file_id in named else records.in_run(file_id, "")
            for each in self.items
            for file_id in each.files
        }
        shown = (each if each in named else records.in_run(each, "") for each in self._embedded)
        others = [each for each in dict.fromkeys(shown) if each not in named and each not in known]
        return [*self.items, *(self._evidence(Item(name=short_name(e), file_id=e)) for e in others)]

    @cached_property
    def _embedded(self) -> list[str]:
        return [
            file_id
            for match in re.finditer(f"{FENCE}|{EMBED}", self.text, re.MULTILINE)
            if not match["fence"] and (file_id := linked_id(self.folder_id, match))
        ]

    @property
    def runs(self) -> list[Run]:
        return [run for each in self.evidence for run in each.runs]

    def shown(self, file_id: str) -> str:
        """Resolve a link. A link to a node's output gets that file from the run that is shown."""
        return self._shown.get(file_id) or self._shown.get(records.in_run(file_id, ""), file_id)

    @cached_property
    def _shown(self) -> dict[str, str]:
        following = {
            records.in_run(file_id, ""): file_id
            for each in self.evidence
            for file_id in each.files
            if file_id != each.item.file_id
        }
        return following | {e: e for each in self.evidence for e in each.files}

    @property
    def problems(self) -> list[str]:
        found = [f"{each.problem}." for each in self.evidence if each.state != "current"]
        return found + [f"The report is stale: {each}." for each in self.mismatches]

    @property
    def mismatches(self) -> list[str]:
        """How results that belonged together have come apart, as when a batch stops half way."""
        return [
            f"{listed(f'`{node}`' for node in values.values())} ran on different values of `{name}`"
            for name in (self.report.basis.shared if self.report.basis else ())
            if len(values := self._values_given.get(name, {})) > 1
        ]

    @cached_property
    def _values_given(self) -> dict[str, dict[str, str]]:
        """By variable, a hash of each value that the runs got from it, with a node that got it."""
        found: dict[str, dict[str, str]] = {}
        # An item may name an earlier run's file on purpose, to compare with it.
        latest = (r for e in self.evidence for r in e.runs if r.id not in (e.item.file_id or ""))
        for run in with_upstream(self.status.project, latest):
            for name, variable in run.variables:
                files = "".join(each.sha256 for each in run.input_files if each.input == name)
                value = files or run.facts.inputs.get(name, "")
                found.setdefault(variable, {})[value] = run.node_id
        return found

    @property
    def untouched(self) -> bool:
        """Whether the text is as a tool last wrote it."""
        return self.report.basis is not None and self.report.basis.text == digest(self.text)

    @cached_property
    def changed(self) -> list[Evidence]:
        """The results that have changed since the text was written."""
        if not self.text:
            return []
        return [
            each
            for each, earlier in zip(self.evidence, self._earlier.evidence, strict=False)
            if each.state in ("current", "stale") and (each.runs or each.files)
            if not self._was_seen(each, earlier)
        ]

    def as_written(self) -> "OpenReport | None":
        """Return the report with the runs that its text was written from.

        Return None if those runs are gone, as in a clone.
        """
        if not self.changed:
            return self
        known = self.report.basis.results if self.report.basis and self.untouched else {}
        for each, earlier in zip(self.evidence, self._earlier.evidence, strict=False):
            if known and each.reference not in known:  # The item was added later.
                continue
            is_shown = each.runs or any(file_id in self._embedded for file_id in each.files)
            if is_shown and each in self.changed and not self._was_seen(earlier, earlier):
                return None
        return self._earlier

    def basis(self, written: Written | None = None) -> Basis:
        results = [each for each in self.evidence if each.item.source_type != "content"]
        return Basis(
            text=digest(self.text),
            results={each.reference: each.digest for each in results},
            runs={run.node_id: run.id for run in self.runs},
            portable={each.reference: each.portable for each in results if each.portable},
            shared=sorted(name for name, values in self._values_given.items() if len(values) == 1),
            written=written,
        )

    @cached_property
    def _earlier(self) -> "OpenReport":
        runs = self.report.basis.runs if self.report.basis else {}
        return OpenReport(self.status, self.id, self.report, {**runs, **self._runs_when_edited})

    @cached_property
    def _runs_when_edited(self) -> dict[str, str]:
        """The runs that were current when a person edited the text, and that it describes."""
        if self.untouched:
            return {}
        project, edited = self.status.project, self._modified(self.text_id)
        found = {run.node_id: records.shown_at(project, run.node_id, edited) for run in self.runs}
        return {node_id: run_id for node_id, run_id in found.items() if run_id}

    def _was_seen(self, now: Evidence, earlier: Evidence) -> bool:
        """Whether the text's author had these results."""
        if now.runs and all(run.node_id in self._runs_when_edited for run in now.runs):
            return now.digest == earlier.digest
        if now.is_that_of(self.report.basis):
            return True
        if self.untouched or now.runs:
            return False
        return max(map(self._modified, now.files), default=0) <= self._modified(self.text_id)

    def _modified(self, file_id: str) -> float:
        return self.status.project.files.readable(file_id).stat().st_mtime

    def _evidence(self, item: Item) -> Evidence:
        try:
            match item.source_type:
                case "analysis_node":
                    nodes(self.status.project).require(item.source)
                    return self._of_node(item, item.source)
                case "workflow":
                    return self._of_workflow(item)
                case "file":
                    return self._of_file(item)
                case "content":
                    return Evidence(item)
        except (UserError, OSError) as error:
            return Evidence(item, "missing", clause(error))

    def _of_node(self, item: Item, node_id: str) -> Evidence:
        [node] = self.status.of([node_id]).values()
        return self._with_runs(Evidence(item, *_state(node)), [node.run] if node.run else [])

    def _of_workflow(self, item: Item) -> Evidence:
        project = self.status.project
        workflows(project).require(item.source)
        last = last_run(project, item.source)
        if last is None:
            return Evidence(item, "never ran")
        members = self.status.of(node.id for step in last.steps.values() for node in step)
        found = Evidence(item)
        if last.status == "running":
            found.state = "running"
        elif last.status != "success":
            counts = last.counts()
            found.state = "failed"
            found.reason = (
                f"{counts['failed']} of its nodes failed, {counts['skipped']} were skipped"
            )
        elif changed := self.status.of_workflow(item.source).stale:
            found.state, found.reason = "stale", changed
        elif stale := [f"`{name}`: {node.stale}" for name, node in members.items() if node.stale]:
            found.state, found.reason = "stale", first_of(stale)
        # If a node has since been run alone, that later run is shown and judged.
        ends = last_runs(project, item.source, outputs_only=True)
        return self._with_runs(found, [members[run.node_id].run or run for run in ends])

    def _of_file(self, item: Item) -> Evidence:
        project, file_id = self.status.project, item.source
        found = Evidence(item)
        made_by = records.producer(file_id)
        if made_by and not made_by[1]:
            found = self._of_node(item, made_by[0])
            if not found.runs:
                return found
            file_id = records.in_run(file_id, found.runs[0].id)
        elif run := maker(project, file_id):
            found.runs = [run]
        real = project.files.readable(file_id)
        if not real.is_file():
            raise UserError(f"`{file_id}` is a folder.")
        found.files = {file_id: self.status.hashes.of(real)[0]}
        return found

    def _with_runs(self, found: Evidence, runs: list[Run]) -> Evidence:
        for latest in runs:
            run_id = self.pinned.get(latest.node_id, "")
            earlier = records.RUN_ID.fullmatch(run_id) and run_id != latest.id
            pinned = (
                records.load_run(self.status.project, latest.node_id, run_id) if earlier else None
            )
            run = pinned or latest
            if run.status == "success":
                found.runs.append(run)
                found.files |= {run.output_id(e.path): e.sha256 for e in run.outputs}
                if not run.outputs:
                    found.printed += log_tail(self.status.project, run)
        return found


def linked_id(folder_id: str, embed: re.Match[str]) -> str:
    """Return the id of the file that a match of EMBED shows, or "" if it is on the web."""
    return id_from(folder_id, unquote(embed["angled"] or embed["bare"]))


def id_from(folder_id: str, target: str) -> str:
    """Return the file id of a link's target.

    A target is relative to the text's folder, unless it is a data root's id or an absolute path.
    """
    if re.match(r"https?:|data:|//", target):
        return ""
    if re.match(r"[\w-]+:|[/~]", target):
        return target
    return posixpath.normpath(posixpath.join(folder_id, target))


def link_to(folder_id: str, file_id: str) -> str:
    return file_id if re.match(r"[\w-]+:|[/~]", file_id) else os.path.relpath(file_id, folder_id)


def _state(node: NodeStatus) -> tuple[State, str]:
    if node.run is None:
        return "never ran", node.stale
    if not node.run.ended:
        return "running", ""
    if node.status != "success":
        return "failed", node.run.error.rstrip(".") or "it was stopped"
    return ("stale" if node.stale else "current"), node.stale


def first_of(reasons: list[str]) -> str:
    return "".join(reasons[:1]) + (f" (and {len(reasons) - 1:,} more)" if reasons[1:] else "")
