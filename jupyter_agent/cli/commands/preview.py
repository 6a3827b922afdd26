from pathlib import Path
from typing import Any

import click

from jupyter_agent.cli.common import echo_json, echo_table, open_context
from jupyter_agent.tools.builtin.tables import read_file_by_id
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.wording import shortened, visible

WIDEST_CELL = 32
MOST_COLUMNS = 30


def _header(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if text.lower() in ("none", "false", "no"):
        return False
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("give a row such as 3, rows such as 3,4, or none") from None


def _types(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> Any:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("give a column and its type, as in zip=text")
    return dict(pair.rsplit("=", 1) for pair in pairs) or None


@click.command()
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print the preview as JSON.")
@click.option("--sheet", default="", help="Show only this sheet.")
@click.option("--rows", type=click.IntRange(0), default=5, help="How many rows to show.")
@click.option("--encoding", help="Such as cp1252.")
@click.option("--delimiter", help="One character, or tab or space.")
@click.option("--header", callback=_header, help="Its row from 1, rows such as 3,4, or none.")
@click.option("--range", help="The cells to read, such as B3:F40.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option("--dayfirst/--monthfirst", default=None, help="How to read 03/04/2025.")
@click.option(
    "--type",
    "types",
    multiple=True,
    callback=_types,
    metavar="COLUMN=TYPE",
    help="A column's type, such as zip=text. Repeat it for others.",
)
def preview(file: str, as_json: bool, sheet: str, rows: int, **options: Any) -> None:
    """Show a table's columns, types and first rows, and how it was read.

    FILE is a path, or a file's id. The other options override the reader's guesses.
    """
    ctx = open_context(confirmed=True)
    if (path := Path(file).absolute()).exists():
        file = str(path)
    ctx.admit(file)
    given = {name: value for name, value in options.items() if value is not None}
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
