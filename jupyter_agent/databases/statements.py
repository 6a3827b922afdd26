"""One SQL statement and the values for its `:name` placeholders.

The checks here turn a mistake into a clear message. What stops a write is the database itself.
"""

import datetime
import decimal
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jupyter_agent.errors import UserError

_FIRST_WORDS = {"select", "with", "values", "table", "from"}
_FIRST_WORDS_OF_DUCKDB = {"pivot", "unpivot", "summarize", "describe"}

_PLAIN = r"""'[^']*'|"[^"]*\""""
_DOLLARS = r"[eE]'(?:[^'\\]|\\.|'')*'|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"
_BACKSLASHES = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`"""
# Each dialect has a pattern for quoted strings and names, and one for line comments. `/*` is
# handled separately, because it may nest.
_SYNTAX = {
    "postgresql": (f"{_DOLLARS}|{_PLAIN}", r"--[^\r\n]*"),
    "duckdb": (f"{_DOLLARS}|{_PLAIN}", r"--[^\r\n]*"),
    "mysql": (_BACKSLASHES, r"(?:#|--(?=\s|\Z))[^\n]*"),
    "mariadb": (_BACKSLASHES, r"(?:#|--(?=\s|\Z))[^\n]*"),
}
_OTHER_SYNTAX = (rf"{_PLAIN}|`[^`]*`|\[[^\]]*\]", r"--[^\n]*")
_NESTING_COMMENTS = ("postgresql", "duckdb", "mssql")
_MARKERS = {
    "qmark": "?",
    "numeric": ":{}",
    "numeric_dollar": "${}",
    "named": ":p{}",
    "format": "%s",
    "pyformat": "%(p{})s",
}
_SCALARS = (
    *(str, bytes, int, float, decimal.Decimal, uuid.UUID),
    *(datetime.date, datetime.time, datetime.timedelta),
)


@dataclass(frozen=True)
class Statement:
    # This is the text around the placeholders, so there is one more piece than placeholders.
    pieces: tuple[str, ...]
    # Each placeholder has the number of its value, counted from 1. A name that is used twice keeps
    # one number, so that PostgreSQL can match an expression in GROUP BY to the one in SELECT.
    numbers: tuple[int, ...]
    values: tuple[Any, ...]

    def with_markers(self, marker: str) -> str:
        """Return the SQL with a marker, such as `${}`, for each placeholder."""
        first, *rest = (each.replace("%", "%%") if "%" in marker else each for each in self.pieces)
        pairs = zip(self.numbers, rest, strict=True)
        return first + "".join(marker.format(number) + piece for number, piece in pairs)

    def for_driver(self, paramstyle: str) -> tuple[Any, ...]:
        """The arguments of `execute`, for a driver with one of the styles of PEP 249."""
        if not self.values:
            return (self.pieces[0],)
        marker = _MARKERS[paramstyle]
        sql = self.with_markers(marker)
        if "p{}" in marker:
            return sql, {f"p{number}": value for number, value in enumerate(self.values, 1)}
        return sql, self.values if "{}" in marker else [self.values[n - 1] for n in self.numbers]


def parse(sql: str, params: Mapping[str, Any], dialect: str) -> Statement:
    """Check that this is one query, and that its placeholders and `params` match."""
    if "\0" in sql:  # PostgreSQL would run only what stands before it.
        raise UserError("The query holds a NUL character.")
    tokens = list(_tokens(sql, dialect))
    while tokens and (tokens[-1][0] == "space" or tokens[-1][1] == ";"):
        tokens.pop()
    code = [text.lower() for kind, text in tokens if kind != "space"]
    _check(code, dialect)
    pieces, at = [""], -1
    numbers: list[int] = []
    values: list[Any] = []
    starts: dict[tuple[str, bool], int] = {}  # where the values of each name are
    brackets: list[str] = []  # those that are open
    for kind, text in tokens:
        at += kind != "space"
        name = text[1:]
        if text in ("(", "[", "{"):
            brackets.append(text)
        elif text in (")", "]", "}"):
            del brackets[-1:]
        # In a slice such as `tags[1 :n]`, and in a struct such as `{'b' :k}`, a colon is SQL's own.
        if (
            kind != "placeholder"
            or (name not in params and code[at + 1 : at + 2] == ["]"])
            or (dialect == "duckdb" and brackets[-1:] == ["{"] and _follows_key(code, at))
        ):
            pieces[-1] += text
            continue
        if name not in params:
            raise UserError(f"The query uses `:{name}`, which `params` does not give.")
        value = params[name]
        bare, enclosed = code[at - 1] == "in", code[max(at - 2, 0) : at] == ["in", "("]
        is_spread = isinstance(value, list) and (bare or enclosed)
        # A null in the list matches nothing, and would make NOT IN leave out every row.
        items = [each for each in value if each is not None] if is_spread else [value]
        if not items:
            what = "holds only missing values" if value else "is an empty list"
            raise UserError(f"`{name}` {what}, and SQL's IN needs at least one value.")
        if (start := starts.setdefault((name, is_spread), len(values))) == len(values):
            values += items
        numbers += range(start + 1, start + 1 + len(items))
        pieces[-1] += "(" if bare else ""
        pieces += [", "] * (len(items) - 1) + [")" if bare else ""]
    if unused := sorted(params.keys() - {name for name, _ in starts}):
        raise UserError(
            f"`params` gives `{unused[0]}`, which the query does not use.",
            hint=f"Write :{unused[0]} in the SQL, with no quotes around it.",
        )
    return Statement(tuple(pieces), tuple(numbers), tuple(values))


def _follows_key(code: list[str], at: int) -> bool:
    return code[at - 2] in ("{", ",") and bool(re.match(r"""[\w'"]""", code[at - 1]))


def _check(code: list[str], dialect: str) -> None:
    if not code:
        raise UserError("The query is empty.")
    if ";" in code:
        raise UserError("A query is one statement, and this has several. Nothing was run.")
    first = next((word for word in code if word != "("), "")
    known = _FIRST_WORDS | (_FIRST_WORDS_OF_DUCKDB if dialect == "duckdb" else set())
    if first not in known:
        raise UserError(
            f"Only a query that reads is run, and this starts with {first[:20].upper()}.",
            hint="Start with SELECT or WITH.",
        )
    # A read-only transaction does not stop MySQL's INTO OUTFILE. DuckDB's UNPIVOT has an INTO.
    # MySQL may see the word where we see the end of a longer one, as in `\Ninto outfile`.
    glued = next((at for at, word in enumerate(code) if word.endswith("into")), len(code))
    if dialect != "duckdb" and ("into" in code or {"outfile", "dumpfile"} & {*code[glued:]}):
        raise UserError("Only a query that reads is run, and INTO writes. Nothing was run.")


def _tokens(sql: str, dialect: str) -> Iterator[tuple[str, str]]:
    """Yield the kind and the text of each token. A comment counts as `space`."""
    quoted, comment = _SYNTAX.get(dialect, _OTHER_SYNTAX)
    token = re.compile(
        # MySQL runs the text inside `/*! */`, so that is not a comment.
        rf"(?P<quoted>{quoted})|(?P<space>\s+|{comment})|(?P<block>/\*(?!M?!))"
        r"""|(?P<placeholder>(?<![\w'"\]]):[^\W\d]\w*)"""
        r"|(?P<code>::|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|\w[\w$]*|.)",
        re.DOTALL,
    )
    at = 0
    while match := token.match(sql, at):
        kind, end = str(match.lastgroup), match.end()
        if kind == "block":
            kind, end = "space", _end_of_comment(sql, end, dialect in _NESTING_COMMENTS)
        yield kind, sql[at:end]
        at = end


def _end_of_comment(sql: str, start: int, nests: bool) -> int:
    depth = 1
    for mark in re.compile(r"\*/|/\*" if nests else r"\*/").finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise UserError("The query has a comment that starts with /* and never ends.")


def bindable(name: str, value: Any) -> Any:
    """Convert a value to types that every driver knows. NumPy's would be bound as raw bytes."""
    kind = type(value).__name__
    if kind == "datetime64":
        value = value.item() if value.dtype == "datetime64[D]" else value.astype("M8[us]").item()
    elif kind == "timedelta64":
        # `item` gives a bare count for nanoseconds, and for months, which have no fixed length.
        if value.dtype in ("timedelta64[M]", "timedelta64[Y]"):
            raise UserError(f"`{name}` is in months or years, which have no fixed length.")
        value = value.astype("m8[us]").item()
    elif kind in ("NaTType", "NAType"):
        value = None
    elif kind == "Period":
        value = str(value)
    elif hasattr(value, "to_pydatetime") and not hasattr(value, "__len__"):
        value = value.to_pydatetime()
    elif hasattr(value, "tolist"):
        value = list(value) if getattr(value, "ndim", 0) == 1 else value.tolist()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple | range):
        return [bindable(name, item) for item in value]
    if value is not None and not isinstance(value, _SCALARS):
        raise UserError(f"`{name}` holds a {kind}, which cannot be a value in a query.")
    return None if isinstance(value, float) and value != value else value
