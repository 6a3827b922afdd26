"""Running a template, and noting what each piece of its output depends on.

Jinja parses the template and evaluates its expressions. The three statements are followed here,
because Jinja gives up on a whole text at the first missing value, and only a paragraph should go.
"""

import json
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from jinja2 import StrictUndefined, TemplateError, UndefinedError, nodes
from jinja2.runtime import LoopContext

from jupyter_agent.errors import Quoting
from jupyter_agent.reports.filling import sandbox, syntax
from jupyter_agent.reports.filling.filters import written
from jupyter_agent.reports.filling.values import RUNS, Bindings, Glued, Step, node_named, runs_of
from jupyter_agent.runs.hashes import digest

MOST_STEPS = 20_000
LONGEST = 500_000
_LOOKUPS = (nodes.Name, nodes.Getattr, nodes.Getitem)
# Jinja lets through whatever an operator or a filter raises.
_FAILURES = (
    *(TemplateError, ArithmeticError, AssertionError, AttributeError, LookupError),
    *(RecursionError, SyntaxError, TypeError, ValueError),
)


@dataclass(frozen=True)
class Basis:
    """The names and the runs that an expression depends on."""

    names: frozenset[str] = frozenset()  # As the template writes them, such as `stats.mean`.
    sources: tuple[str, ...] = ()  # One for each step whose values it took.

    def __or__(self, other: Self) -> "Basis":
        return Basis(self.names | other.names, tuple(dict.fromkeys(self.sources + other.sources)))


@dataclass(frozen=True)
class Quantity:
    """A number that a placeholder is computed from, such as `growth` in `growth | abs`."""

    value: float
    names: frozenset[str]


@dataclass(frozen=True)
class Piece:
    """A stretch of a template's output: literal text, a placeholder's value, or a problem."""

    text: str = ""
    under: Basis = Basis()  # The conditions and loops around it.
    # These are for a placeholder.
    shows: Basis | None = None
    key: str = ""  # It identifies this placeholder across runs.
    row: str = ""  # The label of the loop's item that it is for.
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    says: str = ""  # This is literal text within the placeholder's expression.
    problem: Quoting | None = None

    @property
    def is_value(self) -> bool:
        """Whether it shows something from a run. `{{ "{{" }}`, for example, is only wording."""
        return bool(self.shows and self.shows.sources)


@dataclass(frozen=True)
class _Variable:
    value: Any
    basis: Basis
    tested: frozenset[str] = frozenset()  # The names that chose it, as in `a if growth > 0 else b`.


@dataclass(frozen=True)
class _Scope:
    variables: ChainMap[str, _Variable]
    under: Basis = Basis()
    items: tuple[str | int, ...] = ()  # Each enclosing loop adds its item's label or index.


class _Unfilled(Exception):
    def __init__(self, problem: Quoting | str) -> None:
        self.problem = Quoting.of(problem)


def pieces(
    sections: Iterable[syntax.Section], bindings: Bindings, steps: Iterable[Step]
) -> list[Piece]:
    """Run a template. `TooMuch` is raised, but any other error becomes a piece with a problem."""
    walk = _Interpreter(bindings, {step.key: step for step in steps})
    found: list[Piece] = []
    length = 0
    with sandbox.limited_time():
        for section in sections:
            for piece in walk.section(section):
                found.append(piece)
                if (length := length + len(piece.text)) > LONGEST:
                    raise sandbox.TooMuch
    return found


class _Interpreter:
    def __init__(self, bindings: Bindings, steps: Mapping[str, Step]) -> None:
        self._steps_left = MOST_STEPS
        self._ambiguous: dict[str, str] = {}
        runs: dict[str, list[Glued]] = {}
        variables = {RUNS: _Variable(runs, Basis())}
        for name, keys in bindings.items():
            glued = [Glued(steps.get(key)) for key in keys]
            if node := node_named(name):
                runs[node] = glued
            elif len(keys) > 1:
                first = next((steps[key].node for key in keys if key in steps), "NODE")
                self._ambiguous[name] = f"{runs_of(first)}[0].{name}"
            elif glued and name in glued[0]:
                variables[name] = _Variable(glued[0][name], Basis(sources=(glued[0].source,)))
        self._top = _Scope(ChainMap(variables))

    def section(self, section: syntax.Section) -> Iterator[Piece]:
        if section.mistake:
            yield Piece(problem=Quoting.of(f"its template has a mistake: {section.mistake}"))
            yield Piece("\n\n")
        yield from self._block(section.body, self._top)

    def _block(self, body: Iterable[nodes.Node], scope: _Scope) -> Iterator[Piece]:
        for node in body:
            try:
                match node:
                    case nodes.Output():
                        yield from self._block(node.nodes, scope)
                    case nodes.TemplateData():
                        yield Piece(syntax.own_words(node), scope.under)
                    case nodes.If():
                        yield from self._if(node, scope)
                    case nodes.For():
                        yield from self._for(node, scope)
                    case nodes.Assign():
                        self._set(node, scope)
                    case nodes.Expr():
                        yield self._placeholder(node, scope)
            except _Unfilled as error:
                yield Piece(problem=error.problem)
                if _spans_lines(node):
                    yield Piece("\n")

    def _if(self, node: nodes.If, scope: _Scope) -> Iterator[Piece]:
        body = node.else_
        for branch in (node, *node.elif_):
            holds, basis = self._value(branch.test, scope)
            scope = replace(scope, under=scope.under | basis)
            if holds:
                body = branch.body
                break
        if not _spans_lines(node):  # A condition that adds no word is still part of its sentence.
            yield Piece(under=scope.under)
        yield from self._block(body, scope)

    def _for(self, node: nodes.For, scope: _Scope) -> Iterator[Piece]:
        items, basis = self._value(node.iter, scope)
        if not isinstance(items, list | tuple | dict | str):
            raise _Unfilled(f"{_listed(basis.names)} is not a list")
        # To loop over a list is not to test it, so its names are left out.
        basis = Basis(sources=basis.sources)
        self._count(len(items))
        scopes = []
        for item in items:
            inner = replace(scope, variables=scope.variables.new_child(), under=scope.under | basis)
            _assign(node.target, _Variable(item, basis), inner)
            holds, tested = self._value(node.test, inner) if node.test else (True, Basis())
            if holds:
                scopes.append((item, replace(inner, under=inner.under | tested)))
        loop = LoopContext([item for item, _ in scopes], StrictUndefined)
        for (item, _), (_, inner) in zip(loop, scopes, strict=True):
            inner.variables["loop"] = _Variable(loop, basis)
            at = (*scope.items, _label(item) or loop.index)
            yield from self._block(node.body, replace(inner, items=at))
        if not scopes:
            yield from self._block(node.else_, replace(scope, under=scope.under | basis))

    def _set(self, node: nodes.Assign, scope: _Scope) -> None:
        try:
            _assign(
                node.target,
                _Variable(*self._value(node.node, scope), self._tested(node.node, scope)),
                scope,
            )
        except _Unfilled as error:
            # The error is kept, and fails only the paragraphs that use the name.
            for name in _find_all(node.target, nodes.Name):
                scope.variables[name.name] = _Variable(error, Basis())

    def _placeholder(self, node: nodes.Expr, scope: _Scope) -> Piece:
        value, basis = self._value(node, scope)
        try:
            text = written(value)
        except _FAILURES as error:
            raise self._explain(error, node, scope) from None
        under = scope.under | Basis(self._tested(node, scope))
        key = f"{' '.join(sorted(basis.names))} {digest([_canonical(node), scope.items])[:8]}"
        row = ", ".join(each for each in scope.items if isinstance(each, str))
        quantities = dict(self._quantities(node, scope))
        return Piece(text, under, basis, key, row, quantities, syntax.own_words(node))

    def _tested(self, node: nodes.Node, scope: _Scope) -> frozenset[str]:
        """Return the names that it tests, as `"up" if growth > 0 else "down"` does `growth`."""
        tests = (self._basis(each.test, scope).names for each in _find_all(node, nodes.CondExpr))
        used = (scope.variables.get(each.name) for each in _find_all(node, nodes.Name))
        return frozenset().union(*tests, *(each.tested for each in used if each))

    def _quantities(self, node: nodes.Expr, scope: _Scope) -> Iterator[tuple[str, Quantity]]:
        for term in filter(_is_quantity, _find_all(node, nodes.Expr)):
            value = self._try_evaluate(term, scope)
            if isinstance(value, int | float) and not isinstance(value, bool):
                with suppress(OverflowError):
                    yield _canonical(term), Quantity(float(value), self._basis(term, scope).names)

    def _value(self, node: nodes.Node, scope: _Scope) -> tuple[Any, Basis]:
        try:
            return self._evaluate(node, scope), self._basis(node, scope)
        except _FAILURES as error:
            raise self._explain(error, node, scope) from None

    def _try_evaluate(self, node: nodes.Node, scope: _Scope) -> Any:
        """Evaluate a node, or return None if that fails."""
        with suppress(_Unfilled, *_FAILURES):
            return self._evaluate(node, scope)
        return None

    def _evaluate(self, node: nodes.Node, scope: _Scope) -> Any:
        self._count()
        names = (each.name for each in _find_all(node, nodes.Name))
        values = {name: scope.variables[name].value for name in names if name in scope.variables}
        for value in values.values():
            if isinstance(value, _Unfilled):
                raise value
        assert isinstance(node, nodes.Expr)
        return sandbox.evaluate(node, values)

    def _basis(self, node: nodes.Node, scope: _Scope) -> Basis:
        basis = Basis(frozenset(map(_name, _lookups(node))) - {""})
        for each in _find_all(node, nodes.Name):
            if variable := scope.variables.get(each.name):
                basis |= variable.basis
        if RUNS in scope.variables and scope.variables[RUNS].value:
            for each in _find_all(node, _LOOKUPS):
                found = self._try_evaluate(each, scope)
                run = found[0] if isinstance(found, list) and found else found
                if isinstance(run, Glued):  # The most exact one comes first, and is linked to.
                    own = Basis(sources=(run.source,))
                    basis = own | basis if run is found else basis | own
        return basis

    def _explain(self, error: Exception, node: nodes.Node, scope: _Scope) -> _Unfilled:
        lookups = {_name(each): each for each in _lookups(node)}
        if not isinstance(error, UndefinedError):
            what = f"{_listed(lookups)} cannot be worked out"
            why = str(error).rstrip(".")
            # Python's own errors may quote a value.
            discreet = why if isinstance(error, TemplateError) else type(error).__name__
            return _Unfilled(Quoting(f"{what}: {why}", f"{what}: {discreet}"))
        for each in _find_all(node, nodes.Name):
            if which := self._ambiguous.get(each.name):
                return _Unfilled(f"two runs glued `{each.name}`, so say which, as in `{which}`")
        absent = [name for name, each in lookups.items() if self._try_evaluate(each, scope) is None]
        return _Unfilled(f"{_listed(absent or lookups)} was not glued, or is null, NaN or infinite")

    def _count(self, steps: int = 1) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise sandbox.TooMuch


def _assign(target: nodes.Node, variable: _Variable, scope: _Scope) -> None:
    value = variable.value
    if isinstance(target, nodes.Name):
        scope.variables[target.name] = variable
    elif not isinstance(target, nodes.Tuple):
        raise _Unfilled("only a plain name can be set")
    elif isinstance(value, list | tuple) and len(value) == len(target.items):
        for name, each in zip(target.items, value, strict=True):
            _assign(name, _Variable(each, variable.basis), scope)
    else:
        raise _Unfilled(f"an item does not have {len(target.items)} parts")


def _find_all(node: nodes.Node, kind: Any) -> list[Any]:
    return [*([node] if isinstance(node, kind) else []), *node.find_all(kind)]


def _lookups(node: nodes.Node) -> list[nodes.Node]:
    """Return each whole look-up, such as `stats.mean` but not the `stats` within it."""
    inner = {id(each.node) for each in _find_all(node, (nodes.Getattr, nodes.Getitem))}
    return [each for each in _find_all(node, _LOOKUPS) if id(each) not in inner]


def _name(node: nodes.Node) -> str:
    match node:
        case nodes.Name(name=name):
            return name
        case nodes.Getattr(node=owner, attr=key):
            return f"{_name(owner)}.{key}".lstrip(".")
        case nodes.Getitem(node=owner, arg=nodes.Const(value=key)):
            if isinstance(key, str) and key.isidentifier() and _name(owner) != RUNS:
                return f"{_name(owner)}.{key}".lstrip(".")
            return f"{_name(owner)}[{json.dumps(key, ensure_ascii=False)}]"
        case nodes.Getitem(node=owner, arg=key):
            return f"{_name(owner)}[{_name(key) or '…'}]"
    return ""


def _canonical(node: nodes.Node) -> str:
    """Write an expression in a stable form. It is stored, so Jinja's `repr` will not do."""
    parts = [_canonical(each) for each in node.iter_child_nodes()]
    match node:
        case nodes.Const(value=value):
            return json.dumps(value)
        case nodes.Name(name=name):
            return name
        case nodes.Getattr(attr=key):
            return f"{parts[0]}.{key}"
    label = "".join(getattr(node, each, "") for each in ("operator", "op", "name", "key"))
    return f"{label}({', '.join(parts)})"


def _is_quantity(node: nodes.Expr) -> bool:
    """Whether a term is worth comparing between runs.

    A loop's index says nothing about the data, and rounding can make a small change look large.
    """
    rounds = isinstance(node, nodes.Filter) and node.name in ("round", "int")
    return not rounds and any(each.name != "loop" for each in _find_all(node, nodes.Name))


def _spans_lines(node: nodes.Node) -> bool:
    """Whether a statement stands around whole lines, and not within a sentence."""
    texts = list(node.find_all(nodes.TemplateData))
    return bool(texts) and texts[-1].data.endswith("\n")


def _label(item: Any) -> str:
    """Return a row's first text, which identifies the row even if the order changes."""
    parts = (
        item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
    )
    return next((each for each in parts if isinstance(each, str)), "")


def _listed(names: Iterable[str]) -> str:
    return " or ".join(f"`{name}`" for name in sorted(names)[:3]) or "an expression"
