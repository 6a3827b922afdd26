"""A database's tables, or one of them in full."""

from jupyter_agent.notebook.cell import Cell
from jupyter_agent.rendering.block import Block
from jupyter_agent.rendering.parts import heading_block, quiet_block
from jupyter_agent.rendering.tables import listing_block
from jupyter_agent.tools.builtin.databases import describe_database
from jupyter_agent.tools.calls import Result
from jupyter_agent.wording import counted


def show_database(cell: Cell, reference: str, table: str = "") -> None:
    """Show a database's tables. `table` is one table's name, or words to search for."""
    result = cell.call(describe_database, database=reference, table=table)
    heading = heading_block(result["database"], f"{result['dialect']} {result['version']}".strip())
    if "table" not in result:
        cell.output.add(heading, *_tables(result))
        return
    page = result
    while "next_page" in page:
        page = cell.call(describe_database, database=reference, table=table, page=page["next_page"])
        result["columns"] += page["columns"]
    cell.output.add(*_table(result))


def _tables(result: Result) -> list[Block]:
    tables, total = result["tables"], result["total"]
    fields = {"name": "name", "kind": "kind", "estimated_rows": "rows, about", "columns": "columns"}
    if any("comment" in each for each in tables):
        fields["comment"] = "comment"
    rows = [[each.get(key, "") for key in fields] for each in tables]
    extent = counted(total, "table")
    extent = extent if total == len(rows) else f"{len(rows)} of {extent}"
    return [
        *([quiet_block(result["description"])] if "description" in result else []),
        listing_block(list(fields.values()), rows, extent),
        quiet_block("To see one table, or to search, add --table NAME."),
    ]


def _table(result: Result) -> list[Block]:
    def keys(name: str) -> str:
        found = ["primary"] * (name in result["primary_key"])
        for key in (each for each in result["unique"] if name in each):
            others = ", ".join(each for each in key if each != name)
            found.append(f"unique with {others}" if others else "unique")
        for key in result["foreign_keys"]:
            pairs = zip(key["columns"], key["references"], strict=False)
            found += [
                f"→ {key['table']}.{referenced}" for column, referenced in pairs if column == name
            ]
        return "; ".join(found)

    rows = [
        [c["name"], c["type"], "yes" * c["nullable"], keys(c["name"]), c.get("comment", "")]
        for c in result["columns"]
    ]
    estimate = result["estimated_rows"]
    size = "" if estimate is None else f"about {counted(estimate, 'row')}"
    names = ["column", "type", "may be null", "keys", "comment"]
    return [
        heading_block(result["table"], f"{result['kind']} in {result['database']}", size),
        *([quiet_block(result["comment"])] if result["comment"] else []),
        listing_block(names, rows, counted(len(rows), "column")),
    ]
