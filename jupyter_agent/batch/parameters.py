"""Giving a notebook's parameters new values, each of the type that it has in the notebook."""

import ast
import datetime
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from nbformat import NotebookNode

from jupyter_agent.errors import UserError, suggest
from jupyter_agent.project.io_schema import literal, typed_list
from jupyter_agent.wording import listed

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# A parameter that is None or computed gets its type from its annotation, by way of these example
# values.
_EXAMPLES = {
    "str": "''",
    "int": "0",
    "float": "0.0",
    "bool": "False",
    "dict": "{}",
    "list": "[]",
    "tuple": "()",
}
_FROM_TEXT = {"Path", "PurePath", "Timestamp", "Period", "Decimal", "datetime64", "to_datetime"}
_DATES = {"date", "datetime"}
_UNKNOWN = ast.Constant(None)
_MAGIC = re.compile(r"^[%!]", re.MULTILINE)


def set_parameters(notebook: NotebookNode, typed: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Write the values into the cell tagged `parameters`, and return each as display text.

    papermill would add a cell below, which leaves `path = f"{month}.csv"` at the old month.
    """
    cells = [cell for cell in notebook.cells if _has_tag(cell, "parameters")]
    if not typed:
        return {}
    if not cells:
        raise UserError(
            "The notebook has no cell tagged `parameters`, so it takes no values.",
            hint="In JupyterLab, add that tag in the Property Inspector, on the right.",
        )
    # An earlier run's values would overrule these.
    notebook.cells = [cell for cell in notebook.cells if not _has_tag(cell, "injected-parameters")]
    found = {
        name: (cell, each) for cell in cells[::-1] for name, each in _assignments(cell).items()
    }
    if unknown := next((name for name in typed if name not in found), None):
        raise UserError(
            f"The notebook has no parameter `{unknown}`.",
            hint=suggest(unknown, found) or f"It has: {listed(found, 20) or 'none'}.",
        )
    worded = {}
    for name, texts in typed.items():
        cell = found[name][0]
        assignment = _assignments(cell)[name]  # Its place moves with each value that is written.
        assert assignment.value
        try:
            source = _source(assignment, texts)
        except ValueError as error:
            raise UserError(f"The parameter `{name}` {error}.") from error
        cell.source = _replaced(cell.source, assignment.value, source)
        worded[name] = ", ".join(texts)
    return worded


def _has_tag(cell: NotebookNode, tag: str) -> bool:
    return cell.cell_type == "code" and tag in cell.metadata.get("tags", ())


def _assignments(cell: NotebookNode) -> dict[str, ast.Assign | ast.AnnAssign]:
    """Return the assignment that gives each name its value: the last that does not read it."""
    try:
        statements = ast.parse(_MAGIC.sub("#", cell.source)).body
    except SyntaxError as error:
        raise UserError(f"The parameters cell has a mistake in line {error.lineno}.") from error
    found: dict[str, ast.Assign | ast.AnnAssign] = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name), value=ast.expr()):
                used = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
                if name not in found or sum(each.id == name for each in used) == 1:
                    found[name] = statement
    return found


def _source(assignment: ast.Assign | ast.AnnAssign, texts: Sequence[str]) -> str:
    """Return the Python source of a parameter's new value."""
    old = _example(assignment)
    if isinstance(old, ast.List | ast.Tuple | ast.Set):
        items = f"[{', '.join(_items(next(iter(old.elts), _UNKNOWN), texts))}]"
        return items if isinstance(old, ast.List) else f"{type(old).__name__.lower()}({items})"
    if len(texts) > 1:
        raise ValueError(f"takes one value, and was given {len(texts)}")
    return _like(old, texts[0])


def _example(assignment: ast.Assign | ast.AnnAssign) -> ast.expr:
    """Return an expression of the parameter's type. An annotation tells what the value doesn't."""
    assert assignment.value
    if isinstance(assignment, ast.AnnAssign) and _literal(assignment.value) in (None, [], ()):
        words = re.findall(r"[\w.]+", ast.unparse(assignment.annotation))
        if kinds := [ast.parse(e, mode="eval").body for e in map(_example_of, words) if e]:
            if isinstance(kinds[0], ast.List | ast.Tuple):
                kinds[0].elts = kinds[1:2]
            return kinds[0]
    match assignment.value:
        case ast.ListComp() | ast.Call(ast.Name("list" | "sorted")):
            return ast.List([], ast.Load())
        case ast.Call(ast.Attribute(_, "split")):
            return ast.List([ast.Constant("")], ast.Load())
    return assignment.value


def _example_of(type_name: str) -> str:
    last = type_name.rpartition(".")[2]
    if last in _FROM_TEXT or last in _DATES:
        return f"{type_name}()"
    return _EXAMPLES.get(last.lower(), "")


def _like(old: ast.expr, text: str) -> str:
    """Return the source of one value that has the type of an expression."""
    if isinstance(old, ast.Call):
        maker = ast.unparse(old.func)
        owner = re.sub(r"\.(today|now|fromisoformat)$", "", maker)
        if owner.rpartition(".")[2] in _FROM_TEXT:
            return f"{owner}({text!r})"
        if owner.rpartition(".")[2] in _DATES:
            with suppress(ValueError):
                datetime.datetime.fromisoformat(text)
                return f"{owner}.fromisoformat({text!r})"
            raise ValueError(f"takes a date such as 2025-03-31, not {text!r}")
        if maker.endswith(("getenv", "environ.get", "strftime")):
            return repr(text)
    if isinstance(old, ast.JoinedStr):
        return repr(text)
    if re.fullmatch(r"[-+*/\d. ()]+", ast.unparse(old)) and _literal(old) is None:  # 10 * 1000
        return repr(_convert_like(0, text))
    value = _convert_like(_literal(old), text)
    if _literal(old) is None and not isinstance(old, ast.Constant) and value != text:
        raise ValueError("is computed, so its type is not known. Annotate it, as in `x: int = ...`")
    return repr(value)


def _literal(node: ast.expr) -> Any:
    with suppress(ValueError, TypeError):
        return ast.literal_eval(node)
    return None


def _items(old: ast.expr, texts: Sequence[str]) -> list[str]:
    """Return the source of each item of a list."""
    if len(texts) == 1 and texts[0].lstrip().startswith("["):
        if (items := typed_list(texts[0])) is None:
            raise ValueError(f'takes a list such as ["a", "b"] or a,b, not {texts[0]!r}')
        if not (isinstance(old, ast.Call) or isinstance(_literal(old), str | int | float)):
            return list(map(repr, items))
        with suppress(ValueError):  # The code 1.10 must keep its zero.
            items = json.loads(texts[0], parse_float=str)
        texts = list(map(str, items))
    elif len(texts) == 1:
        texts = [each.strip() for each in texts[0].split(",") if each.strip()]
    if old is _UNKNOWN and any(literal(each) == each for each in texts):
        return list(map(repr, texts))  # Beside `012`, 13 is a code too.
    return [_like(old, text) for text in texts]


def _convert_like(example: Any, text: str) -> Any:
    """Convert text to the type of an example value."""
    if isinstance(example, str):
        return text
    if isinstance(example, bool):
        if text.lower() not in _BOOLEANS:
            raise ValueError(f"takes true or false, not {text!r}")
        return _BOOLEANS[text.lower()]
    if isinstance(example, int | float):
        # Whoever writes `minimum = 4500` may well go on to 4500.5.
        for kind in (type(example), float):
            with suppress(ValueError, OverflowError):
                if math.isfinite(number := kind(text)):
                    return number
        raise ValueError(f"takes a number, not {text!r}")
    value = literal(text)
    if isinstance(example, dict) and not isinstance(value, dict):
        raise ValueError(f'takes JSON such as {{"a": 1}}, not {text!r}')
    return value


def _replaced(source: str, old: ast.expr, new: str) -> str:
    lines = source.encode().splitlines(keepends=True)  # The parser counts in bytes.
    first, last = old.lineno - 1, (old.end_lineno or old.lineno) - 1
    start = b"".join(lines[:first]) + lines[first][: old.col_offset]
    end = lines[last][old.end_col_offset :] + b"".join(lines[last + 1 :])
    return start.decode() + new + end.decode()
