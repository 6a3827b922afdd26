"""`%%script` and `%agent_run`: runs that a person typed."""

import dataclasses
import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_agent.agent.turn import CallStep, Turn
from jupyter_agent.errors import UserError
from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.lines import pairs
from jupyter_agent.notebook.output import NOTHING, Panel
from jupyter_agent.notebook.views.steps import Steps
from jupyter_agent.notebook.widgets.frontend import OUTPUT_NAME
from jupyter_agent.project.references import parse_reference
from jupyter_agent.rendering.parts import quiet_block, step_block
from jupyter_agent.tools.actions.typed import run_cell, run_reference
from jupyter_agent.tools.calls import Outcome
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.effects import Effects


def run_script(cell: Cell, options: Namespace, code: str) -> None:
    if options.no_run and options.into:
        raise UserError("With --no-run there is no result for --into.")
    if not code.strip():
        raise UserError("The cell has no code under its %%script line.")
    outcome = run_cell(
        _context(cell, options),
        options.name,
        code,
        script_type=options.type,
        template=options.template,
        inputs=options.input,
        outputs=options.output,
        network=options.network,
        packages=options.packages,
        run=not options.no_run,
    )
    _show_failed_line(cell, outcome.effects, code)
    _finish(cell, options, outcome)


def _show_failed_line(cell: Cell, effects: Effects, code: str) -> None:
    """Say which line of the cell failed, counting the magic's line as the editor does.

    A script saved by version 0.1 has a comment in place of that line, so its numbers are already
    right.
    """
    if (line := re.match(r"line (\d+):", effects.error)) and "script" in effects.links:
        saved = Path(effects.links["script"]).read_text("utf-8", errors="replace")
        if saved.rstrip() == code.rstrip():
            cell.output.add(quiet_block(f"That is line {int(line[1]) + 1} of this cell."))


def run(cell: Cell, options: Namespace) -> None:
    ctx = _context(cell, options)
    if options.form:
        _show_form(cell, options)
    else:
        _finish(cell, options, run_reference(ctx, options.reference, options.values))


def _context(cell: Cell, options: Namespace) -> Context:
    if options.background and options.into:
        raise UserError(
            "With --background there is no result yet for --into.",
            hint="Run the cell again without --background: it joins the run, or finds it cached.",
        )
    return cell.context(
        observer=Steps(cell, typed=True),
        wait="no" if options.background else "end",
        force=options.force,
    )


def _finish(cell: Cell, options: Namespace, outcome: Outcome) -> None:
    outcome.checked()
    if not outcome.ok:
        effects = outcome.effects
        raise UserError(effects.error or f"The run was {effects.status}.", hint=effects.hint)
    cell.result = Turn(status="done", steps=[CallStep.of(outcome)])
    if options.into:
        cell.shell.user_ns[options.into] = cell.result


def _show_form(cell: Cell, options: Namespace) -> None:
    reference = parse_reference(options.reference)
    if reference is None:
        raise UserError(
            f"`{options.reference}` is not a reference.",
            hint=f"Write @script:{options.reference}.",
        )
    if not cell.at_frontend:
        raise UserError(
            "A form needs a person at a notebook, and there is none here.",
            hint="Give the values on the line, as NAME=VALUE, and leave out --form.",
        )
    from jupyter_agent.notebook.widgets.form import show_form

    def submit(values: Mapping[str, Any]) -> None:
        clicked = dataclasses.replace(cell, output=Panel(below))
        try:
            cell.project.refresh()
            outcome = run_reference(_context(clicked, options), options.reference, values=values)
            _finish(clicked, options, outcome)
        except UserError as error:
            clicked.output.add(step_block("failed", clicked.redactor.text(str(error))))
        except KeyboardInterrupt:
            clicked.output.add(step_block("stopped", "Interrupted."))
        finally:
            clicked.output.close()

    show_form(cell.context(), reference, pairs(options.values), submit)
    below = cell.output.slot()
    below.metadata[OUTPUT_NAME] = below.id
    below.show(NOTHING)
