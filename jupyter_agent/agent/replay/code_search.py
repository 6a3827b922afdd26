"""Searching recorded work for the references that it uses, and for hard-coded values.

This matches text and does not parse code. When in doubt, it reports that a replay cannot follow the
change.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from jupyter_agent.databases.queries import QUERY_KEYS
from jupyter_agent.project.recordings import (
    CallWork,
    Content,
    FileWork,
    NodeWork,
    ScriptWork,
    Work,
    WorkflowWork,
)
from jupyter_agent.project.references import Reference, parse_reference
from jupyter_agent.project.scripts import SCHEMA_FILE
from jupyter_agent.tools.declaration import Replay
from jupyter_agent.tools.registry import builtin_tool

_DIGITS = r"(?<![\w.])(-?\d[\d_]*\.?\d*(?:e-?\d+)?)L?(?!\w|\.\d)"
_NUMBER = re.compile(rf"([<>=!]=|[<>])?[ \t]*{_DIGITS}[ \t]*([<>](?!-))?")
_ASSIGNED = re.compile(rf"^\s*[\w.]+\s*(?:=|<-)\s*{_DIGITS}\s*(?:#.*)?$", re.MULTILINE)


def replay_kind(step: CallWork) -> Replay:
    """Return how a recorded call's tool is replayed."""
    tool = builtin_tool(step.tool)
    return tool.replay if tool else "call"


def places(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield the path and value of each place in some arguments that could hold a reference."""
    if path and not isinstance(value, dict):
        yield path, value
    if isinstance(value, dict):
        for key, item in value.items():
            yield from places(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, dict | str):
                yield from places(item, (*path, index))


def is_distinctive(value: Any) -> bool:
    """Return whether a value is unlikely to occur by chance, unlike a short word or number."""
    if isinstance(value, str):
        return len(value) >= 4
    if type(value) not in (int, float):
        return False
    return abs(value) >= 1_000 or len(str(value).replace(".", "").strip("-0")) >= 3


def mentions(prose: str, value: Any) -> bool:
    """Return whether a text spells out this value."""
    if isinstance(value, str):
        return len(value) > 1 and _has_word(prose, re.escape(value))
    numbers = re.findall(_DIGITS, re.sub(r"(?<=\d),(?=\d{3})", "", prose))
    return type(value) in (int, float) and any(_number(each) == value for each in numbers)


def hard_coded_in(values: list[Any], steps: list[Work], *, is_passed: bool, is_typed: bool) -> str:
    """Name the step in which all of these values are hard-coded, or return "".

    `is_typed` says that the prompt also spells out the values. They may then be parameters in their
    own right, so only code is searched.
    """
    for step in steps:
        code = "\n".join([_code(step), *(() if is_typed else _constants(step, steps))])
        if values and all(_contains_literal(code, value, is_passed) for value in values):
            if isinstance(step, CallWork):
                return f"a call of {step.tool}"
            return f"the {step.type} `{getattr(step, 'id', '')}`"
    return ""


def feeds(reference: Reference, file_id: str, steps: list[Work]) -> bool:
    """Return whether the work uses a reference.

    A preview counts only if the work computed nothing.
    """
    calls = [step for step in steps if isinstance(step, CallWork)]
    nodes = [step for step in steps if isinstance(step, NodeWork) and step.run]
    acting = [step for step in calls if _computes(step)]
    if acting or nodes or any("analysis/nodes/" in str(step.arguments) for step in calls):
        calls = acting
    scripts = {step.id: step for step in steps if isinstance(step, ScriptWork)}
    texts = [text for step in calls for text in _texts(step.arguments)]
    if any(replay_kind(step) == "run workflow" for step in calls):
        texts += _texts([_json(s.definition) for s in steps if isinstance(s, WorkflowWork)])
    for node in nodes:
        texts.append(_code(node))
        for name, value in node.node.request_param.items():
            if _reads_input(scripts.get(node.node.script_id), name):
                texts += _texts(value)
    variable = reference.variable
    if not variable:
        return any(file_id.rpartition("/")[2] in text or reference.id in text for text in texts)
    in_kernel = [
        text
        for step in calls
        if (tool := builtin_tool(step.tool)) and tool.needs_notebook
        for text in _texts(step.arguments)
    ]
    passed = (parse_reference(text) for text in texts)
    return any(each and each.variable == variable for each in passed) or any(
        re.search(rf"\b{re.escape(variable)}\b", code) for code in in_kernel
    )


def passes_each(file_ids: list[str], steps: list[Work]) -> bool:
    """Return whether runs were given all the files with some suffix, each by its own name."""
    requests = [step.node.request_param for step in steps if isinstance(step, NodeWork)]
    requests += (s.arguments.get("request_param", {}) for s in steps if isinstance(s, CallWork))
    passed = {found.id if (found := parse_reference(e)) else e for e in _texts(requests)}
    left_out = {PurePath(each).suffix for each in file_ids if each not in passed}
    return any(PurePath(each).suffix not in left_out for each in file_ids)


def _computes(step: CallWork) -> bool:
    return replay_kind(step) != "preview" and step.compared and step.operations != ["write"]


def _reads_input(script: ScriptWork | None, name: str) -> bool:
    """Return whether a script's code reads an input, and does not merely declare it."""
    code = _code(script) if script else ""
    if not script or not code:
        return True
    # The name may be a key, an attribute or a shell variable. It may be bare only where inputs
    # arrive as variables.
    bare = script.script.preload or re.search(r"[(,]\s*\*\*\w|list2env|attach\(", code)
    start = r"(?:\b|PARAM_)" if bare else r"(?:[\"'`$.]|PARAM_)"
    name = re.sub(r"[\W_]", ".", name)
    return re.search(rf"{start}{name}(?![a-z0-9])", code, re.IGNORECASE) is not None


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _texts(value: Any) -> list[str]:
    return [item for item in _leaves(value) if isinstance(item, str)]


def _code(step: Work) -> str:
    """Return a step's code without its comment lines. Files stored only as hashes are skipped."""
    texts: list[Any] = []
    if isinstance(step, ScriptWork):
        texts = [text for name, text in step.files.items() if not name.endswith((".md", ".json"))]
    elif isinstance(step, NodeWork):
        texts = [step.command]
    elif isinstance(step, FileWork) and not step.id.endswith(".md"):
        texts = [step.content]
    elif isinstance(step, CallWork):
        tool = builtin_tool(step.tool)
        # Another author's tool does not say which of its arguments are code.
        names = tool.code.values() if tool else ("code", "command")
        texts = [str(step.arguments.get(name, "")).split("\n") for name in names]
    lines = (line for text in texts if isinstance(text, list) for line in text)
    return "\n".join(line for line in lines if not line.lstrip().startswith("#"))


def _constants(step: Work, steps: list[Work]) -> Iterator[str]:
    """Yield the literal values that a run is given, as lines of code to search."""
    values: list[Any] = []
    if isinstance(step, NodeWork):
        script_id, request = step.node.script_id, step.node.request_param
        scripts = (s for s in steps if isinstance(s, ScriptWork) and s.id == script_id)
        schemas = [_json(script.files.get(SCHEMA_FILE, "")) for script in scripts]
        values = [request, *(_defaults(schema, request) for schema in schemas)]
    elif isinstance(step, CallWork) and replay_kind(step) == "run workflow":
        workflow_id = step.arguments["workflow_id"]
        request = step.arguments.get("request_param") or {}
        values = [request]
        for each in (s for s in steps if isinstance(s, WorkflowWork) and s.id == workflow_id):
            definition = _json(each.definition)
            values += [value for path, value in places(definition) if "value" in path]
            values.append(_defaults(definition, request))
    elif isinstance(step, CallWork) and step.queries:
        values = [step.arguments.get(key) for key in QUERY_KEYS]
    for item in _leaves(values):
        reference = parse_reference(item)
        if isinstance(item, str) and not (reference and reference.variable):
            yield f'"{item}"'
        elif type(item) in (int, float):
            yield f"value = {item}"


def _defaults(declared: Mapping[str, Any], request: Mapping[str, Any]) -> list[Any]:
    inputs = declared.get("inputs", ())
    return [each.get("default") for each in inputs if each.get("name") not in request]


def _json(content: Content) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(content, list) and isinstance(found := json.loads("".join(content)), dict):
            return found
    return {}


def _contains_literal(code: str, value: Any, is_passed: bool) -> bool:
    if isinstance(value, str):
        edge = "" if is_distinctive(value) else "[\"']"
        return bool(value) and _has_word(code, f"{edge}{re.escape(value)}{edge}")
    if type(value) not in (int, float) or value in (0, 1):
        return False
    # A round number counts only if it is compared with, or is assigned in place of the input.
    if not is_passed and any(_number(each) == value for each in _ASSIGNED.findall(code)):
        return True
    return any(
        _number(number) == value and (is_distinctive(value) or before or after)
        for before, number, after in _NUMBER.findall(code)
    )


def _has_word(text: str, pattern: str) -> bool:
    end = "" if pattern.endswith("/") else r"(?![\w-])"
    return re.search(rf"(?<![\w-]){pattern}{end}", text) is not None


def _number(text: str) -> float:
    return float(text.replace("_", ""))
