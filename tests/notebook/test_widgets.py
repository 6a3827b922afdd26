"""The preview and the form, by their widgets. tests/lab has them in a browser."""

import json
import re
import sqlite3
from contextlib import closing
from functools import partial
from html import unescape

import ipywidgets as widgets
import openpyxl
import pandas as pd
import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.notebook.views.variables import first_rows
from jupyter_agent.notebook.widgets.form import show_form
from jupyter_agent.notebook.widgets.frontend import WIDGET_MIME
from jupyter_agent.notebook.widgets.preview import live_preview, live_table
from jupyter_agent.project.references import Reference
from jupyter_agent.rendering.block import Block
from jupyter_agent.tools.context import Context
from support.kernels import Kernel


class View:
    """The widgets that were made for one output."""

    def __init__(self, made):
        self.frame = [each for each in made if "ja-w-frame" in getattr(each, "_dom_classes", ())][
            -1
        ]

    def all(self, kind, within=None):
        within = within or self.frame
        found = [within] if isinstance(within, kind) else []
        return found + [
            w for child in getattr(within, "children", ()) for w in self.all(kind, child)
        ]

    @property
    def text(self):
        markup = " ".join(each.value for each in self.all(widgets.HTML))
        return " ".join(
            unescape(re.sub(r"<style>.*</style>|<[^>]+>", " ", markup, flags=re.S)).split()
        )

    def control(self, label):
        controls = self.all(widgets.DOMWidget)
        return next(w for w in controls if label in (w.tooltip, getattr(w, "description", None)))


@pytest.fixture
def view():
    made = []
    widgets.Widget.on_widget_constructed(made.append)
    yield lambda: View(made)
    widgets.Widget.on_widget_constructed(None)
    for each in made:
        each.close()


@pytest.fixture
def preview(project, call, view):
    def preview(file_id, **arguments):
        result = call("read_file_by_id", file_id=file_id, **arguments)
        live_preview(Context(project, "magic", confirmed=True), result, Block("", ""), arguments)
        return view()

    return preview


@pytest.fixture
def form(project, call, view):
    def form(inputs, variables=None, **values):
        call("create_script", name="s", script_type="python", inputs=inputs)
        notebook = type("Notebook", (), {"variables": variables or {}})()
        runs = []
        ctx = Context(project, "magic", notebook=notebook)
        show_form(ctx, Reference("script", "s"), values, runs.append)
        shown = view()
        shown.runs = runs
        return shown

    return form


def test_paging_goes_past_the_sample_to_the_last_row(root, preview):
    (root / "t.csv").write_text("n,m\n" + "".join(f"{n},x{n}\n" for n in range(1, 1024)))
    shown = preview("t.csv", rows=10)

    for _ in range(200):  # more than there are pages, as clicks on a busy kernel can be
        shown.control("Next rows").click()

    assert "1023 x1023 Rows 1,021 to 1,023 of 1,023" in shown.text
    assert "from a sample: the first 1,000 rows" in shown.text
    assert shown.control("Next rows").disabled


def test_a_variable_pages_to_its_last_row_and_has_summaries(project, view):
    series = pd.Series(range(1023), [f"x{n}" for n in range(1023)])
    live_table(Context(project, "magic"), Block("", ""), partial(first_rows, series), Block("", ""))
    shown = view()

    for _ in range(200):
        shown.control("Next rows").click()

    assert "x1022 1022 Rows 1,021 to 1,023 of 1,023" in shown.text
    assert "0 to 999, median" in shown.text


def test_a_wide_table_pages_its_columns_and_their_summaries(root, preview):
    pd.DataFrame({f"c{n}": [n, n + 1] for n in range(50)}).to_csv(root / "t.csv", index=False)
    shown = preview("t.csv")
    assert "c49" not in shown.text

    shown.control("Next columns").click()

    assert "Columns 41 to 50 of 50" in shown.text and "49 to 50, median 49.5" in shown.text


def test_the_preview_keeps_the_options_and_hides_credentials(root, preview):
    key = "sk-ant-api03-" + "a1B2" * 10
    (root / "t.csv").write_text(f"code,key,big\n7,{key},{2**62 + 1}\n8,,1\n")

    text = preview("t.csv", options={"types": {"code": "text"}}).text

    assert "code text" in text and f"1 to {2**62 + 1}" in text
    assert "[redacted]" in text and "sk-ant" not in text


def test_a_click_tries_a_remedy_and_another_saves_it(root, preview):
    for name in ("may.csv", "june.csv"):
        (root / name).write_text("day,<b>icd</b>\n03/04/2025,345.1\n05/06/2025,345.10\n")
    shown = preview("may.csv")
    assert "--monthfirst" in shown.text
    for label in ("Month first", "Undo", "Day first", "<b>icd</b> as text"):
        shown.control(label).click()
    assert "2025-04-03 345.1 2025-06-05 345.10" in shown.text and "Column '" not in shown.text
    assert "@file:may.csv --dayfirst --type '<b>icd</b>=text'" in " ".join(copied(shown))
    assert not (root / "analysis").exists()

    [files] = shown.all(widgets.Text)
    files.value = "july-*.csv"
    shown.control("Save for").click()
    assert "so nothing was saved" in shown.text
    files.value = "*.csv"
    shown.control("Save for").click()
    assert "now get this correction" in shown.text and not shown.all(widgets.Button)[2:]
    assert "2025-04-03 345.1 2025-06-05 345.10" in preview("june.csv").text


def copied(shown):
    return (unescape(re.sub("<[^>]+>", "", each.value)) for each in shown.all(widgets.HTML))


def test_a_workbook_opens_on_the_sheet_that_is_read(root, preview):
    book = openpyxl.Workbook()
    for name in ("Cover", *"123456"):
        book.create_sheet(name).append(["Our report"])
    for row in (["day", "n"], ["03/04/2025", 5]):
        (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
    book.save(root / "t.xlsx")
    shown = preview("t.xlsx")
    [tabs] = shown.all(widgets.Tab)
    assert tabs.titles[tabs.selected_index] == "Data"
    assert "@file:t.xlsx --sheet Data --dayfirst" in " ".join(copied(shown))


def test_a_late_tab_is_made_when_it_is_chosen(root, preview):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for number in range(8):
        sheet = book.create_sheet(f"s{number}")
        for row in (["name", "n"], [f"cell{number}", 1]):
            sheet.append(row)
    book.save(root / "t.xlsx")
    shown = preview("t.xlsx")
    assert "it is empty" in shown.text and "cell7" not in shown.text

    shown.all(widgets.Tab)[0].selected_index = 8

    assert "cell7" in shown.text


def test_the_form_passes_typed_values_and_leaves_out_defaults(root, form):
    (root / "a.txt").touch()
    (root / "b.txt").touch()
    inputs = [
        {"name": "code", "type": "string"},
        {"name": "cuts", "type": "number", "multiple": True},
        {"name": "files", "type": "file", "multiple": True},
        {"name": "level", "type": "select", "options": [1, 2], "default": 1},
        {"name": "log", "type": "boolean", "default": True},
        {"name": "limit", "type": "integer"},
        {"name": "note", "type": "text", "required": False},
    ]
    shown = form(inputs, {"n": 3}, code="007", files="@file:b.txt", limit="@var:n")
    shown.control("cuts").value = "0.5\nx"
    shown.control("log").value = False
    shown.control("Run").click()
    assert "must be a finite number" in shown.text and not shown.runs

    shown.control("cuts").value = "0.5\n2\n"
    shown.control("Run").click()

    assert shown.runs == [
        {"code": "007", "cuts": [0.5, 2], "files": ["b.txt"], "log": False, "limit": "@var:n"}
    ]


def test_column_pickers_follow_the_table_and_its_sheet(root, form):
    with pd.ExcelWriter(root / "t.xlsx") as book:
        pd.DataFrame({"a": [1], "b": [2]}).to_excel(book, sheet_name="one", index=False)
        pd.DataFrame({"b": [1], "c": [2]}).to_excel(book, sheet_name="two", index=False)
    inputs = [{"name": "data", "type": "table", "columns": [{"name": "x"}]}]
    shown = form(inputs, {"df": pd.DataFrame({"z": [1]}), "other": 1})
    assert [label for label, _ in shown.control("data").options][1:] == ["@var:df", "t.xlsx"]

    shown.control("data").value = "t.xlsx"
    shown.control("x").value = "b"
    shown.control("sheet").value = "two"
    shown.control("Run").click()
    assert shown.runs == [{"data": {"file": "t.xlsx", "sheet": "two", "x": "b"}}]

    shown.control("data").value = "@var:df"
    shown.control("Run").click()
    assert "Choose a column for x." in shown.text and len(shown.runs) == 1


def test_the_form_keeps_a_query_and_lets_it_be_edited(root, form):
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE t (n)")
    query = {"database": "shop.db", "sql": "select n\nfrom t where n = :n", "params": {"n": 1}}
    shown = form([{"name": "data", "type": "table"}], data=json.dumps(query))
    shown.control("data").value = shown.control("data").value.replace("1", "2")
    shown.control("Run").click()
    assert shown.runs == [{"data": query | {"params": {"n": 2}}}]


def test_reader_options_are_shown_and_stay_with_their_file(root, form):
    for name in ("a.csv", "b.csv"):
        (root / name).write_text("x,y\n1,2\n3,4\n")
    data = '{"file": "a.csv", "options": {"range": "A1:B2"}}'
    shown = form([{"name": "data", "type": "table"}], data=data)
    assert shown.control("Read with range=A1:B2").value
    shown.control("Run").click()

    shown.control("data").value = "b.csv"
    assert "of the earlier values" in shown.text
    shown.control("Run").click()

    assert [run["data"] for run in shown.runs] == [json.loads(data), "b.csv"]
    assert not shown.all(widgets.Checkbox) and "earlier values" not in shown.text


def test_an_untouched_form_leaves_the_sheet_to_the_reader(root, form):
    with pd.ExcelWriter(root / "t.xlsx") as book:
        pd.DataFrame({"About": ["Made in May"]}).to_excel(book, sheet_name="Cover", index=False)
        pd.DataFrame({"b": range(30), "c": 1}).to_excel(book, sheet_name="Data", index=False)
    shown = form([{"name": "data", "type": "table"}], data="t.xlsx")

    assert shown.control("sheet").value == "Data"
    shown.control("Run").click()
    assert shown.runs == [{"data": "t.xlsx"}]


def test_the_file_menu_has_every_table_and_takes_a_typed_path(root, call, form, tmp_path):
    (root / "calls.vcf").write_text("##fileformat=VCFv4.2\n#CHROM\tPOS\n1\t5\n2\t6\n")
    (root / "notes.md").write_text("# Notes\n")
    (tmp_path / "far.csv").write_text("a,b\n1,2\n")
    call("create_agent_analysis", name="n", command="printf 'a,b\\n1,2\\n' > output/made.csv")
    shown = form([{"name": "data", "type": "table"}, {"name": "n", "type": "number", "max": 5e6}])
    offered = [label for label, _ in shown.control("data").options][1:]
    assert offered == ["calls.vcf", "analysis/nodes/n/output/made.csv"]
    assert "at most 5000000" in shown.text

    shown.control("A path for data").value = str(tmp_path / "far.csv")
    shown.control("n").value = "1"
    shown.control("Run").click()

    assert shown.runs == [{"data": str(tmp_path / "far.csv"), "n": 1}]


@pytest.mark.parametrize("pattern", ["*.txt", "*.csv"])
def test_a_workflow_s_form_takes_a_pattern_that_matches(root, project, call, view, pattern):
    (root / "a.txt").touch()
    inputs = [{"name": "files", "type": "file", "multiple": True}]
    call("create_script", name="s", script_type="python", inputs=inputs)
    step = {"id": "s", "script_id": "s", "with": {"files": {"input": "files"}}}
    call("save_workflow", name="w", inputs=inputs, steps=[step])
    runs = []
    show_form(
        Context(project, "magic"), Reference("workflow", "w"), {"files": pattern}, runs.append
    )

    view().control("Run").click()

    assert runs == ([{"files": [pattern]}] if pattern == "*.txt" else [])
    assert ("No file matches" in view().text) == (pattern == "*.csv")


def test_the_form_refuses_a_value_for_no_input(form):
    with pytest.raises(UserError, match="Did you mean 'alpha'"):
        form([{"name": "alpha", "type": "number"}], alpah="1")


def test_without_the_extension_a_preview_is_a_plain_widget_and_in_batch_none(root):
    (root / "t.csv").write_text("a,b\nfirst,2\n")
    with Kernel(root) as kernel:
        live = kernel.run("%agent_show @file:t.csv")
        batch = kernel.run("%agent_show @file:t.csv", person=False)

    assert live.data(WIDGET_MIME) and "first" in live.html
    assert not batch.data(WIDGET_MIME) and "first" in batch.html
