"""A report, its export, and where an output came from."""

from argparse import Namespace
from pathlib import Path

from jupyter_agent.notebook.cell import Cell
from jupyter_agent.notebook.views.files import LARGEST_EMBEDDED
from jupyter_agent.project.references import Reference
from jupyter_agent.rendering.block import Block, Link
from jupyter_agent.rendering.parts import heading_block, quiet_block, step_block, warning_block
from jupyter_agent.rendering.tables import listing_block
from jupyter_agent.reports import contents, lineage
from jupyter_agent.reports.body import Body
from jupyter_agent.reports.evidence import OpenReport
from jupyter_agent.reports.methods import Stage, stages
from jupyter_agent.reports.status import Status
from jupyter_agent.reports.text import ReportText
from jupyter_agent.runs.records import LOG_FILE, Run
from jupyter_agent.tools.actions.export import export_to
from jupyter_agent.tools.builtin.reports import get_report_context
from jupyter_agent.wording import size

MOST_STAGES = 20
MOST_INPUTS = 10


def show_report(cell: Cell, report_id: str) -> None:
    """Show a report's text or, if it has none yet, the results that it will be written from."""
    # This call applies the policy, and is audited.
    cell.call(get_report_context, report_id=report_id)
    opened = OpenReport.saved(Status(cell.project), report_id, cell.context().own_runs)

    def href(file_id: str) -> str:
        real = contents.find(cell.project, file_id)
        return cell.link(real).href if real else ""

    text = ReportText(opened, cell.redactor)
    body = Body(text, LARGEST_EMBEDDED, href)
    reference = Reference("report", report_id)
    if not opened.text:
        next_step = f"It has no text yet. Have it written with: `%agent write {reference}`"
    elif text.outdated:
        next_step = f"Have it written again with: `%agent --fresh write {reference}`"
    else:
        next_step = f"Make a page to send with: `%agent_export {reference} -o {report_id}.html`"
    title = cell.link(opened.text_id if opened.text else opened.folder_id, text.title)
    notices = map(warning_block, body.notices)
    cell.output.add(heading_block(title, "report"), *notices, body.block(), quiet_block(next_step))


def export(cell: Cell, options: Namespace) -> None:
    """Run `%agent_export`. A relative path starts at the kernel's folder, as in any cell."""
    path = Path(options.output).expanduser().absolute()
    result = export_to(cell.context(), options.reference, path, with_inputs=not options.no_inputs)
    for warning in result["warnings"]:
        cell.warn(warning)
    notes: list[str | Link] = [cell.link(path.resolve(), options.output), size(path.stat().st_size)]
    remarks = [f"Fingerprint: {result['fingerprint']}"] if "fingerprint" in result else []
    cell.output.add(step_block("done", f"Exported {options.reference}", notes, remarks=remarks))


def show_lineage(cell: Cell, real: Path) -> None:
    """Trace a run's output back to the raw inputs. Show nothing for any other file."""
    project = cell.project
    run = lineage.maker(project, project.files.id_of(real))
    if run is None:
        return
    status = Status(project)
    runs = lineage.with_upstream(project, [run])
    steps = stages(project, runs)[::-1]
    blocks = [heading_block("Where it came from")]
    if warning := _staleness_warning(status, run):
        blocks.append(warning_block(warning))
    blocks += (_stage_block(cell, each) for each in steps[:MOST_STAGES])
    if earlier := steps[MOST_STAGES:]:
        blocks.append(quiet_block(f"And {len(earlier):,} earlier steps."))
    if inputs := lineage.raw_inputs(runs):
        rows = [
            [
                cell.link(project.files.locate(each.file_id), each.file_id),
                size(each.size),
                each.sha256[:12],
                lineage.since(project, each, status.hashes) or "unchanged",
            ]
            for each in inputs[:MOST_INPUTS]
        ]
        more = f"And {len(inputs) - len(rows):,} more." if inputs[MOST_INPUTS:] else ""
        blocks.append(listing_block(["raw input", "size", "SHA-256", "now"], rows, more))
    cell.output.add(*blocks)


def _staleness_warning(status: Status, run: Run) -> str:
    [node] = status.of([run.node_id]).values()
    if run.status != "success":
        return f"The run that left it {'did not succeed' if run.ended else 'has not ended'}."
    if node.run and node.run.id != run.id:
        return f"This is from an earlier run of `{run.node_id}`."
    return f"This is stale: {node.stale}." if node.stale else ""


def _stage_block(cell: Cell, stage: Stage) -> Block:
    run, facts = stage.run, stage.facts
    return step_block(
        "done" if run.status == "success" else "aside",
        stage.title,
        [stage.what, facts["Ran"], cell.link(f"{run.folder_id}/{LOG_FILE}", "log")],
        remarks=[facts["Inputs"], facts["Environment"]],
        folded=stage.code,
    )
