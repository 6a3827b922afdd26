"""Making recorded work follow a prompt's references, and noticing where it cannot."""

from __future__ import annotations

import hashlib
import json
import os
import pickle
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jupyter_agent.agent.replay import code_search
from jupyter_agent.agent.replay.compare import digest, sampled_digest
from jupyter_agent.agent.replay.portable import map_strings
from jupyter_agent.agent.turn import Turn
from jupyter_agent.errors import UserError
from jupyter_agent.project.datasets import datasets
from jupyter_agent.project.recordings import Fixed, NodeWork, Work
from jupyter_agent.project.references import Reference, find_references, parse_reference
from jupyter_agent.runs.variables import is_frame, plain
from jupyter_agent.tools.context import Context

ONE_BY_ONE = "its files were passed one by one"


class CannotFollow(UserError):
    def __init__(self, message: str, *, hint: str = "", **fields: Any) -> None:
        super().__init__(message, hint=hint or "Ask again with --fresh.", **fields)


class BoundArguments(NamedTuple):
    values: dict[str, Any]
    unclear: set[str]  # the references that a value equals, perhaps by chance


@dataclass(frozen=True)
class _ResolvedReference:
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

    @property
    def written(self) -> list[Any]:
        """The literals that code would contain if the value were hard-coded."""
        if self.path:
            return [self.path.name if self.path.is_file() else self.file_id + "/"]
        if not self.is_plain:
            return []
        return self.value if isinstance(self.value, list) else [self.value]

    def content(self) -> str | None:
        if self.path and self.path.is_file():
            return sampled_digest(self.path)
        if self.is_plain:
            return None
        with suppress(Exception):  # A variable may hold anything.
            return hashlib.sha256(_bytes_of(self.value)).hexdigest()
        return type(self.value).__name__


def _bytes_of(value: Any) -> bytes:
    """Serialize a value, to the same bytes in every process where its type allows that."""
    if hasattr(value, "to_csv"):
        from pandas.util import hash_pandas_object

        with suppress(TypeError):  # Cells that hold lists.
            names = str(list(getattr(value, "columns", ()))).encode()
            return names + hash_pandas_object(value).to_numpy().tobytes()
        return str(value.to_csv()).encode()
    with suppress(TypeError):
        return json.dumps(value, sort_keys=True).encode()
    if isinstance(value, set | frozenset):
        return repr(sorted(map(repr, value))).encode()
    return pickle.dumps(value, protocol=4)


class References:
    """A prompt's files and variables, and the variables of the prompts before it.

    They are resolved before the turn, which may change them.
    """

    def __init__(self, ctx: Context, prompt: str, before: Sequence[Turn]) -> None:
        self._ctx, self._prompt = ctx, prompt
        own = [each for each in find_references(prompt) if each.kind in ("file", "var")]
        inherited = [e for turn in before for e in find_references(turn.prompt) if e.variable]
        self._given: dict[str, _ResolvedReference] = {}
        for reference in [*own, *inherited]:
            with suppress(UserError):  # An earlier prompt's variable may be gone.
                self._given.setdefault(str(reference), self._resolve(reference))
        self._own = {
            name: [given.identity, given.content()]
            for name, given in self._given.items()
            if given.reference in own
        }
        # Each pair is an input's path and a variable that was passed to it.
        self._passed: set[tuple[Any, str]] = set()
        for step in (step for turn in before for step in turn.work if isinstance(step, NodeWork)):
            self._passed |= _passed_in(step.node.request_param)

    @property
    def values(self) -> list[Any]:
        """The values of the prompt's own references, which its answer may well quote."""
        return [identity for identity, _ in self._own.values()]

    @property
    def parameters(self) -> list[Any]:
        """The values of its own references and of the variables inherited from earlier prompts."""
        return [given.identity for given in self._given.values()]

    @property
    def contents(self) -> list[Any]:
        """A value that changes whenever one of the prompt's own files or variables does."""
        return list(self._own.values())

    def bind(self, values: dict[str, Any], files_only: bool = False) -> BoundArguments:
        """Replace each value that surely came from a prompt's variable by its reference."""
        unclear = set()
        passed = {variable for _, variable in _passed_in(values)}
        self._passed |= _passed_in(values)
        matches = {
            (path, name)
            for path, value in code_search.places(values)
            for name, given in self._given.items()
            if given.reference.variable and self._matches(given, value)
            if given.file_id or not files_only
            if self._may_be_meant(name, value, given.reference.variable in passed)
        }
        bound: dict[str, Any] = json.loads(json.dumps(values))
        for path, name in sorted(matches, key=str):
            given = self._given[name]
            # If two inputs or two variables have the same value, only a shared name tells which
            # goes with which.
            rivals = {
                (p, self._given[n].reference.variable)
                for p, n in matches
                if (p == path and self._given[n].reference.variable != given.reference.variable)
                or (n == name and p != path and not given.file_id)
            }
            if self._belongs(path, given.reference.variable) or not (rivals or self._is_weak(name)):
                holder = bound
                for key in path[:-1]:
                    holder = holder[key]
                holder[path[-1]] = name
            elif not any(self._belongs(*rival) for rival in rivals):
                unclear.add(name)
        self._passed |= _passed_in(bound)
        return BoundArguments(bound, unclear)

    def resolved(self, values: dict[str, Any]) -> Any:
        """Replace references by their values, to tell whether two calls were given the same."""

        def value(text: str) -> Any:
            given = self._given.get(text)
            return text if given is None or given.identity is None else given.identity

        return map_strings(values, value)

    def fixed(self, steps: list[Work], unclear: set[str]) -> list[Fixed]:
        """Return the references whose changes a replay could not follow, each with the reason."""
        found = []
        for name, given in self._given.items():
            feeds = code_search.feeds(given.reference, given.file_id, steps)
            value = given.identity
            typed = self._is_typed(name)
            where = code_search.hard_coded_in(given.written, steps, is_passed=feeds, is_typed=typed)
            if name in unclear:
                reason = "it is unclear which input was given its value"
            elif name in self._own and code_search.passes_each(self._members(given), steps):
                reason, value = ONE_BY_ONE, self._members(given)
            # A value that a later prompt spells out is that prompt's own.
            elif where and given.reference.variable and (name in self._own or not typed):
                reason = f"its old value is written into {where}"
            elif name in self._own and not feeds:
                reason, value = "no recorded step uses it", self._own[name]
            else:
                continue
            found.append(Fixed(reference=name, reason=reason, digest=digest(value)))
        return found + [
            Fixed(reference=name, reason=ONE_BY_ONE, digest=digest(members))
            for name, members in self._datasets().items()
            if code_search.passes_each(members, steps)
        ]

    def check(self, fixed: list[Fixed]) -> None:
        """Raise if one of the references that a replay cannot follow has changed."""
        members = self._datasets()
        for each in fixed:
            if given := self._given.get(each.reference):
                now = [given.identity, self._own.get(each.reference), self._members(given)]
            elif each.reference in members:
                now = [members[each.reference]]
            else:
                continue
            if each.digest not in map(digest, now):
                raise CannotFollow(
                    f"The replay cannot follow {each.reference}, which has changed: {each.reason}."
                )

    def _members(self, given: _ResolvedReference) -> list[str]:
        """Return the ids of a folder's files.

        The project's root is skipped, since it gains files with every turn.
        """
        if not (given.path and given.path.is_dir()) or given.file_id == ".":
            return []
        files = self._ctx.project.files
        return sorted(files.id_of(given.path / name) for name in files.walk(given.path))

    def _datasets(self) -> dict[str, list[str]]:
        """Return the ids of the files in each dataset that the prompt names."""
        catalog = datasets(self._ctx.project)
        return {
            str(each): sorted(file.file_id for file in catalog.get(each.id).files)
            for each in find_references(self._prompt)
            if each.kind == "dataset" and each.id in catalog
        }

    def _may_be_meant(self, name: str, value: Any, passed_beside: bool) -> bool:
        """Return False for a value that only happens to equal the variable's."""
        if self._is_typed(name):
            return name in self._own and not (passed_beside or parse_reference(value))
        return not passed_beside or self._is_distinctive(name)

    def _is_weak(self, name: str) -> bool:
        """Return whether an equal value is too little evidence that this variable was meant."""
        variable = self._given[name].reference.variable
        taken = name not in self._own or any(each == variable for _, each in self._passed)
        return self._is_typed(name) or (taken and not self._is_distinctive(name))

    def _is_distinctive(self, name: str) -> bool:
        given = self._given[name]
        return bool(given.path) or any(map(code_search.is_distinctive, given.written))

    def _is_typed(self, name: str) -> bool:
        """Whether the prompt also spells out the variable's value."""
        values = self._given[name].written
        prose = re.sub(r"@var:\w+|@file:\$\w+", " ", self._prompt)
        return bool(values) and all(code_search.mentions(prose, value) for value in values)

    def _belongs(self, path: tuple[Any, ...], variable: str | None) -> bool:
        return path[-1] == variable or (path, variable) in self._passed

    def _resolve(self, reference: Reference) -> _ResolvedReference:
        ctx = self._ctx
        value = ctx.variable(reference.variable) if reference.variable else reference.id
        if isinstance(value, str | os.PathLike):
            with suppress(UserError):
                files = ctx.project.files
                path = files.readable(
                    os.fsdecode(files.from_variable(value) if reference.variable else value)
                )
                if reference.kind == "file" or path.is_file():
                    return _ResolvedReference(reference, plain(value), files.id_of(path), path)
        if isinstance(value, list | tuple):
            return _ResolvedReference(reference, [plain(item) for item in value])
        is_array = is_frame(value) or bool(getattr(value, "ndim", False))
        return _ResolvedReference(reference, value if is_array else plain(value))

    def _matches(self, given: _ResolvedReference, value: Any) -> bool:
        if given.path and isinstance(value, str):
            with suppress(UserError):
                reference = parse_reference(value)
                literal = reference is None or (reference.kind == "file" and not reference.variable)
                return literal and self._ctx.readable(value) == given.path
            return False
        if not given.is_plain or isinstance(value, bool) != isinstance(given.value, bool):
            return False
        return bool(value == given.value or value == str(given.value)) and value not in ("", None)


def _passed_in(values: dict[str, Any]) -> set[tuple[Any, str]]:
    references = ((path, parse_reference(value)) for path, value in code_search.places(values))
    return {(path, each.variable) for path, each in references if each and each.variable}
