"""The tools that need a kernel: inspecting variables, running code and asking the person."""

import time
from typing import Annotated

from pydantic import Field

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.guard.requests import Request, Requests
from jupyter_agent.tools.arguments import Name
from jupyter_agent.tools.calls import Action, Done, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin
from jupyter_agent.tools.effects import Effects, Status
from jupyter_agent.tools.variables import describe

_ASSUME = "Go on with the most reasonable assumption, and state it in your answer."


@builtin(
    "read",
    replay="preview",
    label="Look at the variable {name}",
    evidence=("shape", "columns", "missing", "sample", "index"),
    subagents=("explore", "review"),
    needs_notebook=True,
    structural=("missing", "index_names"),
)
def inspect_variable(ctx: Context, name: str) -> Result:
    """Look at a notebook variable: its type, shape, columns and a sample. It takes a plain name,
    not an expression. To compute on it, pass `@var:NAME` to a script.
    """
    name = name.removeprefix("@var:")
    if not name.isidentifier():
        raise UserError(
            f"`{name}` is not a plain name, and inspect_variable evaluates nothing.",
            hint="Inspect the variable itself, or use run_python.",
        )
    return describe(name, ctx.variable(name), ctx.redactor.text)


@builtin(
    "unisolated",
    replay="call",
    code={"run_python": "code"},
    drafting="Writing code…",
    view="figures",
    evidence=("output", "error"),
    needs_notebook=True,
    destructive=True,
    structural=("variables",),
)
def run_python(ctx: Context, code: Name) -> Action:
    """Run Python in the notebook's own namespace, not isolated. Returns its output, its figures
    and the variables that it made or replaced. Only for work that must touch those variables:
    an analysis belongs in a script.
    """
    notebook = ctx.notebook
    assert notebook is not None
    plan = Plan(
        frozenset({"unisolated"}),
        "Run Python in this notebook",
        (Preview("Code", code, "python"),),
        {"run_python": code.encode(errors="replace")},
        isolation="Not isolated: it can reach your variables, your files and the network.",
    )

    def perform() -> Done:
        result = notebook.run_python(ctx.with_own_runs(code))
        error = Quoting.of(result.get("error", "")).text
        status: Status = "error" if error else "done"
        return Done(result, Effects(status=status, error=error, log=result["output"]))

    return Action(plan, perform)


# The answer is declared structural because it is the person's own words to the model, like a
# prompt.
@builtin(
    "read",
    replay="question",
    label="Ask: {question}",
    view="question",
    needs_notebook=True,
    structural=("answer", "selected"),
    core=("question", "options"),
)
def ask_user(
    ctx: Context,
    question: Name,
    options: Annotated[list[Name], Field(max_length=30)] | None = None,
    multiple: bool = False,
) -> Done:
    """Ask the person one question that the data cannot settle, such as which level is the
    control. Never use it to ask for permission.

    Args:
        options: Choices, the likeliest first. They can also answer in their own words.
        multiple: Whether they may choose several.
    """
    if ctx.person is None:
        raise UserError("Nobody is here to answer.", hint=_ASSUME)
    request = Request(
        kind="question",
        conversation_id=ctx.conversation_id,
        expires=time.time() + ctx.project.settings.approval_timeout,
        summary=ctx.redactor.text(question),
        tool=ask_user.name,
        options=list(dict.fromkeys(ctx.redactor.value(options or []))),
        multiple=multiple and bool(options),
    )
    answer = Requests(ctx.project).put_to(ctx.person, request)
    if answer is None:
        raise UserError("Nobody answered in time.", hint=_ASSUME)
    said = "; ".join(filter(None, [*answer.selected, answer.text]))
    if not said:
        raise UserError("The question was skipped.", hint=_ASSUME)
    result = {"answer": said} | ({"selected": answer.selected} if options else {})
    return Done(result, Effects(notes=[said]))
