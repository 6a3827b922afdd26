"""Corrections that are saved for a file or a pattern, and who gets them."""

import json

import openpyxl
import pandas as pd
import pytest

from jupyter_agent import read_table
from jupyter_agent.errors import UserError
from jupyter_agent.notebook.lines import parse, quoted
from jupyter_agent.tables import TableError, load_table, preview_file
from jupyter_agent.tables.corrections import FILE_ID
from jupyter_agent.tools.actions.corrections import as_flags, from_flags, save_correction
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool

DAYS = "day,n\n03/04/2025,1\n"


@pytest.fixture
def save(project, root):
    (root / "data").mkdir()
    for name in ("a.csv", "data/a.csv", "data/sales-1.csv", "data/sales-[2].csv"):
        (root / name).write_text(DAYS)

    def save(file_id, files="", sheet="", **options):
        project.refresh()
        arguments = {"file_id": file_id, "files": files, "sheet": sheet, "options": options}
        call_tool(Context(project, "magic", confirmed=True), save_correction, arguments).checked()

    return save


def day(path, **options):
    return str(load_table(path, None, options).table["day"][0])


def test_a_correction_reaches_just_the_files_that_fit(save, root, call, tmp_path, monkeypatch):
    save("a.csv", dayfirst=False)
    save("data/sales-1.csv", "data/sales-*.csv", dayfirst=True)
    assert [day(name) for name in ("a.csv", "data/a.csv")] == ["2025-03-04", "03/04/2025"]
    [sheet] = call("read_file_by_id", file_id="data/sales-[2].csv")["sheets"]
    assert (sheet["rows"][0]["day"], sheet["warnings"]) == ("2025-04-03", [])
    assert sheet["dialect"]["corrections"] == ["data/sales-*.csv"]
    monkeypatch.chdir(tmp_path)
    assert read_table(root / "data/sales-1.csv")["day"][0] == pd.Timestamp("2025-04-03")


def test_later_corrections_and_given_options_win(save, root):
    save("data/sales-1.csv", "*.csv", dayfirst=True)
    save("data/sales-1.csv", "*.csv", types={"n": "text"})
    save("data/sales-[2].csv", dayfirst=False)
    assert load_table("a.csv").table["n"].to_pylist() == ["1"]
    assert [day("a.csv"), day("data/sales-[2].csv")] == ["2025-04-03", "2025-03-04"]
    assert day("a.csv", dayfirst=False) == "2025-03-04"
    assert json.loads((root / FILE_ID).read_text()) == {
        "format_version": 1,
        "corrections": [
            {"files": "*.csv", "options": {"dayfirst": True, "types": {"n": "text"}}},
            {"files": "data/sales-[[]2].csv", "options": {"dayfirst": False}},
        ],
    }


def test_a_sheet_has_corrections_of_its_own(save, root):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Two")):
        sheet.append(["day", "n"])
        sheet.append(["03/04/2025", 1])
    book.save(root / "b.xlsx")
    save("b.xlsx", sheet="two", dayfirst=True)
    preview = preview_file("b.xlsx")
    assert [each.types[0] for each in preview.sheets] == ["text", "date"]
    assert preview.main == load_table("b.xlsx").name == "Sheet"
    save("b.xlsx", sheet="1")
    assert (preview_file("b.xlsx").main, day("b.xlsx")) == ("Two", "2025-04-03")


def test_what_is_refused_is_not_saved(save, root):
    with pytest.raises(UserError, match="'m', which is not a column"):
        save("a.csv", types={"m": "text"})
    with pytest.raises(UserError, match="no option to save"):
        save("a.csv")
    (root / "jupyter-agent.toml").write_text('role = "readonly"')
    with pytest.raises(UserError, match=r"read-?only"):
        save("a.csv", dayfirst=True)
    assert not (root / FILE_ID).exists()


def test_a_correction_that_no_longer_suits_its_file_is_named(save, root):
    save("a.csv", types={"n": "text"})
    (root / "a.csv").write_text("day,count\n1,2\n")
    with pytest.raises(TableError, match=f"corrections saved in {FILE_ID}"):
        load_table("a.csv")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("<<<<<<< HEAD", "has a mistake: Invalid JSON"),
        ('{"corrections": [{"files": "*", "options": {"skip": 1}}]}', "corrections.0.options.skip"),
        ('{"format_version": 2, "more": 1}', "newer jupyter-agent"),
    ],
)
def test_a_file_of_corrections_that_cannot_be_read_is_left_alone(save, root, text, problem):
    save("a.csv", dayfirst=True)
    (root / FILE_ID).write_text(text)
    with pytest.raises(TableError, match=problem):
        load_table("a.csv")
    with pytest.raises(UserError, match=problem):
        save("a.csv", dayfirst=False)
    assert (root / FILE_ID).read_text() == text


@pytest.mark.parametrize(
    "options",
    [
        {"header": False, "delimiter": "\t", "dayfirst": False},
        {"header": [3, 4], "delimiter": ";", "range": "B3:F", "decimal": ","},
        {"types": {"a = b": "text", "-5": "date", "it's": "number"}, "rename": {"x y": "z"}},
    ],
)
def test_options_survive_being_written_on_a_line(options):
    line = " ".join(map(quoted, ["a.csv", *as_flags(options)]))
    assert from_flags(vars(parse("agent_show", line))) == options
