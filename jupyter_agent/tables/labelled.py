"""Read the files of Stata, SPSS and SAS, with the labels of their variables and values."""

import json
import pickle
import re
import subprocess
import sys
from collections.abc import Mapping
from datetime import date, timedelta
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from jupyter_agent.tables import limits, readstat
from jupyter_agent.tables.assemble import first_warnings
from jupyter_agent.tables.columnar import with_options
from jupyter_agent.tables.formats import PACKAGES, Source
from jupyter_agent.tables.options import ReadOptions
from jupyter_agent.tables.results import LoadedTable, Notice, TableError, quote

_SAMPLE_ROWS = 2000
_STANDARD_FORMAT = re.compile(
    r"\$?(?:|F|Z|BEST|CHAR|COMMA|DOLLAR|PERCENT|.*(?:DATE|TIME|YY|8601).*)[\d.]*", re.IGNORECASE
)


def read_labelled(source: Source, kind: str, rows: int | None, options: ReadOptions) -> LoadedTable:
    limit = 0 if rows is None else max(rows, _SAMPLE_ROWS)
    data, meta = _read(source, kind, limit, options.encoding)
    value_labels = meta.variable_value_labels
    limits.check_columns(len(data))
    warnings: list[Notice] = []
    columns = []
    for position, (name, values) in enumerate(data.items(), 1):
        labels, remarks = value_labels.get(name, {}), []
        declared = [*meta.missing_ranges.get(name, ()), *meta.missing_user_values.get(name, ())]
        if unknown := {value for value in set(values) if _is_declared_missing(value, declared)}:
            values = [None if value in unknown else value for value in values]
            remarks.append(("has values that the file declares missing{}, now missing.", unknown))
        if kind == "dta" and not labels:
            values = _period_starts(values, meta.original_variable_types.get(name) or "")
        column = pa.array(values, from_pandas=True)
        codes = set(column.unique().drop_null().to_pylist())
        forced = (options.types or {}).get((options.rename or {}).get(name, name), "text")
        if (named := codes & labels.keys()) and forced == "text":
            if len({labels[code] for code in named}) == len(codes):
                column = _categories(column, labels, unknown)
            else:
                problem = "keeps its codes, since not each has a label of its own{}."
                remarks.append((problem, named))
        for wording, shown in remarks:
            examples = (
                f"{str(code).removesuffix('.0')} {labels.get(code, '')}".strip()
                for code in sorted(shown, key=str)
            )
            notice = Notice.of(wording, ", ".join(examples))
            warnings.append(
                Notice(f"Column {quote(name)} {notice}", f"Column {position} {notice.discreet}")
            )
        columns.append(column)
    table = pa.Table.from_arrays(columns, names=list(data))
    complete = not limit or len(table) < limit
    loaded = with_options(LoadedTable(table, complete=complete), options)
    if kind == "sas7bdat" and not source.catalog and meta.variable_to_label:
        warnings += _catalog_wanted(meta.variable_to_label)
    loaded.warnings[:0] = first_warnings(warnings)
    names = dict(zip(data, loaded.table.column_names, strict=True))
    notes = {
        "labels": {names[k]: text for k, text in meta.column_names_to_labels.items() if text},
        "value_labels": {
            names[k]: list(pairs.items()) for k, pairs in value_labels.items() if k in names
        },
    }
    loaded.table = loaded.table.replace_schema_metadata({"variable_labels": json.dumps(notes)})
    return loaded


def _read(
    source: Source, kind: str, limit: int, encoding: str | None
) -> tuple[dict[str, list[Any]], SimpleNamespace]:
    """Return the columns and the file's metadata."""
    if not find_spec("pyreadstat"):
        package = f"it is a {PACKAGES[kind]} file"
        raise TableError(f"{package}; to read it, install the package pyreadstat")
    arguments = [kind, str(limit), encoding or "", str(source.catalog or "")]
    command = [sys.executable, "-P", readstat.__file__, *arguments]
    with source.path.open("rb") as file:
        given: Any = {"input": source.read()} if source.compression else {"stdin": file}
        done = subprocess.run(command, capture_output=True, **given)
    if done.returncode:
        problem = f"it is a truncated or damaged {PACKAGES[kind]} file"
        raise TableError(f"{problem}, or needs another `encoding`")
    data, meta = pickle.loads(done.stdout)
    return data, SimpleNamespace(**meta)


def _period_starts(values: list[Any], form: str) -> list[Any]:
    """Convert Stata's counts of periods since 1960 to dates, which pyreadstat does not do."""
    if not (found := re.match(r"%-?t([wmqh])", form)):
        return values
    per_year = {"w": 52, "m": 12, "q": 4, "h": 2}[found[1]]

    def start(count: float) -> date:
        years, period = divmod(int(count), per_year)
        if found[1] == "w":
            return date(1960 + years, 1, 1) + timedelta(weeks=period)
        return date(1960 + years, 1 + period * 12 // per_year, 1)

    try:
        return [None if value is None else start(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        return values  # The format was put on something that is no count of periods.


def _is_declared_missing(value: Any, declared: list[Any]) -> bool:
    """Whether a value is declared missing. SPSS declares ranges; Stata and SAS use letters."""
    for each in declared:
        low, high = (each["lo"], each["hi"]) if isinstance(each, dict) else (each, each)
        if (
            value is not None
            and isinstance(value, str) == isinstance(low, str)
            and low <= value <= high
        ):
            return True
    return False


def _categories(codes: pa.Array, labels: Mapping[Any, str], missing: set[Any]) -> pa.Array:
    """The labels, as categories in the order of their codes."""
    textual = pa.types.is_string(codes.type)
    order = sorted(c for c in labels if c not in missing and isinstance(c, str) == textual)
    names = list(dict.fromkeys(labels[code] for code in order))
    places = {code: names.index(labels[code]) for code in order}
    indices = pa.array(map(places.get, codes.to_pylist()), pa.int32())
    return pa.DictionaryArray.from_arrays(indices, pa.array(names, pa.large_string()))


def _catalog_wanted(formats: Mapping[str, str]) -> list[Notice]:
    own = [name for name, form in formats.items() if not _STANDARD_FORMAT.fullmatch(form)]
    wording = "Some columns{} may have labels for their values, which SAS keeps in a catalog. "
    wording += "To read them, put its .sas7bcat file beside this one, with the same name."
    return [Notice.of(wording, ", ".join(own))] if own else []
