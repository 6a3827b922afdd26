"""Reading and exporting a report from the panel."""

from jupyter_agent.errors import UserError
from jupyter_agent.project.references import Reference
from jupyter_agent.project.reports import reports
from jupyter_agent.reports.evidence import OpenReport
from jupyter_agent.reports.page import page
from jupyter_agent.reports.status import Status
from jupyter_agent.reports.text import ReportText
from jupyter_agent.server.handler import Handler, Json, route
from jupyter_agent.tools.actions.export import export_to
from jupyter_agent.tools.builtin.reports import get_report_context
from jupyter_agent.tools.dispatcher import call_tool


class ReadReport(Handler):
    @route
    def get(self) -> Json:
        ctx = self.context()
        # This call makes denials and the audit apply.
        asked = {"report_id": self.get_query_argument("report_id", "")}
        report_id = call_tool(ctx, get_report_context, asked).checked()["report_id"]
        opened = OpenReport.saved(Status(ctx.project), report_id)
        text = ReportText(opened, ctx.redactor)
        html, warnings = page(text)
        source = (
            self.place(ctx.project, ctx.project.root / opened.text_id)
            if opened.text
            else {"path": None}
        )
        return {"title": text.title, "html": html, "warnings": warnings, "text": source}


class ExportReport(Handler):
    @route
    def post(self) -> Json:
        """Export a report into its own folder, where it can replace only an earlier export."""
        ctx, body = self.context(), self.body()
        report_id = str(body.get("reference")).removeprefix("@report:")
        if (ending := body.get("format", "html")) not in ("html", "zip"):
            raise UserError('`format` must be "html" or "zip".')
        path = reports(ctx.project).path(report_id) / f"{report_id}.{ending}"
        result = export_to(ctx, str(Reference("report", report_id)), path)
        return self.place(ctx.project, path) | {"warnings": result["warnings"]}
