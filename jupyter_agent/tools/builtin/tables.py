"""Previewing a table."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from jupyter_agent.databases.connections import FILE_DIALECTS
from jupyter_agent.errors import Quoting, UserError
from jupyter_agent.tables import (
    ReadOptions,
    SheetPreview,
    TableError,
    file_format,
    is_table,
    preview_file,
)
from jupyter_agent.tools.calls import Done, Result
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.definition import builtin

MOST_ROWS = 1000
LAZY_BYTES = 500 * 10**6
_NOT_A_TABLE = (
    "This is not a table. Look at text or an image with view_file, or give the file to a script "
    "as a `file` input."
)


@builtin(
    "read",
    replay="preview",
    label="Preview {file_id}",
    view="table",
    file_argument="file_id",
    evidence=("sheets", "size", "message"),
    subagents=("explore", "review"),
    structural=("dialect", "column_count", "sampled_rows"),
    core=("file_id", "sheet", "rows"),
)
def read_file_by_id(
    ctx: Context,
    file_id: str,
    sheet: str = "",
    rows: Annotated[int, Field(ge=0)] = 5,
    options: ReadOptions | None = None,
) -> Done:
    """Preview a table (text, workbook, zip, Parquet, Feather, JSON, Stata, SPSS, SAS) before
    writing code for it: each sheet's columns, types, first rows and warnings. Heed the warnings.
    If a guess is wrong, call again with `options`, such as one of the `remedies`, and give the
    same ones in the script's `table` input. Give no option that the reader has found by itself.
    """
    result = _preview(ctx, file_id, sheet, rows, options)
    return Done.on("file", result["file_id"], result)


def _preview(
    ctx: Context, file_id: str, sheet: str, rows: int, options: ReadOptions | None
) -> Result:
    real = ctx.readable(file_id)
    files = ctx.project.files
    result: Result = {
        "file_id": files.normal_id(ctx.file_id(file_id)),
        "file_name": real.name,
        "file_path": str(real),
        "format": file_format(real),
        "size": real.stat().st_size,
    }
    if result["format"] in FILE_DIALECTS:
        return result | {"message": "This is a database: list its tables with describe_database."}
    not_a_table = "This is a folder: use list_files." if real.is_dir() else _NOT_A_TABLE
    expected = is_table(real) or (real.is_file() and bool(options and options.model_fields_set))
    # Only a whole JSON file shows whether it holds a table.
    if not expected and result["format"] != "json":
        return result | {"message": not_a_table}
    try:
        preview = preview_file(real, sheet, min(rows, MOST_ROWS), options, root=ctx.project.root)
    except TableError as error:
        if not expected:
            return result | {"message": not_a_table}
        raise UserError(str(error), discreet=error.discreet, **result) from error
    result |= {"format": preview.format, "sheets": [_described(each) for each in preview.sheets]}
    if len(preview.sheets) > 1:
        result["default_sheet"] = preview.main
    if rows > MOST_ROWS:
        result["message"] = f"A preview has at most {MOST_ROWS} rows. A script can read them all."
    if advice := advice_on_size(real):
        result["message"] = f"{result.get('message', '')} {advice}".strip()
    return result


def advice_on_size(path: Path) -> str:
    """Return advice for a table that may not fit in a script's memory, or else ""."""
    is_packed = path.suffix.lower() in (".parquet", ".gz", ".bz2", ".xz", ".zip")
    if path.stat().st_size * (5 if is_packed else 1) < LAZY_BYTES or not is_table(path):
        return ""
    return (
        'It may not fit in memory, so give it as {"file": ID, "lazy": true}, and scan the Parquet '
        "file whose path the script then gets, with DuckDB, polars or pyarrow."
    )


def _described(sheet: SheetPreview) -> Result:
    """Describe a sheet. Each text that may quote a cell also gets a wording without data."""
    warnings = [Quoting(notice.text, notice.discreet) for notice in sheet.warnings]
    result = sheet.as_dict() | {
        "columns": list(map(Quoting, sheet.columns, sheet.discreet_columns)),
        "warnings": warnings,
    }
    if remedies := [dict(each) for notice in sheet.warnings for each in notice.remedies]:
        result["remedies"] = remedies
    if not sheet.header_is_certain:
        result["message"] = Quoting(
            "Nothing proves that the header is not a row of data; check the names.",
            "The names are withheld, because the header could be a row of data. Choose columns "
            "by position, or ask the user for their names.",
        )
    return result
