"""Evaluating one expression in Jinja's sandbox.

The sandbox keeps a template away from Python's insides, but not from time and memory. So nothing
here can make a value of more than `LARGEST` characters or items, and each operation is quick.
"""

import functools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from jinja2 import StrictUndefined, TemplateRuntimeError, Undefined, nodes
from jinja2.environment import TemplateExpression
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment, safe_range

from jupyter_agent.reports.filling import filters

LARGEST = 200_000
MOST_TERMS = 100
SECONDS = 2  # This is processor time, so a busy machine does not cause refusals.
# These have a width or a count among their arguments.
_SIZED = {"batch", "center", "indent", "number", "percent", "round", "slice", "tojson", "**"}
# These can repeat one argument for each part of another.
_REPEATING = {"batch", "format", "indent", "join", "replace", "tojson", "urlize", "wordwrap", "%"}
# These can take a format. Jinja's tests for odd and even apply `%` to a text too.
_FORMATTING = {"date", "divisibleby", "even", "format", "odd", "%"}
_WIDE = re.compile(r"%(\(.*?\))?[^%a-zA-Z]*(\d{3}|\*)|\{[^{}]*(\d{3}|\{)", re.DOTALL)
_METHODS = {
    *("items", "keys", "values"),
    *("capitalize", "endswith", "format", "lower", "replace", "split", "startswith"),
    *("strip", "title", "upper"),
}
_deadline: ContextVar[float] = ContextVar("deadline")


class TooMuch(Exception):
    """A template that would take too long, or make too much."""


@contextmanager
def limited_time() -> Iterator[None]:
    """Set one time limit for all the expressions that are evaluated inside this block."""
    token = _deadline.set(time.thread_time() + SECONDS)
    try:
        yield
    finally:
        _deadline.reset(token)


def evaluate(expression: nodes.Expr, values: Mapping[str, Any]) -> Any:
    value = _compiled(_ExpressionKey(expression))(values)
    # An inline `if` without an `else` gives a plain `Undefined`, which means no text.
    return "" if type(value) is Undefined else _bounded(defined(value))


def defined(value: Any) -> Any:
    """Return the value. Raise if it is missing, even for `default` or `is defined`."""
    if isinstance(value, StrictUndefined):
        str(value)
    return value


def parse(source: str) -> list[nodes.Node]:
    return _sandbox().parse(source).body


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def getitem(self, obj: Any, argument: Any) -> Any:
        found = super().getitem(obj, defined(argument))
        if isinstance(found, Undefined):
            return found
        if callable(found) and argument in _METHODS:
            return _guarded(argument, found, obj)
        # `stats.update` means a value that was not glued, and must not find the dict's method.
        is_attribute = callable(found) or (isinstance(obj, dict) and argument not in obj)
        return self.undefined() if is_attribute else found

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        return _guarded(operator, self.binop_table[operator])(left, right)


@functools.cache
def _sandbox() -> _Sandbox:
    # The optimizer would work out `9 ** 9 ** 9` while compiling.
    sandbox = _Sandbox(undefined=StrictUndefined, optimized=False, keep_trailing_newline=True)
    sandbox.globals = {"range": _guarded("range", safe_range)}
    own = {"number": filters.number, "percent": filters.percent, "date": filters.date}
    strict = {"float": filters.as_float, "int": filters.as_int}
    # A value is escaped when it is shown, whatever a template asks for.
    as_it_is = dict.fromkeys(["safe", "e", "escape", "forceescape"], defined)
    offered: dict[str, Any] = sandbox.filters | own | strict | as_it_is
    del offered["random"], offered["attr"]
    sandbox.filters = {name: _guarded(name, each) for name, each in offered.items()}
    tests: dict[str, Any] = sandbox.tests
    sandbox.tests = {name: _guarded(name, each) for name, each in tests.items()}
    return sandbox


def _guarded(name: str, function: Callable[..., Any], *owner: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def guarded(*arguments: Any, **options: Any) -> Any:
        # Jinja passes its own state first to a function that is marked so.
        own = arguments[hasattr(function, "jinja_pass_arg") :]
        _check(name, [*owner, *map(defined, [*own, *options.values()])])
        return _bounded(function(*arguments, **options))

    return guarded


def _check(name: str, arguments: list[Any]) -> None:
    """Refuse a call in advance if its result could be too large to build."""
    sizes = [_size(_bounded(each)) for each in arguments]
    counts = [abs(each) for each in arguments[name != "*" :] if isinstance(each, int)]
    if name in _SIZED and max(counts, default=0) > 1000:
        raise TooMuch
    repeats = name == "*" and any(isinstance(each, str | list | tuple) for each in arguments)
    if repeats and max(sizes) * max(counts, default=0) > LARGEST:
        raise TooMuch
    if name in _REPEATING | {"sum"} and sizes and sizes[0] * sum(sizes[1:] + counts) > 50 * LARGEST:
        raise TooMuch
    formats = arguments[1:] if name == "date" else arguments[:1]
    if name in _FORMATTING and any(
        isinstance(each, str) and (len(each) > 1000 or _WIDE.search(each)) for each in formats
    ):
        raise TooMuch


def _bounded(value: Any) -> Any:
    if time.thread_time() > _deadline.get():
        raise TooMuch
    if isinstance(value, Iterator | MappingView | range):
        items, size = [], 0
        for item in value:  # type: ignore[union-attr]
            items.append(item)
            if (size := size + _size(item)) > LARGEST:
                raise TooMuch
        return items
    if _size(value) > LARGEST:
        raise TooMuch
    return value


def _size(value: Any) -> int:
    """Count a value's characters and items, stopping once past the limit."""
    size = 0
    pending: list[Iterable[Any]] = [[value]]
    while pending and size <= LARGEST:
        for each in pending.pop():
            size += len(each) + 1 if isinstance(each, str) else 1
            if isinstance(each, dict):
                pending += each.keys(), each.values()
            elif isinstance(each, list | tuple):
                pending.append(each)
            elif isinstance(each, int) and each.bit_length() > 1024:
                raise TooMuch
    return size


class _ExpressionKey:
    """A cache key that compares expressions by their text.

    Jinja's nodes hash by identity, and a text that streams is parsed again and again.
    """

    def __init__(self, expression: nodes.Expr) -> None:
        self.expression, self._text = expression, repr(expression)

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ExpressionKey) and self._text == other._text


@functools.lru_cache(maxsize=4096)
def _compiled(key: _ExpressionKey) -> TemplateExpression:
    if sum(1 for _ in key.expression.find_all(nodes.Expr)) > MOST_TERMS:
        raise TemplateRuntimeError("the expression is too long")
    body = [nodes.Assign(nodes.Name("result", "store"), key.expression, lineno=1)]
    template = _sandbox().from_string(nodes.Template(body, lineno=1))
    return TemplateExpression(template, undefined_to_none=False)
