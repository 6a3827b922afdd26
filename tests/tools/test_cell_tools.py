"""What the model may read of a notebook's cells, and which of them it may edit."""

import json

import pytest

from jupyter_agent.tools.context import Context, Permissions
from jupyter_agent.tools.dispatcher import call_tool
from jupyter_agent.tools.screen import Screen, ScreenCell
from support.people import Typist

KEY = "sk-ant-api03-" + "a1B2" * 10


class Page:
    """A notebook whose cells are `c0`, `c1` and so on. The last is the prompt."""

    def __init__(self, *sources, outputs=()):
        self.variables, self.sources, self.outputs = {}, [*sources, "%agent help"], list(outputs)

    def screen(self, detailed=()):
        cells = [
            ScreenCell(f"c{n}", source, count=n + 1, outputs=self.outputs)
            for n, source in enumerate(self.sources)
        ]
        return Screen(cells, cells[-1].id, live=True)

    def edit_cell(self, cell, code, run):
        self.sources[int(cell.id[1:])] = code

    def insert_cell(self, code, cell_type, after, run):
        self.sources.append(code)
        return "new"


@pytest.fixture
def use(project):
    permissions = Permissions(grants={"write", "unisolated"})

    def use(page, tool, *typed, **arguments):
        person = Typist(*typed) if typed else None
        ctx = Context(project, "model", notebook=page, permissions=permissions, person=person)
        return call_tool(ctx, tool, arguments).shared

    return use


def test_no_grant_covers_a_change_to_the_notebook(use):
    page = Page("a = 1")
    use(page, "read_cells")
    assert "nobody is here" in use(page, "edit_cell", cell="c0", code="b")["error"]
    assert "nobody is here" in use(page, "insert_cell", code="b")["error"]
    assert page.sources == ["a = 1", "%agent help"]

    assert use(page, "edit_cell", "a", cell="c0", code="b")["changed"]
    assert "nobody is here" in use(page, "edit_cell", cell="c0", code="c")["error"]
    assert page.sources[0] == "b"


@pytest.mark.parametrize(
    ("source", "reading", "refusal"),
    [
        ("a = 1\n" * 200, {}, "not seen all"),
        ("a = 1\n" * 200, {"cells": ["c0"]}, None),
        ("a = 1\n" * 5000, {"cells": ["c0"]}, "not seen all"),
        ("字" * 9000, {"cells": ["c0"]}, "not seen all"),
        (f"key = '{KEY}'", {"cells": ["c0"]}, "kept from the model"),
    ],
    ids=["outline", "whole", "too long", "too many bytes", "redacted"],
)
def test_only_a_cell_that_was_seen_whole_is_edited(use, source, reading, refusal):
    page = Page(source)
    read = use(page, "read_cells", **reading)
    assert "truncated" not in read and KEY not in json.dumps(read)

    result = use(page, "edit_cell", "y", cell="c0", code="b = 2")

    assert page.sources[0] == (source if refusal else "b = 2")
    assert refusal in result["error"] if refusal else result["changed"]


def test_a_huge_notebook_gives_the_cells_nearest_the_prompt(use):
    printed = [{"output_type": "stream", "text": "row\n" * 5000}]
    read = use(Page(*["x = 1\n" * 50] * 1000, outputs=printed), "read_cells", outputs=True)

    assert "truncated" not in read and "farthest cells are left out" in read["message"]
    assert read["total"] == 1001 and read["cells"][-2]["id"] == "c999"


def test_private_cells_give_their_shape_alone(use, project):
    project.configure({"share": "schema"})
    outputs = [
        {"output_type": "display_data", "data": {"text/plain": "MARKER is 4", "image/png": "AA=="}},
        {"output_type": "error", "ename": "KeyError", "evalue": "MARKER", "traceback": ["MARKER"]},
    ]
    page = Page("who = 'MARKER'", "%agent who?", outputs=outputs)

    results = [
        use(page, "read_cells", outputs=True),
        use(page, "read_cells", cells=["c0", "c1"]),
        use(page, "edit_cell", "y", cell="c0", code="who = 1"),
    ]

    assert "MARKER" not in json.dumps(results) and "images" not in results[0]
    assert results[0]["cells"][0]["exception_type"] == "KeyError"
    assert page.sources[0] == "who = 'MARKER'"


def test_a_traceback_keeps_the_cells_line_and_not_a_librarys(use):
    library = "File /env/site-packages/pandas/frame.py:9, in f()\n" + "   8 inside()\n" * 400
    frames = [
        library,
        "Cell In[2], line 1\n\x1b[32m----> 1\x1b[39m df['cost']\n",
        library,
        "KeyError",
    ]
    error = {"output_type": "error", "ename": "KeyError", "evalue": "", "traceback": frames}

    [cell] = use(Page("df['cost']", outputs=[error]), "read_cells", cells=["c0"])["cells"]

    assert "----> 1 df['cost']" in cell["traceback"] and "inside()" not in cell["traceback"]
