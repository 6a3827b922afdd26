"""Find the tables in a JSON object: lists of records, and each way that pandas writes a frame."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from jupyter_agent.tables.header import unique_names
from jupyter_agent.tables.results import Notice

# Records, or an object of objects whose outer keys name either the columns or the rows.
Content = list[Any] | dict[str, dict[str, Any]]

DEEPEST = 4


def tables_within(document: Any, prefix: str = "") -> dict[str, Content]:
    if not isinstance(document, dict):
        return {}
    if (records := _split_records(document)) is not None:
        return {prefix: records}
    tables: dict[str, Content] = {}
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            tables[prefix + key] = value
        elif prefix.count(".") < DEEPEST and isinstance(value, dict):
            tables |= tables_within(value, f"{prefix}{key}.") if len(value) < 50 else {}
    if f"{prefix}schema.fields" in tables and document.keys() == {"schema", "data"}:
        # The orientation `table`, whose schema only describes the records.
        del tables[f"{prefix}schema.fields"]
        return tables
    if prefix or not document or (tables and len(document) == 1):
        return tables
    whole = _whole_table(document)
    if not tables or not whole:
        return tables or whole
    # The lists that were found may be mere cells of a table that has plain values too.
    is_plain = [not isinstance(cell, dict | list) for cell in _cells(document)]
    if not any(is_plain):
        return tables
    return whole | tables if sum(is_plain) * 2 > len(is_plain) else tables | whole


def _cells(document: dict[str, Any]) -> Iterator[Any]:
    for part in document.values():
        yield from part.values() if isinstance(part, dict) else part if type(part) is list else ()


def _whole_table(document: dict[str, Any]) -> dict[str, Content]:
    """Return the object itself as a table with no name, if it has the shape of one."""
    values = list(document.values())
    if all(isinstance(each, list) for each in values) and len(set(map(len, values))) == 1:
        return {"": [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]}
    if all(isinstance(each, dict | list) for each in values):
        values = [
            {str(n): v for n, v in enumerate(e)} if isinstance(e, list) else e for e in values
        ]
        # Settings are objects of objects too, but their parts have different keys.
        shared = sum(each.keys() == values[0].keys() for each in values) * 2 > len(values)
        return {"": dict(zip(document, values, strict=True))} if shared and values[0] else {}
    # This may be a series. Text values under word keys are more likely to be settings.
    numeric = set(map(type, values)) <= {int, float, type(None)}
    if len(values) > 1 and (numeric or _row_label_score(document)):
        return {"": _labelled(list(document), [{"value": each} for each in values])}
    return {}


def records_of_object(
    document: dict[str, dict[str, Any]], orient: str | None, warnings: list[Notice]
) -> list[Any]:
    inner = list(dict.fromkeys(key for part in document.values() for key in part))
    if orient is None:
        # A column has one type, and rows are more often numbered or dated than columns are.
        by_types = _mixed(part.values() for part in document.values()) - _mixed(
            [part.get(key) for part in document.values()] for key in inner
        )
        as_rows = by_types or _row_label_score(document) - _row_label_score(inner)
        orient = "index" if as_rows > 0 else "columns"
        if as_rows > 0 and not by_types and not _are_row_numbers(list(document)):
            wording = "Each outer key of the JSON was read as a row. "
            wording += "If those are the columns, set `orient` to columns."
            warnings.append(Notice.of(wording, orient=["columns", "index"]))
        elif not as_rows:
            wording = (
                "Each outer key of the JSON was read as a column, as pandas writes by default. "
            )
            wording += "If those are the rows, set `orient` to index."
            warnings.append(Notice.of(wording, orient=["index", "columns"]))
    if orient == "index":
        return _labelled(list(document), list(document.values()))
    return _labelled(
        inner, [{name: part.get(key) for name, part in document.items()} for key in inner]
    )


def _mixed(groups: Iterable[Iterable[Any]]) -> bool:
    """Whether any group holds values of two types. pandas writes a float with its point."""
    return any(len(set(map(type, group)) - {type(None)}) > 1 for group in groups)


def _row_label_score(keys: Iterable[str]) -> int:
    """Score keys as row labels: 2 for row numbers, 1 for dates or numbers but years, else 0."""
    keys = list(keys)
    if _are_row_numbers(keys):
        return 2
    return all(re.fullmatch(r"(?!(?:19|20)\d\d$)\d+|\d{4}-\d\d-\d\dT.*", key) for key in keys)


def _split_records(document: dict[str, Any]) -> list[Any] | None:
    """Return the records of a frame or series in pandas' `split` orientation, or else None."""
    names, index, data = document.get("columns"), document.get("index"), document.get("data")
    if data is None and isinstance(names, list) and all(type(name) is str for name in names):
        data = document.get("rows")
    if not isinstance(data, list):
        return None
    if document.keys() == {"name", "index", "data"} and not isinstance(document["name"], list):
        names, data = [document["name"] or "value"], [[value] for value in data]
    if not isinstance(names, list) or not all(type(row) is list for row in data):
        return None
    spelled = [" ".join(map(str, name)) if isinstance(name, list) else str(name) for name in names]
    # A value that has no name must not be lost either.
    names = unique_names(spelled + [""] * (max(map(len, data), default=0) - len(spelled)))
    records = [dict(zip(names, row, strict=False)) for row in data]
    return (
        _labelled(index, records)
        if isinstance(index, list) and len(index) == len(data)
        else records
    )


def _labelled(index: list[Any], records: list[dict[str, Any]]) -> list[Any]:
    """Put each record's index labels first, unless those only count the rows."""
    if _are_row_numbers(index):
        return records
    if all(isinstance(label, str) and re.fullmatch(r"0|-?[1-9]\d{0,17}", label) for label in index):
        index = list(map(int, index))  # A key is always text, whatever the label was.
    levels = [label if isinstance(label, list) else [label] for label in index]
    count = max(map(len, levels))
    taken = list(dict.fromkeys(key for record in records for key in record))
    names = unique_names(taken + ["index"] * count)[-count:]
    return [
        dict(zip(names, labels, strict=False)) | record
        for labels, record in zip(levels, records, strict=True)
    ]


def _are_row_numbers(labels: list[Any]) -> bool:
    return all(label in (number, str(number)) for number, label in enumerate(labels))
