"""Making recorded work follow a prompt's references, and noticing where it cannot."""

from __future__ import annotations

import hashlib
import json
import os
import pickle
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jupyter_agent.agent.recordings.format import (
    CallWork,
    Fixed,
    NodeWork,
    ScriptWork,
    Work,
)
from jupyter_agent.agent.recordings.results import digest
from jupyter_agent.errors import UserError
from jupyter_agent.project.references import Reference, find_references, parse_reference
from jupyter_agent.runs.parameters import is_frame, plain
from jupyter_agent.tools.context import Context

FILE_ARGUMENTS = ("file_id", "path")
_NUMBER = re.compile(r"([<>=]=|[<>])?\s*(?<![\w.])(-?\d[\d_]*\.?\d*(?:e-?\d+)?)(?![\w.])\s*([<>])?")


class CannotFollow(UserError):
    def __init__(self, message: str, *, hint: str = "", **fields: Any) -> None:
        super().__init__(message, hint=hint or "Ask again with --fresh.", **fields)


@dataclass(frozen=True)
class _Given:
    """A reference, and what it stands for now."""

    reference: Reference
    value: Any
    file_id: str = ""
    path: Path | None = None

    @property
    def is_plain(self) -> bool:
        items = self.value if isinstance(self.value, list) else [self.value]
        return all(type(item) in (str, int, float, bool, type(None)) for item in items)

    @property
    def identity(self) -> Any:
        return self.file_id or (self.value if self.is_plain else None)

    def content(self) -> Any:
        if self.path and self.path.is_file():
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if self.is_plain:
            return None
        with suppress(Exception):  # A variable may hold anything.
            value = self.value
            data = value.to_csv().encode() if hasattr(value, "to_csv") else pickle.dumps(value)
            return hashlib.sha256(data).hexdigest()
        return type(self.value).__name__


class References:
    """A prompt's files and variables, and the variables of the prompts before it.

    Made before the turn, which may change them.
    """

    def __init__(self, ctx: Context, prompt: str, earlier: Iterable[str]) -> None:
        self._ctx = ctx
        self._own = [each for each in find_references(prompt) if each.kind in ("file", "var")]
        inherited = [each for text in earlier for each in find_references(text) if each.variable]
        self._given: dict[str, _Given] = {}
        for reference in [*self._own, *inherited]:
            with suppress(UserError):  # An earlier prompt's variable may be gone.
                self._given.setdefault(str(reference), self._resolve(reference))
        self._unclear: set[str] = set()

    @property
    def values(self) -> list[Any]:
        """Of the prompt's own references, which its answer may well name."""
        return [each.identity for each in self._given.values() if each.reference in self._own]

    def bind(self, values: dict[str, Any], files_only: bool = False) -> dict[str, Any]:
        """Arguments or parameters with each reference in place of its value."""
        passed = {each.variable for each in map(parse_reference, _leaves(values)) if each}
        matches = {
            (path, name)
            for path, value in _places(values)
            for name, given in self._given.items()
            if given.reference.variable and self._is(given, value)
            if given.file_id or not (files_only or given.reference.variable in passed)
        }
        bound: dict[str, Any] = json.loads(json.dumps(values))
        for path, name in sorted(matches, key=str):
            given = self._given[name]
            # Two inputs that are both 5, or two variables: only a shared name tells which is which.
            rivals = {
                (p, self._given[n].reference.variable)
                for p, n in matches
                if (p == path and self._given[n].reference.variable != given.reference.variable)
                or (n == name and p != path and not given.file_id)
            }
            if not rivals or path[-1] == given.reference.variable:
                holder = bound
                for key in path[:-1]:
                    holder = holder[key]
                holder[path[-1]] = name
            elif not any(p[-1] == variable for p, variable in rivals):
                self._unclear.add(name)
        return bound

    def fixed(self, steps: list[Work]) -> list[Fixed]:
        found = []
        for name, given in self._given.items():
            if name in self._unclear:
                reason, value = "it is unclear which input was given its value", given.identity
            elif given.reference.variable and (where := _written_in(given, steps)):
                reason, value = f"its old value is written into {where}", given.identity
            elif given.reference in self._own and not _feeds(given, steps):
                reason, value = "no recorded step uses it", [given.identity, given.content()]
            else:
                continue
            found.append(Fixed(reference=name, reason=reason, digest=digest(value)))
        return found

    def check(self, fixed: list[Fixed]) -> None:
        for each in fixed:
            given = self._given.get(each.reference)
            if given is None or each.digest == digest(given.identity):
                continue
            if each.digest != digest([given.identity, given.content()]):
                raise CannotFollow(
                    f"The replay cannot follow {each.reference}, which has changed: {each.reason}."
                )

    def _resolve(self, reference: Reference) -> _Given:
        ctx = self._ctx
        value = ctx.variable(reference.variable) if reference.variable else reference.id
        if isinstance(value, str | os.PathLike):
            with suppress(UserError):
                path = ctx.project.files.readable(os.fsdecode(value))
                if reference.kind == "file" or path.is_file():
                    return _Given(reference, plain(value), ctx.project.files.id_of(path), path)
        if isinstance(value, list | tuple):
            return _Given(reference, [plain(item) for item in value])
        is_array = is_frame(value) or getattr(value, "ndim", 0)
        return _Given(reference, value if is_array else plain(value))

    def _is(self, given: _Given, value: Any) -> bool:
        if given.path and isinstance(value, str):
            with suppress(UserError):
                reference = parse_reference(value)
                literal = reference is None or (reference.kind == "file" and not reference.variable)
                return literal and self._ctx.readable(value) == given.path
            return False
        if not given.is_plain or isinstance(value, bool) != isinstance(given.value, bool):
            return False
        return bool(value == given.value or value == str(given.value)) and value not in ("", None)


def _places(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if path and not isinstance(value, dict):
        yield path, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _places(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, dict | str):
                yield from _places(item, (*path, index))


def _leaves(value: Any) -> list[str]:
    return [item for _, item in _places({"": value}) if isinstance(item, str)]


def _code(step: Work) -> str:
    """What runs, without its comment lines. Of a file that was kept as a hash, nothing is known."""
    texts: list[Any] = []
    if isinstance(step, ScriptWork):
        texts = [text for name, text in step.files.items() if not name.endswith((".md", ".json"))]
    elif isinstance(step, NodeWork):
        texts = [step.command]
    elif isinstance(step, CallWork):
        texts = [str(step.arguments.get(key, "")).split("\n") for key in ("code", "command")]
    lines = (line for text in texts if isinstance(text, list) for line in text)
    return "\n".join(line for line in lines if not line.lstrip().startswith("#"))


def _written_in(given: _Given, steps: list[Work]) -> str:
    values = given.value if isinstance(given.value, list) else [given.value]
    if given.path:
        values = [given.path.name if given.path.is_file() else given.file_id + "/"]
    for step in steps:
        code = _code(step)
        if isinstance(step, NodeWork):  # Such as a filter that is passed as text.
            texts = _leaves(step.node.request_param)
            code = "\n".join([code, *(text for text in texts if not parse_reference(text))])
        if given.is_plain and values and all(_holds(code, value) for value in values):
            if isinstance(step, ScriptWork | NodeWork):
                return f"the {step.type} `{step.id}`"
            return f"a call of {getattr(step, 'tool', '')}"
    return ""


def _holds(code: str, value: Any) -> bool:
    if isinstance(value, str):
        edge = "[\"']" if len(value) < 4 else ""  # A short word turns up by chance.
        pattern = rf"(?<![\w-]){edge}{re.escape(value)}{edge}(?![\w-])"
        return bool(value) and re.search(pattern, code) is not None
    if type(value) not in (int, float) or value in (0, 1):
        return False
    # So does a round number, as a figure's size, unless something is compared with it.
    rare = abs(value) >= 1_000 or len(str(value).replace(".", "").strip("-0")) >= 3
    return any(
        float(number.replace("_", "")) == value and (rare or before or after)
        for before, number, after in _NUMBER.findall(code)
    )


def _feeds(given: _Given, steps: list[Work]) -> bool:
    """Whether the work takes the reference. A mere preview counts only where nothing ran."""
    calls = [step for step in steps if isinstance(step, CallWork)]
    nodes = [step for step in steps if isinstance(step, NodeWork) and step.run]
    acting = [step for step in calls if set(step.operations) - {"write"}]
    variable = given.reference.variable
    scripts = {step.id: _code(step) for step in steps if isinstance(step, ScriptWork)}
    texts = [
        text for step in (acting if acting or nodes else calls) for text in _leaves(step.arguments)
    ]
    for node in nodes:
        texts.append(_code(node))
        code = scripts.get(node.node.script_id, "").casefold()
        for name, value in node.node.request_param.items():
            if name.casefold() in code or not code:  # An input that is never read feeds nothing.
                texts += _leaves(value)
    if not variable:
        return any(given.file_id in text or given.reference.id in text for text in texts)
    in_kernel = [
        str(step.arguments.get("code") or step.arguments.get("name"))
        for step in (acting if acting or nodes else calls)
        if step.tool in ("run_python", "inspect_variable")
    ]
    passed = (parse_reference(text) for text in texts)
    return any(each and each.variable == variable for each in passed) or any(
        re.search(rf"\b{re.escape(variable)}\b", code) for code in in_kernel
    )
