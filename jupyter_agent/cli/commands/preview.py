from pathlib import Path
from typing import Any

import click

from jupyter_agent.cli.common import echo_json, echo_table, open_context
from jupyter_agent.errors import UserError
from jupyter_agent.tools.actions.corrections import forget_corrections, from_flags, save_correction
from jupyter_agent.tools.builtin.tables import read_file_by_id
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.wording import shortened, visible

WIDEST_CELL = 32
MOST_COLUMNS = 30


@click.command()
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print the preview as JSON.")
@click.option("--sheet", default="", help="Show only this sheet.")
@click.option("--rows", type=click.IntRange(0), default=5, help="How many rows to show.")
@click.option("--encoding", help="Such as cp1252.")
@click.option("--delimiter", help="One character, or tab or space.")
@click.option("--header", help="Its row from 1, rows such as 3,4, or none.")
@click.option("--range", help="The cells to read, such as B3:F40.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option("--dayfirst/--monthfirst", default=None, help="How to read 03/04/2025.")
@click.option(
    "--type",
    "types",
    multiple=True,
    metavar="COLUMN=TYPE",
    help="A column's type, such as zip=text. Repeat it for others.",
)
@click.option("--rename", multiple=True, metavar="OLD=NEW", help="Another name for a column.")
@click.option(
    "--orient", type=click.Choice(["columns", "index"]), help="What a JSON object's outer keys are."
)
@click.option(
    "--save",
    is_flag=False,
    flag_value="",
    default=None,
    metavar="[PATTERN]",
    help="Keep these options for this file, or for all that fit a pattern.",
)
@click.option("--forget", is_flag=True, help="Remove the corrections that are saved for this file.")
def preview(
    file: str, as_json: bool, sheet: str, rows: int, save: str | None, forget: bool, **flags: Any
) -> None:
    """Show a table's columns, types and first rows, and how it was read.

    FILE is a path, or a file's id. The other options override the reader's guesses.
    """
    ctx = open_context(confirmed=True)
    if (path := Path(file).absolute()).exists():
        file = str(path)
    ctx.admit(file)
    try:
        given = from_flags(flags)
    except UserError as error:
        raise click.UsageError(str(error)) from error
    if forget:
        done = call_tool(ctx, forget_corrections, {"file_id": file})
        click.echo(visible(done.checked()["message"]), err=as_json)
    if save is not None:
        correction = {"file_id": file, "files": save, "sheet": sheet, "options": given}
        done = call_tool(ctx, save_correction, correction)
        click.echo(visible(done.checked()["message"]), err=as_json)
    arguments = {"file_id": file, "sheet": sheet, "rows": rows, "options": given}
    result = call_tool(ctx, read_file_by_id, arguments).checked()
    if as_json:
        echo_json(result)
        return
    click.echo(visible(f"{result['file_id']}: {result['format']}, {result['size']:,} bytes"))
    if "sheets" not in result:
        click.echo("It is not a table.")
    for each in result.get("sheets", ()):
        _echo_sheet(each, named=len(result["sheets"]) > 1)


def _echo_sheet(sheet: dict[str, Any], *, named: bool) -> None:
    count = sheet["row_count"]
    length = f"{count:,}" if count is not None else f"at least {sheet['sampled_rows']:,}"
    size = f"Rows: {length}. Columns: {sheet['column_count']:,}."
    click.echo("\n" + visible(f"Sheet {sheet['name']}. {size}" if named else size))
    if columns := sheet["columns"][:MOST_COLUMNS]:
        rows = [[_short(row.get(name)) for name in columns] for row in sheet["rows"]]
        echo_table(list(map(_short, columns)), [sheet["types"][:MOST_COLUMNS], *rows])
    if len(sheet["columns"]) > MOST_COLUMNS:
        click.echo(f"These are the first {MOST_COLUMNS} columns; --json shows all.")
    if sheet["dialect"]:
        found = ", ".join(f"{name} {value!r}" for name, value in sheet["dialect"].items())
        click.echo(f"Read with {found}.")
    for warning in sheet["warnings"]:
        click.echo(visible(f"Warning: {warning}"))


def _short(value: object) -> str:
    return "" if value is None else shortened(str(value), WIDEST_CELL)
