"""Values take the types of the notebook's own parameters."""

import os
from datetime import date
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell, new_notebook

from jupyter_agent.batch.parameters import set_parameters
from jupyter_agent.errors import UserError
from jupyter_agent.project.io_schema import assignments


def given(source, *typed):
    cells = [
        new_code_cell(source, metadata={"tags": ["parameters"]}),
        new_code_cell("x = 'of an earlier run'", metadata={"tags": ["injected-parameters"]}),
    ]
    notebook = new_notebook(cells=cells)
    set_parameters(notebook, assignments(typed))
    variables = {"date": date, "Path": Path, "os": os}
    exec("\n".join(cell.source for cell in notebook.cells).replace("%magic", ""), variables)
    return variables


@pytest.mark.parametrize(
    ("source", "typed", "value"),
    [
        ("x = '007'", "012", "012"),
        ("x = 'a'", "True", "True"),
        ("x = 'a'", "it's \"=\" \\ {{y}}\n'); exit(", "it's \"=\" \\ {{y}}\n'); exit("),
        ("x = 4500", "012", 12),
        ("x = 4500", "4500.5", 4500.5),
        ("x = -0.5", "2", 2.0),
        ("x = True", "No", False),
        ("x = ['north']", '["south", "east"]', ["south", "east"]),
        ("x = ['north']", "012, east", ["012", "east"]),
        ("x = ['007']", "[12]", ["12"]),
        ("x = ['north']", "", []),
        ("x = (1,\n  2)", "3", (3,)),
        ("x = {'a': 1}", '{"b": [2]}', {"b": [2]}),
        ("x = None", "012", "012"),
        ("x = None", "12", 12),
        ("x: str | None = None", "12", "12"),
        ("x: list[str] = []", "1,2", ["1", "2"]),
        ("x = date(2025, 1, 1)", "2025-02-01", date(2025, 2, 1)),
        ("x = Path('a.csv')", "b.csv", Path("b.csv")),
        ("x = os.getenv('STORE')", "12", "12"),
        ("x = {'a': 'b'}.get('a')", "York", "York"),
        ("x = 'a,b'.split(',')", "York,12", ["York", "12"]),
        ("x = 'a'\nx = 'b'\nx = x.upper()", "c", "C"),
        ("x = ['1.10']", "[1.10, 1.20]", ["1.10", "1.20"]),
        ("x = []", "012,13", ["012", "13"]),
        ("x = list(range(3))", "1,2", [1, 2]),
        ("x: tuple[str, ...] = ()", "12,13", ("12", "13")),
        ("x = date.today()", "2025-02-01", date(2025, 2, 1)),
        ("x: date | None = None", "2025-02-01", date(2025, 2, 1)),
        ("x = [date(2025, 1, 1)]", "2025-02-01,2025-03-01", [date(2025, 2, 1), date(2025, 3, 1)]),
        ("x: int = len('ab')", "3", 3),
        ("%magic\né = 'é'; x = f'{é}.csv'  # = the file", "12", "12"),
    ],
)
def test_a_value_takes_its_parameters_type(source, typed, value):
    got = given(source, f"x={typed}")["x"]
    assert (got, type(got)) == (value, type(value))


def test_what_is_worked_out_from_a_parameter_follows_it():
    got = given("m = '01'; x = [1]\npath = f'{m}-{x[1:]}.csv'", "m=march", "x=2", "x=3")
    assert got["path"] == "march-[3].csv"


@pytest.mark.parametrize(
    ("source", "typed", "says"),
    [
        ("minimum = 1", ["minimun=2"], "no parameter `minimun`. Did you mean 'minimum'"),
        ("x = 1", ["x=1,000"], "takes a number, not '1,000'"),
        ("x = 1.5", ["x=nan"], "takes a number"),
        ("x = 1", ["x=1", "x=2"], "takes one value"),
        ("x = True", ["x=maybe"], "true or false"),
        ("x = ['a']", ["x=[a, b]"], "takes a list such as"),
        ("x = [1]", ["x=1,b"], "takes a number, not 'b'"),
        ("x = date(2025, 1, 1)", ["x=1/2/2025"], "takes a date"),
        ("x = 10 * 1000", ["x=abc"], "takes a number"),
        ("x = last_month()", ["x=202502"], "is computed, so its type is not known"),
        ("x = (", ["x=1"], "has a mistake in line 1"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(source, typed, says):
    with pytest.raises(UserError, match=says):
        given(source, *typed)
