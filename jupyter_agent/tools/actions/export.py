"""`export`, as one call through the dispatcher."""

from pathlib import Path

from jupyter_agent.errors import UserError
from jupyter_agent.guard.plan import Plan
from jupyter_agent.project.storage import replacing
from jupyter_agent.reports.archive.packing import pack
from jupyter_agent.reports.evidence import OpenReport
from jupyter_agent.reports.page import page
from jupyter_agent.reports.status import Status
from jupyter_agent.reports.text import ReportText
from jupyter_agent.tools.calls import Action, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import internal
from jupyter_agent.tools.dispatcher import call_tool


def export_to(ctx: Context, reference: str, path: Path, *, with_inputs: bool = True) -> Result:
    """Write a page or an archive atomically. The path's suffix says which."""
    return call_tool(
        ctx, export, {"reference": reference, "path": str(path), "with_inputs": with_inputs}
    ).checked()


@internal("write")
def export(ctx: Context, reference: str, path: str, with_inputs: bool) -> Action:
    target = Path(path)
    is_archive = target.suffix.lower() == ".zip"
    if not is_archive and target.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{path} must end in .html, for a page, or in .zip, for an archive.")
    text = ReportText(OpenReport.of(Status(ctx.project), reference, ctx.own_runs), ctx.redactor)

    def perform() -> Result:
        if not target.parent.is_dir():
            raise UserError(f"There is no folder {target.parent}.")
        with replacing(target) as file:
            if is_archive:
                return vars(pack(text, file, with_inputs=with_inputs))
            html, notices = page(text, with_inputs=with_inputs)
            file.write(html.encode())
            return {"warnings": notices}

    return Action(Plan(frozenset(), f"Export {reference} to {path}"), perform)
