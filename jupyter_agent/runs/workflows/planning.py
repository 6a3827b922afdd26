"""All that a run of a workflow would do, gathered before anyone is asked. This writes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import Input
from jupyter_agent.project.nodes import Node
from jupyter_agent.project.workflows import Workflow, node_id
from jupyter_agent.project.workflows_wiring import Scatter, Wired
from jupyter_agent.runs import templates
from jupyter_agent.runs.parameters import Parameters, Resolver, portable, queries_in
from jupyter_agent.runs.query_inputs import QueryInput
from jupyter_agent.runs.runtimes.base import Target
from jupyter_agent.runs.work import Work
from jupyter_agent.runs.workflows import items, values
from jupyter_agent.runs.workflows.items import Sheet

MOST_ERRORS = 10


@dataclass
class Arguments:
    """Inputs of a script, by name: as the run gets them, and as the node saves them."""

    values: dict[str, Any] = field(default_factory=dict)
    saved: dict[str, Any] = field(default_factory=dict)


@dataclass
class PlannedStep:
    wired: Wired
    target: Target
    isolated: bool
    shared: Arguments
    # For each node. A step that scatters over another's files has one until those are there.
    labels: list[str]
    own: list[Arguments]

    @property
    def id(self) -> str:
        return self.wired.step.id

    @property
    def network(self) -> bool:
        return self.wired.step.network or self.target.spec.network


@dataclass
class Planned:
    """The run is made from this alone, whatever happens to the workflow or its scripts."""

    id: str
    workflow: Workflow
    request_param: dict[str, Any]
    inputs: Parameters
    steps: dict[str, PlannedStep]  # each after those that it needs
    discreet: bool  # whether names of nodes must hide values
    warnings: list[str | Quoting]

    @property
    def queries(self) -> dict[str, QueryInput]:
        """The queries in the workflow's inputs and in its definition."""
        given = dict(self.inputs.values)
        for step in self.steps.values():
            given |= {f"{step.id}.{name}": value for name, value in step.shared.values.items()}
            for label, own in zip(step.labels, step.own, strict=True):
                given |= {f"{step.id}.{label}.{name}": value for name, value in own.values.items()}
        return queries_in(given)

    def ahead(self) -> Iterator[Work]:
        """Each node's work as it is known now, with None for what an earlier step will give."""
        for step in self.steps.values():
            for place, own in enumerate(step.own):
                names = (each.name for each in step.wired.script.schema.inputs)
                later = [e for e in names if e not in own.values and e not in step.shared.values]
                yield self.work(step, place, Arguments(dict.fromkeys(later)))

    def work(self, step: PlannedStep, place: int, upstream: Arguments) -> Work:
        label, wired = step.labels[place], step.wired
        parts = (step.shared, step.own[place], upstream)
        given = {name: value for part in parts for name, value in part.values.items()}
        saved = {name: value for part in parts for name, value in part.saved.items()}
        node = Node(
            name=f"{self.workflow.name}: {step.id}{f' ({label})' if label else ''}",
            type="scheduler",
            creation_source="workflow",
            script_id=wired.script.id,
            request_param=saved,
            spec_id=wired.step.spec,
            network=wired.step.network,
        )
        parameters = Parameters(
            {each.name: given[each.name] for each in wired.script.schema.inputs}
        )
        named = node_id(self.id, step.id, label)
        return Work(named, node, step.target, step.isolated, wired.script, b"", parameters)


def plan(
    resolver: Resolver,
    workflow_id: str,
    workflow: Workflow,
    wired: Mapping[str, Wired],
    request: Mapping[str, Any],
) -> Planned:
    """Plan a run. Inputs are checked now, so that a mistake in row 400 starts nothing."""
    project = resolver.project
    inputs = resolver.resolve(
        workflow.inputs, values.with_patterns(project, workflow.inputs, request)
    )
    given = {
        each.name: request.get(each.name, each.default)
        for each in workflow.inputs
        if each.name in request or each.default is not None
    }

    saved = portable(project, workflow.inputs, given)
    discreet = project.settings.share == "schema"
    planned = Planned(workflow_id, workflow, saved, inputs, {}, discreet, [*inputs.warnings])
    planner = _Planner(resolver, planned, list(inputs.errors.values()))
    for step_id, each in wired.items():
        try:
            if not planner.errors:
                planned.steps[step_id] = planner.step(each)
        except UserError as error:
            planner.errors.append(Quoting.join(f"Step `{step_id}`:", error))
    if errors := planner.errors:
        shown = errors[:MOST_ERRORS]
        more = f"And {len(errors) - len(shown):,} more." if errors != shown else ""
        raise UserError(
            Quoting.join(f"`{workflow_id}` was not run.", *shown, more),
            hint=" ".join(map(str, planned.warnings)),
            status="failed",
            success=False,
            cause="invalid input",
            input_validation_errors=shown,
        )
    return planned


def checked(project: ProjectFolder, wired: Wired, given: Mapping[str, Any]) -> Arguments:
    """Resolved values, checked against the script's inputs of those names."""
    declared, bindings = wired.inputs, wired.step.bindings
    request = {
        name: values.offered(value, declared[name], bindings[name].columns)
        for name, value in given.items()
    }
    found = values.Checker(project, str).resolve([declared[name] for name in given], request)
    if found.errors:
        raise UserError(Quoting.join(*found.errors.values()))
    return Arguments(found.values, {k: values.as_saved(v) for k, v in found.values.items()})


@dataclass
class _Planner:
    resolver: Resolver
    planned: Planned
    errors: list[Quoting]
    lists: dict[Scatter, list[Any]] = field(default_factory=dict)
    sheets: dict[Scatter, Sheet] = field(default_factory=dict)

    def step(self, wired: Wired) -> PlannedStep:
        project = self.resolver.project
        target = templates.choose(project, wired.script.script.template_id, wired.step.spec)
        isolated = templates.require_usable(project, target).isolated
        scatter = wired.scatter
        if scatter is None or scatter.kind == "output":
            labels, own = [""], [Arguments()]
        elif scatter.kind == "rows":
            labels, own = self._rows(wired, scatter)
        else:
            labels, own = self._items(wired, scatter)
        return PlannedStep(wired, target, isolated, self._shared(wired), labels, own)

    def _shared(self, wired: Wired) -> Arguments:
        """Return the arguments that all of a step's nodes share, except other steps' outputs."""
        project, shared = self.resolver.project, Arguments()
        for name, declared in wired.inputs.items():
            binding = wired.step.bindings.get(name)
            if binding and (binding.step or name in wired.itemwise):
                continue
            given = binding.value if binding else None
            if binding and binding.input in self.planned.request_param:
                given = self.planned.request_param[binding.input]
                value = self.planned.inputs.values[binding.input]
            else:
                request = values.offered(given, declared, binding.columns if binding else {})
                value = self._resolved(declared, request)
            if binding and binding.input and given is not None:
                value = checked(project, wired, {name: value}).values[name]
            shared.values[name] = value
            if given is not None:
                shared.saved[name] = values.as_saved(value, given)
        return shared

    def _items(self, wired: Wired, scatter: Scatter) -> tuple[list[str], list[Arguments]]:
        if scatter.kind == "input":
            self.lists[scatter] = self.planned.inputs.values[scatter.name]
        elif scatter not in self.lists:
            declared, given = wired.inputs[scatter.part], wired.step.bindings[scatter.part].value
            self.lists[scatter] = self._resolved(values.as_list(declared), given)
        found = self.lists[scatter]
        if not found:
            name = scatter.part or scatter.name
            raise UserError(f"The list `{name}` is empty: there is nothing to scatter over.")
        names = [name for name in sorted(wired.itemwise) if not wired.step.bindings[name].step]
        own = [self._own(wired, "item", n, dict.fromkeys(names, e)) for n, e in enumerate(found, 1)]
        return items.labels(found, discreet=self.planned.discreet), own

    def _rows(self, wired: Wired, scatter: Scatter) -> tuple[list[str], list[Arguments]]:
        table = self.planned.inputs.values[scatter.name]
        if table and scatter not in self.sheets:
            self.sheets[scatter] = items.read_sheet(self.resolver.project, table)
            self.planned.warnings += self.sheets[scatter].warnings
        sheet = self.sheets.get(scatter)
        if sheet is None or not sheet.rows:
            raise UserError(f"`{scatter.name}` has no rows: there is nothing to scatter over.")
        project, declared, bindings = self.resolver.project, wired.inputs, wired.step.bindings
        columns = {name: sheet.column(e.column) for name, e in bindings.items() if e.column}
        own = []
        for row in range(len(sheet.rows)):
            cells = {k: sheet.value(project, row, v, declared[k]) for k, v in columns.items()}
            own.append(self._own(wired, "row", row + 1, cells))
        naming = sheet.column(wired.name_column) if wired.name_column else sheet.columns[0]
        names = [row[naming] for row in sheet.written]
        return items.labels(names, discreet=self.planned.discreet), own

    def _own(self, wired: Wired, kind: str, number: int, given: Mapping[str, Any]) -> Arguments:
        try:
            return checked(self.resolver.project, wired, given)
        except UserError as error:
            # The error may name a path, which in a row is a cell.
            why = Quoting(str(error), "a cell does not fit its input.") if kind == "row" else error
            self.errors.append(Quoting.join(f"Step `{wired.step.id}`, {kind} {number}:", why))
            return Arguments()

    def _resolved(self, declared: Input, given: Any) -> Any:
        request = values.with_patterns(self.resolver.project, [declared], {declared.name: given})
        found = self.resolver.resolve([declared], request)
        if found.errors:
            raise UserError(found.errors[declared.name])
        return found.values[declared.name]
