"""Checking a workflow against its scripts, and working out what each step scatters over."""

import graphlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.project.io_schema import Input, Output
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.scripts import Snapshot, read_script
from jupyter_agent.project.workflows import Binding, Step, Workflow

# Besides its own, the types of input that a value of each type can go to.
_ALSO_FITS = {
    "string": ("text", "select"),
    "text": ("string",),
    "integer": ("number", "select"),
    "number": ("select",),
    "file": ("table",),
    "table": ("file",),
}


class Scatter(NamedTuple):
    """A list that steps scatter over. Steps with the same one have nodes that pair up."""

    kind: Literal["input", "rows", "value", "output"]
    name: str  # of the workflow's input, or of the step that has the value or output
    part: str = ""  # that step's input or output


@dataclass(frozen=True)
class Wired:
    step: Step
    script: Snapshot
    scatter: Scatter | None
    itemwise: frozenset[str]  # the inputs for which each node gets something of its own
    name_column: str

    @property
    def inputs(self) -> dict[str, Input]:
        return {each.name: each for each in self.script.schema.inputs}

    @property
    def outputs(self) -> dict[str, Output]:
        return {each.name: each for each in self.script.schema.outputs}


def in_order(workflow: Workflow) -> list[Step]:
    """The steps, each after those whose outputs it takes."""
    steps = {step.id: step for step in workflow.steps}
    for step in workflow.steps:
        for name in step.needs:
            _require(name, steps, f"Step `{step.id}`: there is no step `{name}`.")
    try:
        sorter = graphlib.TopologicalSorter({step.id: step.needs for step in workflow.steps})
        return [steps[name] for name in sorter.static_order()]
    except graphlib.CycleError as error:
        cycle = " → ".join(f"`{name}`" for name in error.args[1])
        raise UserError(f"The steps form a cycle: {cycle}.") from None


def wire(
    project: ProjectFolder, workflow: Workflow, scripts: Mapping[str, Snapshot] | None = None
) -> dict[str, Wired]:
    """Check each step against its script, and return the steps in dependency order.

    A script that is not in `scripts` is read from disk. The first mistake raises.
    """
    inputs = {each.name: each for each in workflow.inputs}
    scripts = dict(scripts or {})
    wired: dict[str, Wired] = {}
    for step in in_order(workflow):
        try:
            if step.script_id not in scripts:
                scripts[step.script_id] = read_script(project, step.script_id)
            wired[step.id] = _Wiring(step, scripts[step.script_id], inputs, wired).checked()
        except UserError as error:
            raise UserError(f"Step `{step.id}`: {error.message}", hint=error.hint) from error
    return wired


def is_pattern(path: str) -> bool:
    return any(sign in path for sign in "*?[")


@dataclass(frozen=True)
class _Wiring:
    step: Step
    script: Snapshot
    inputs: Mapping[str, Input]  # the workflow's
    earlier: Mapping[str, Wired]

    def checked(self) -> Wired:
        step, declared = self.step, {each.name: each for each in self.script.schema.inputs}
        for name, binding in step.bindings.items():
            _require(name, declared, f"The script `{self.script.id}` has no input `{name}`.")
            self._check_names(binding, declared[name])
        for name, each in declared.items():
            if each.required and each.default is None and name not in step.bindings:
                raise UserError(f"The input `{name}` is required.", hint="Bind it in `with`.")
        scatter = self._scatter()
        on_rows = scatter is not None and scatter.kind == "rows"
        if not on_rows and (step.name_column or any(e.column for e in step.bindings.values())):
            raise UserError(
                "It names a column, but does not scatter over a sample sheet.",
                hint="Set `each` to one of the workflow's inputs of type `table`.",
            )
        itemwise = {name for name in step.bindings if self._is_itemwise(declared[name], scatter)}
        for name, binding in step.bindings.items():
            self._check_type(binding, declared[name], name in itemwise)
        inherited = (each.name_column for each in self.earlier.values() if each.scatter == scatter)
        name_column = step.name_column or next(inherited, "")
        return Wired(step, self.script, scatter, frozenset(itemwise), name_column)

    def _check_names(self, binding: Binding, declared: Input) -> None:
        if name := binding.input:
            _require(name, self.inputs, f"The workflow has no input `{name}`.")
        if name := binding.output:
            outputs = self.earlier[binding.step].outputs
            _require(name, outputs, f"The step `{binding.step}` has no output `{name}`.")
        aliases = [column.name for column in declared.columns]
        for alias in binding.columns:
            _require(alias, aliases, f"The input `{declared.name}` has no column `{alias}`.")

    def _scatter(self) -> Scatter | None:
        name = self.step.each
        if not name:
            return None
        binding = self.step.bindings.get(name)
        if binding and (found := self._list_in(name, binding)):
            return found
        if binding and binding.step and is_pattern(self._output(binding).path):
            return Scatter("output", binding.step, binding.output)
        sheet = self.inputs.get(name)
        if sheet and sheet.type == "table" and not sheet.multiple:
            return Scatter("rows", name)
        sheets = [each.name for each in self.inputs.values() if each.type == "table"]
        raise UserError(
            f"`each` is `{name}`, which is not a list or a sample sheet.",
            hint=("" if binding else suggest(name, [*self.step.bindings, *sheets]))
            or "Name a key of `with` that is given a list, or a table among the workflow's inputs.",
        )

    def _list_in(self, name: str, binding: Binding) -> Scatter | None:
        """The list that a binding gives, if it surely gives one."""
        if binding.input:
            return Scatter("input", binding.input) if self.inputs[binding.input].multiple else None
        if binding.step:
            return self.earlier[binding.step].scatter
        reference = parse_reference(binding.value)
        may_be = name == self.step.each and reference and reference.kind in ("var", "dataset")
        is_list = isinstance(binding.value, list) or may_be
        return Scatter("value", self.step.id, name) if is_list else None

    def _is_itemwise(self, declared: Input, scatter: Scatter | None) -> bool:
        name, binding = declared.name, self.step.bindings[declared.name]
        if binding.column:
            return True
        source = self._list_in(name, binding)
        if binding.step and not source and scatter == ("output", binding.step, binding.output):
            source = scatter
        if source and source == scatter and (name == self.step.each or not declared.multiple):
            return True
        if source and not declared.multiple:
            raise UserError(
                f"The input `{name}` takes one value, and is given a list.",
                hint=f'Scatter over it with "each": "{name}", or make that input `multiple`.',
            )
        return False

    def _check_type(self, binding: Binding, declared: Input, itemwise: bool) -> None:
        takes = f"The input `{declared.name}` is of type {declared.type}"
        if binding.step and not declared.takes_files:
            raise UserError(f"{takes}, and the output `{binding.output}` is a file.")
        if binding.input and not _fits(given := self.inputs[binding.input], declared):
            raise UserError(f"{takes}, which `{given.name}`, of type {given.type}, does not fit.")
        if binding.is_value:
            values = binding.value if isinstance(binding.value, list) else [binding.value]
            if itemwise and not values:
                raise UserError(f"The list for `{declared.name}` is empty: nothing to scatter.")
            if problem := next(filter(None, (_problem(declared, e) for e in values)), ""):
                raise UserError(f"{takes}, and its value {problem}.")

    def _output(self, binding: Binding) -> Output:
        return self.earlier[binding.step].outputs[binding.output]


def _fits(given: Input, declared: Input) -> bool:
    if given.type == "select":
        return not declared.takes_files and not any(map(declared.problem, given.options))
    return declared.type in (given.type, *_ALSO_FITS.get(given.type, ()))


def _problem(declared: Input, value: Any) -> str:
    reference = parse_reference(value)
    if (reference and reference.variable) or (value is None and not declared.required):
        return ""
    if declared.takes_files:
        return "" if isinstance(value, str | dict) else "must be a file's id"
    as_text = declared.type in ("string", "text") and type(value) in (int, float)
    return "" if as_text else declared.problem(value)


def _require(name: str, known: Collection[str], message: str) -> None:
    if name not in known:
        listed = f"There are: {', '.join(known)}." if known else "None is declared."
        raise UserError(message, hint=suggest(name, known) or listed)
