import collections
import dataclasses
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from jupyter_agent.tools.context import Context, Permissions
from jupyter_agent.tools.dispatcher import call_tool
from support.people import Typist


class Notebook:
    """Notes what the tools ask of a notebook."""

    def __init__(self):
        self.variables = {}
        self.asked = []

    def run_python(self, code):
        self.asked.append(code)
        return {"output": "MARKER", "variables": ["x"]}


@pytest.fixture
def ctx(project):
    return Context(project, "model", notebook=Notebook(), permissions=Permissions())


@pytest.fixture
def inspect(ctx):
    def inspect(value):
        ctx.notebook.variables["x"] = value
        return call_tool(ctx, "inspect_variable", {"name": "x"})

    return inspect


def with_person(ctx, *answers):
    return dataclasses.replace(ctx, person=Typist(*answers))


def test_a_data_frame(inspect):
    frame = pd.DataFrame(
        {"mass": [3.5, None], "n": [1, 2], "day": pd.to_datetime(["2025-01-02", None])},
        index=pd.Index(["a", "b"], name="bird"),
    )
    result = inspect(frame).result
    assert result.pop("types")[:2] == ["float64", "int64"]
    assert result == {
        "name": "x",
        "type": "DataFrame",
        "shape": [2, 3],
        "columns": ["mass", "n", "day"],
        "missing": [1, 0, 1],
        "sample": [[3.5, 1, "2025-01-02 00:00:00"], ["nan", 2, "NaT"]],
        "index_names": ["bird"],
        "index": ["a", "b"],
    }


@pytest.mark.parametrize(
    ("value", "sample"),
    [
        (None, None),
        (np.float32(0.5), 0.5),
        (Path("a/b.csv"), "a/b.csv"),
        ({"a": [1, {2}], 3: b"x"}, {"a": [1, [2]], "3": "b'x'"}),
        (collections.Counter("aab"), {"a": 2, "b": 1}),
        (np.array(7), 7),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.array(["2025-01-02"], "datetime64[ns]"), ["2025-01-02T00:00:00.000000000"]),
        (pd.Series([1, None], dtype="Int64"), [1, "<NA>"]),
        (pd.MultiIndex.from_tuples([("a", 1)]), [["a", 1]]),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [[1, 2]]),
        (pd.DataFrame(), []),
        (pa.table({"a": [1], "b": ["x"]}), [[1, "x"]]),
    ],
)
def test_other_values(inspect, value, sample):
    assert inspect(value).result["sample"] == sample


def test_no_code_of_the_users_runs(ctx, inspect):
    ran = []

    def trap(self, *arguments):
        ran.append(arguments)

    methods = ("__repr__", "__str__", "__len__", "__iter__", "__getitem__", "__getattr__", "items")
    traps = dict.fromkeys(methods, trap) | {"shape": property(trap)}
    lazy = type("Lazy", (), traps | {"__class__": property(trap)})()
    values = [lazy, [lazy], {lazy: lazy}]
    values += [type("Sub", (base,), traps)(start) for base, start in [(list, [1]), (str, "a")]]
    cell = type("Cell", (), {"__repr__": trap, "__str__": trap})()
    values += [type("Sub", (dict,), traps)(a=1), pd.DataFrame({"a": [cell]})]
    rows = (row for row in range(3))
    ran.clear()
    assert all(inspect(value).ok for value in [*values, rows])
    assert ran == [] and next(rows) == 0
    for name in ("x.pop()", "x[0]", "x.shape", ""):
        assert "plain name" in call_tool(ctx, "inspect_variable", {"name": name}).result["error"]
    assert "'x'" in call_tool(ctx, "inspect_variable", {"name": "@var:xx"}).result["hint"]


def test_huge_values_are_never_read_whole(inspect):
    loop = []
    loop += [loop] * 1000
    # Views of one number: to copy or scan them would take terabytes.
    endless = np.broadcast_to(1.0, (10**10, 300))
    frame = pd.DataFrame(endless, copy=False)
    for value in (endless, frame, frame[0], range(10**30), 1 << 10**6, "é" * 10**7, loop):
        whole = inspect(value).whole
        assert "error" not in whole and len(json.dumps(whole)) < 24_000
    assert inspect(frame).result["shape"] == [10**10, 300]
    assert inspect(sparse.coo_array((10**9, 10**9))).result["shape"] == [10**9, 10**9]


def test_under_schema_only_structure_is_shared(ctx, inspect):
    ctx.project.configure({"share": "schema"})
    frame = pd.DataFrame({"who": pd.Categorical(["MARKER"])}, index=["MARKER"])
    values = [frame, frame.iloc[0], frame.index, frame.to_numpy(), pa.table({"a": ["MARKER"]})]
    for value in [*values, "MARKER", {"MARKER": 1}, {"name": "MARKER"}, ["MARKER"]]:
        outcome = inspect(value)
        assert "MARKER" in json.dumps(outcome.result)
        assert "MARKER" not in json.dumps(outcome.shared)
    shared = inspect(frame).shared
    assert (shared["shape"], shared["columns"], shared["types"]) == ([1, 1], ["who"], ["category"])


def test_a_key_is_not_cut_in_two(inspect, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_TOKEN", "planted-token-123")
    assert "planted" not in json.dumps(inspect(["." * 190 + "planted-token-123"]).result)


def test_a_value_with_a_credentials_name_is_not_shown(ctx, inspect):
    config = {"host": "db.internal", "api_token": "correct horse", "sort_key": "day"}
    assert inspect(config).result["sample"] == config | {"api_token": "[redacted]"}
    ctx.notebook.variables["db_password"] = "correct horse"
    result = call_tool(ctx, "inspect_variable", {"name": "db_password"}).result
    assert result == {"name": "db_password", "type": "str", "sample": "[redacted]"}


def test_run_python_shows_its_code_and_needs_its_own_grant(ctx):
    ctx.permissions.grants.update({"write", "analysis_node", "execute"})
    asking = with_person(ctx, "n", "a")
    assert not call_tool(asking, "run_python", {"code": "x = 1"}).ok
    assert ctx.notebook.asked == []
    assert call_tool(asking, "run_python", {"code": "x = 2"}).ok
    request = asking.person.requests[1]
    assert (request.operations, request.previews[0].text) == (["unisolated"], "x = 2")
    ctx.project.configure({"share": "schema"})
    shared = call_tool(ctx, "run_python", {"code": "x = 3"}).shared
    assert shared["variables"] == ["x"] and "MARKER" not in json.dumps(shared)
    assert ctx.notebook.asked == ["x = 2", "x = 3"]


@pytest.mark.parametrize(
    ("typed", "answer", "selected"),
    [("2", "b", ["b"]), ("1, 2", "a; b", ["a", "b"]), ("neither", "neither", [])],
)
def test_ask_user(ctx, typed, answer, selected):
    ctx.project.configure({"share": "schema", "mode": "readonly"})
    question = {"question": "Which?", "options": ["a", "b"], "multiple": True}
    outcome = call_tool(with_person(ctx, typed), "ask_user", question)
    assert outcome.shared == {"answer": answer, "selected": selected}


def test_with_no_answer_the_model_is_told_to_assume(ctx, monkeypatch):
    def too_late():
        later = time.time() + 10_000
        monkeypatch.setattr(time, "time", lambda: later)
        return "a"

    for asking in (ctx, with_person(ctx, ""), with_person(ctx, too_late)):
        outcome = call_tool(asking, "ask_user", {"question": "Which?"})
        assert "assumption" in outcome.shared["hint"]
        assert type(outcome.error).__name__ == "UserError"  # the turn goes on


def test_they_need_a_notebook(call):
    assert "only in a notebook" in call("run_python", code="1")["error"]
