"""Reports: gathering results, and reading them to write from."""

import json

from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.guard.plan import Plan, Preview
from jupyter_agent.project.nodes import nodes
from jupyter_agent.project.references import parse_reference
from jupyter_agent.project.reports import TEXT_FILE, Item, Report, reports
from jupyter_agent.project.workflows import workflows
from jupyter_agent.reports.evidence import OpenReport
from jupyter_agent.reports.status import Status
from jupyter_agent.tools.arguments import ReportId
from jupyter_agent.tools.calls import Action, Done
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin


@builtin("write", replay="make", makes="report", destructive=True)
def save_report(ctx: Context, title: str, items: list[Item], report_id: ReportId = "") -> Action:
    """Gather results for a report, then call get_report_context.

    Args:
        items: Each has `name` and one other field.
        report_id: Replaces that report's title and items.
    """
    catalog = reports(ctx.project)
    title = " ".join(title.split()) or (report_id and catalog.get(report_id).title)
    if not (title and items):
        raise UserError("A report needs a title and at least one item.")
    report = Report(title=title, items=[_checked(ctx, item) for item in items], template=True)
    if report_id:
        before = catalog.get(report_id)
        report.basis, report.template = before.basis, before.template

    def perform() -> Done:
        if report_id:
            catalog.save(report_id, report)
        saved = report_id or catalog.create(report.title, report)
        result = {
            "report_id": saved,
            "path": str(catalog.path(saved)),
            "output_path": str(catalog.path(saved) / TEXT_FILE),
            "message": "Next, call get_report_context.",
        }
        return Done.on("report", saved, result)

    listed = [item.model_dump(exclude_none=True) for item in report.items]
    preview = Preview("Items", json.dumps(listed, indent=2, ensure_ascii=False), "json")
    return Action(
        Plan(frozenset({"write"}), f"Save the report {report.title}", (preview,)), perform
    )


@builtin(
    "read",
    replay="report",
    label="Gather the results for the report {report_id}",
    evidence=("context",),
    subagents=("review",),
)
def get_report_context(ctx: Context, report_id: ReportId) -> Done:
    """Get a report's results and the file to write it to. Call it before you write or revise a
    report, then use write_file.
    """
    from jupyter_agent.reports.context import report_context

    opened = OpenReport.saved(Status(ctx.project), report_id, ctx.own_runs)
    context = report_context(opened, ctx.redactor, shares_data=True)
    discreet = ""
    if not ctx.checkpoint.shares_data:
        discreet = report_context(opened, ctx.redactor, shares_data=False)
    result = {
        "report_id": report_id,
        "output_path": str(ctx.project.root / opened.text_id),
        "context": Quoting(context, discreet),
    }
    return Done.on("report", report_id, result)


def _checked(ctx: Context, item: Item) -> Item:
    """Check that an item's source exists, and return the item with that source's plain id."""
    project, kind, source = ctx.project, item.source_type, item.source
    if kind == "content":
        return Item(name=item.name, content=source)
    if kind == "file":
        return Item(name=item.name, file_id=_file_id(ctx, source))
    if (reference := parse_reference(source)) and reference.kind == kind:
        source = reference.id
    (nodes if kind == "analysis_node" else workflows)(project).require(source)
    return Item(name=item.name, **{f"{kind}_id": source})


def _file_id(ctx: Context, value: str) -> str:
    files = ctx.project.files
    file_id = files.normal_id(ctx.file_id(value))
    if not ctx.readable(value).is_file():
        raise UserError(f"`{file_id}` is a folder.", hint="Name a file, or a node.")
    if file_id.startswith(("/", "~/")):
        raise UserError(
            f"`{file_id}` is outside the project, so no clone would find it.",
            hint="Copy it in with add_file_to_dataset.",
        )
    return ctx.following_latest(file_id)
