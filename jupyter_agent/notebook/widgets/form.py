"""The form of `%agent_run --form`, made from a schema."""

from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.guard.redaction import redacting
from jupyter_agent.notebook.lines import run_line
from jupyter_agent.notebook.widgets import parts
from jupyter_agent.notebook.widgets.choices import Choices
from jupyter_agent.notebook.widgets.fields import field_for
from jupyter_agent.notebook.widgets.frontend import OUTPUT_NAME, Live
from jupyter_agent.project.io_schema import Input
from jupyter_agent.project.references import Reference
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.parts import code_block, heading_block, warning_block
from jupyter_agent.runs.parameters import Resolver
from jupyter_agent.runs.workflows.values import with_patterns
from jupyter_agent.tools.actions.typed import inputs_of
from jupyter_agent.tools.context import Context

_OUTDATED = "The results below are of the earlier values. Press Run for these."


def show_form(
    ctx: Context,
    reference: Reference,
    values: Mapping[str, Any],
    run: Callable[[dict[str, Any]], object],
) -> None:
    """Display the form, starting from the `values` typed on the line. Its button calls `run`."""
    inputs, saved = inputs_of(ctx, str(reference))
    by_name = {each.name: each for each in inputs}
    if unknown := next((name for name in values if name not in by_name), None):
        raise UserError(f"{reference} has no input `{unknown}`.", hint=suggest(unknown, by_name))
    typed = {name: _from_line(by_name[name], value) for name, value in values.items()}
    _Form(ctx, reference, inputs, saved, typed, run)


def _from_line(declared: Input, value: Any) -> Any:
    if isinstance(value, list):
        return [_from_line(declared, each) for each in value]
    return declared.from_text(value) if isinstance(value, str) else value


class _Form:
    def __init__(
        self,
        ctx: Context,
        reference: Reference,
        inputs: list[Input],
        saved: Mapping[str, Any],
        typed: Mapping[str, Any],
        run: Callable[[dict[str, Any]], object],
    ) -> None:
        self._ctx, self._reference, self._saved, self._run = ctx, reference, saved, run
        self._submitted = False
        self._last_run_values: dict[str, Any] | None = None  # the values of the results below
        start, choices = {**saved, **typed}, Choices(ctx)
        self._fields = [
            field_for(each, start.get(each.name, each.default), choices, self._check)
            for each in inputs
        ]
        self._line, self._status = parts.html(""), parts.html("", "problem")
        self._outdated = parts.html("")
        self._button = widgets.Button(description="Run", button_style="primary")
        self._button.on_click(redacting(ctx.redactor.text)(self._clicked))
        self._title = heading_block(str(reference), "form")
        self._frame = parts.frame(
            [
                parts.html(self._title.html),
                *(field.box for field in self._fields),
                parts.row([self._button, self._status]),
                self._line,
                self._outdated,
            ],
            "form",
        )
        self._check()
        self._output = DisplayHandle()
        self._name = {OUTPUT_NAME: self._output.display_id}
        self._output.display(Live(self._frame, self._static()), metadata=self._name)

    def _values(self) -> dict[str, Any]:
        """Return the values to pass.

        A default is left out, unless it must replace a saved value.
        """
        values = {}
        for field in self._fields:
            declared, value = field.declared, field.value()
            # A node would keep the saved value of an input that is left out.
            replaces = declared.name in self._saved and (
                declared.required or self._reference.kind == "analysis_node"
            )
            if replaces or value not in (None, declared.default):
                values[declared.name] = declared.default if value is None else value
        return values

    def _check(self) -> bool:
        """Mark each wrong value, and return whether all are right.

        A blank field is not marked until Run has been pressed.
        """
        values = self._values()
        wrong = 0
        for field in self._fields:
            name = field.declared.name
            error = self._error(field.declared, values).removeprefix(f"Input `{name}`: ")
            problem = error[:1].upper() + error[1:] or field.problem()
            field.show_problem(
                problem if self._submitted or (error and values.get(name) is not None) else ""
            )
            wrong += bool(problem)
        advice = f"Correct the {'value' if wrong == 1 else 'values'} marked above."
        self._status.value = advice if wrong and self._submitted else ""
        self._line.value = self._command_line().html
        changed = self._last_run_values is not None and self._last_run_values != values
        self._outdated.value = warning_block(_OUTDATED).html if changed else ""
        return not wrong

    def _error(self, declared: Input, values: Mapping[str, Any]) -> str:
        project = self._ctx.project
        try:
            if self._reference.kind == "workflow":
                values = with_patterns(project, [declared], values)
        except UserError as error:
            return str(error)
        errors = Resolver(project, self._ctx.variable).resolve([declared], values).errors
        return errors[declared.name].text if errors else ""

    def _command_line(self) -> Block:
        line = self._ctx.redactor.text(run_line(self._reference, self._values()))
        return code_block("As a line of code", line)

    def _static(self) -> Block:
        return Block.join([self._title, self._command_line()])

    def _clicked(self, _: Any) -> None:
        self._submitted = True
        if not self._check():
            return
        self._output.update(Live(self._frame, self._static()), metadata=self._name)
        self._last_run_values, self._outdated.value = self._values(), ""
        self._button.disabled = True
        try:
            self._run(self._values())
        except KeyboardInterrupt:  # there is no cell to fail
            self._status.value = "Interrupted."
        finally:
            self._button.disabled = False
