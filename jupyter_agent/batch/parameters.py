"""Giving a notebook's parameters new values, each of the type that it has in the notebook."""

import ast
import datetime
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
_EXAMPLES = {"str": "", "int": 0, "float": 0.0, "bool": False, "list": [], "dict": {}}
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
    """Return the first assignment to each name in a cell."""
    try:
        statements = ast.parse(_MAGIC.sub("#", cell.source)).body
    except SyntaxError as error:
        raise UserError(f"The parameters cell has a mistake in line {error.lineno}.") from error
    found: dict[str, ast.Assign | ast.AnnAssign] = {}
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name), value=ast.expr()):
                found.setdefault(name, statement)
    return found


def _source(assignment: ast.Assign | ast.AnnAssign, texts: Sequence[str]) -> str:
    """Return the Python source of a parameter's new value."""
    assert assignment.value
    example = _example(assignment)
    if isinstance(example, list | tuple | set):
        return repr(type(example)(_items(next(iter(example), None), texts)))
    if len(texts) > 1:
        raise ValueError(f"takes one value, and was given {len(texts)}")
    match assignment.value:
        case ast.Call(maker, [ast.Constant(str())], []):  # Path("a.csv"), Timestamp("2025-01")
            return f"{ast.unparse(maker)}({texts[0]!r})"
        case ast.Call(
            ast.Name("date" | "datetime") | ast.Attribute(_, "date" | "datetime") as maker
        ):
            with suppress(ValueError):
                datetime.datetime.fromisoformat(texts[0])
                return f"{ast.unparse(maker)}.fromisoformat({texts[0]!r})"
            raise ValueError(f"takes a date such as 2025-03-31, not {texts[0]!r}")
    return repr(_convert_like(example, texts[0]))


def _example(assignment: ast.Assign | ast.AnnAssign) -> Any:
    """Return a value of the parameter's type, or None if that is not known."""
    assert assignment.value
    if isinstance(assignment.value, ast.JoinedStr):
        return ""
    value = None
    with suppress(ValueError, TypeError):
        value = ast.literal_eval(assignment.value)
    if value in (None, []) and isinstance(assignment, ast.AnnAssign):
        words = re.findall(r"\w+", ast.unparse(assignment.annotation).lower())
        kinds = [_EXAMPLES[word] for word in words if word in _EXAMPLES]
        return kinds[1:2] if kinds[:1] == [[]] else next(iter(kinds), value)
    return value


def _items(example: Any, texts: Sequence[str]) -> list[Any]:
    if len(texts) == 1 and texts[0].lstrip().startswith("["):
        if (items := typed_list(texts[0])) is None:
            raise ValueError(f'takes a list such as ["a", "b"] or a,b, not {texts[0]!r}')
        is_plain = isinstance(example, str | int | float)
        return [_convert_like(example, str(item)) if is_plain else item for item in items]
    if len(texts) == 1:
        texts = [each.strip() for each in texts[0].split(",") if each.strip()]
    return [_convert_like(example, text) for text in texts]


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
