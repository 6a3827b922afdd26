import json
from types import SimpleNamespace
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_agent import Project, UserError, tool
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.limits import RESULT_BYTES, within_limits
from jupyter_agent.tools.registry import offered_tools
from support.commands import cli


@tool(operations=["read"])
def convert(value: float, schema: Literal["km", "mi"] = "km", note: str | None = None):
    """Convert a
    distance.

    Args:
        value: How far,
            in metres.
    """
    if value < 0:
        raise UserError("A distance is never negative.", hint="Drop the sign.")
    return 1000 / value


def in_notebook(project, *tools, **fields):
    notebook = SimpleNamespace(variables={each.name: each for each in tools})
    return Context(project, "model", notebook=notebook, **fields)


def test_the_schema_comes_from_the_function():
    assert convert(500) == 2
    assert convert.describe() == {
        "name": "convert",
        "description": "Convert a distance.",
        "operations": ["read"],
        "input_schema": {
            "type": "object",
            "additionalProperties": False,
            "required": ["value"],
            "properties": {
                "value": {"type": "number", "description": "How far, in metres."},
                "schema": {"type": "string", "enum": ["km", "mi"], "default": "km"},
                "note": {"type": "string"},
            },
        },
    }


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("conver", {}, "Did you mean 'convert'"),
        ("convert", {}, "`value` is required"),
        ("convert", {"valeu": 1}, "Did you mean 'value'"),
        ("convert", {"value": "far"}, "valid number"),
        ("view_file", {"path": "a\ud83d"}, "not valid Unicode"),
        ("convert", {"value": -1}, "never negative. Drop the sign."),
    ],
)
def test_a_bad_call_is_an_error_with_a_hint(project, name, arguments, said):
    outcome = call_tool(in_notebook(project, convert), name, arguments)
    assert said in f"{outcome.result['error']} {outcome.result.get('hint')}"


def test_a_value_becomes_a_result_and_a_bug_propagates(project):
    ctx = in_notebook(project, convert)
    assert call_tool(ctx, "convert", {"value": 250, "schema": None}).result == {"result": 4}
    with pytest.raises(ZeroDivisionError):
        call_tool(ctx, "convert", {"value": 0})


def test_a_tool_that_declares_nothing_asks_first(project):
    ran = []

    @tool
    def act():
        """Act."""
        ran.append(1)

    assert "unisolated" in call_tool(in_notebook(project, act), "act").result["error"]
    assert ran == []


def test_a_tool_that_cannot_work_fails_where_it_is_defined():
    def undocumented(): ...

    def odd(lock: SimpleNamespace):
        """Odd."""

    def weather(城市: str):
        """Weather."""

    for function, said in ((undocumented, "docstring"), (odd, "JSON"), (weather, "ASCII")):
        with pytest.raises(UserError, match=said):
            tool(function)


def test_an_allowlist_holds_at_dispatch(project):
    ctx = in_notebook(project, convert, allowlist=frozenset({"list_files"}))
    assert [each.name for each in offered_tools(ctx)] == ["list_files"]
    assert "may not use" in call_tool(ctx, "convert", {"value": 1}).result["error"]


def test_a_log_keeps_its_end_and_a_wide_result_says_that_it_was_cut():
    rows = [{f"column{n}": "x" * 50 for n in range(50)} for _ in range(100)]
    result = within_limits({"id": "a", "log": "é" * 9000 + "end", "sheets": [{"rows": rows}]})
    assert result["log"] == "é" * 5998 + "end"
    assert (result["id"], result["sheets"][0]["rows"][0]) == ("a", rows[0])
    assert "cut" in result["truncated"]


big = st.recursive(
    st.integers() | st.builds(str.__mul__, st.text(max_size=3), st.integers(0, 9000)),
    lambda inner: (
        st.builds(list.__mul__, st.lists(inner, max_size=3), st.integers(1, 6))
        | st.dictionaries(st.text(max_size=5), inner, max_size=4)
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(big)
def test_any_result_is_cut_to_fit(value):
    result = within_limits(json.loads(json.dumps({"id": "a", "value": value})))
    assert len(json.dumps(result, ensure_ascii=False).encode()) <= RESULT_BYTES
    assert result["id"] == "a"


def test_a_program_may_pass_numpys_numbers_and_is_told_what_it_may_not(root):
    import numpy as np

    assert Project().call("list_files", page=np.int64(1))["total"] == 1
    assert "cannot be written in JSON" in Project().call("list_files", page=object())["error"]


def test_the_command_lists_and_calls_tools(root):
    tools = json.loads(cli("tools", "--json").stdout)
    assert {frozenset(each) for each in tools} == {
        frozenset({"name", "description", "input_schema", "operations"})
    }
    arguments = json.dumps({"path": "analysis/STATE.md", "content": "x"})
    refused = cli("call", "write_file", arguments)
    assert (refused.returncode, "write" in json.loads(refused.stdout)["error"]) == (1, True)
    granted = cli("call", "write_file", arguments, JUPYTER_AGENT_ALLOW="write")
    assert (granted.returncode, json.loads(granted.stdout)["size"]) == (0, 1)
    assert "not valid JSON" in json.loads(cli("call", "list_files", "{").stdout)["error"]
