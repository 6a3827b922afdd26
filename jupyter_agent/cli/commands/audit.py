import sys
from collections import defaultdict
from collections.abc import Mapping

import click

from jupyter_agent.cli.common import echo_json, echo_table, open_context, open_project
from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.tools.builtin.permissions import verify_audit_chain
from jupyter_agent.tools.dispatcher import call_tool


@click.group(invoke_without_command=True)
@click.option(
    "--last", metavar="N", type=click.IntRange(0), default=50, help="How many entries; 0 for all."
)
@click.option("--json", "as_json", is_flag=True, help="Print whole entries, as JSON.")
@click.pass_context
def audit(context: click.Context, last: int, as_json: bool) -> None:
    """Show who did what in this project."""
    if context.invoked_subcommand:
        return
    entries = AuditChain(open_project()).entries(last or -1)
    if as_json:
        echo_json(entries)
    elif not entries:
        click.echo("You have no audit entries in this project.")
    else:
        header = ("#", "UTC", "USER", "WAY IN", "TOOL", "CODE", "DECISION", "BY", "OUTCOME", "WHAT")
        echo_table(header, [_row(defaultdict(str, entry)) for entry in entries])


def _row(entry: Mapping[str, object]) -> tuple[object, ...]:
    """Return an entry's row for the table. An entry that was tampered with may lack any field."""
    return (
        entry["number"],
        str(entry["time"])[:19].replace("T", " "),
        entry["user"],
        entry["way_in"],
        entry["tool"],
        str(entry["code_hash"])[:8],
        f"{entry['decision']} ({entry['rule']})",
        entry["decided_by"],
        entry["outcome"],
        entry["summary"] if entry["summary"] and entry["rule"] != "path" else entry["reason"],
    )


@audit.command()
def verify() -> None:
    """Find an edited, removed or reordered entry. Exits 1 if there is one."""
    result = call_tool(open_context(confirmed=True), verify_audit_chain).checked()
    click.echo(f"{'Intact' if result['ok'] else 'Broken'}: {result['message']}")
    sys.exit(0 if result["ok"] else 1)
