import json

import pytest

from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool
from support.commands import cli


def test_preview(root, call):
    (root / "a b.csv").write_text("Title\nid;big\n001;2109711590457610241\n002;5\n")
    result = call("read_file_by_id", file_id='@file:"a b.csv"', rows=1)
    [sheet] = result.pop("sheets")
    assert result == {
        "file_id": "a b.csv",
        "file_name": "a b.csv",
        "file_path": str(root / "a b.csv"),
        "format": "csv",
        "size": 43,
    }
    assert (sheet["columns"], sheet["types"]) == (["id", "big"], ["text", "integer"])
    assert sheet["rows"] == [{"id": "001", "big": "2109711590457610241"}]
    assert (sheet["row_count"], sheet["dialect"]["delimiter"]) == (2, ";")
    assert "'Title'" in sheet["warnings"][0]


def test_options(root, call):
    (root / "a.csv").write_text("day\n03/04/2025\n")
    result = call("read_file_by_id", file_id="a.csv", options={"dayfirst": True})
    assert result["sheets"][0]["rows"] == [{"day": "2025-04-03"}]
    assert "skip" in call("read_file_by_id", file_id="a.csv", options={"skip": 1})["error"]


@pytest.mark.parametrize(
    ("name", "kind"), [("a.md", "md"), ("a.json", "json"), ("a.png", "png"), (".", "folder")]
)
def test_other_formats_get_a_message(root, call, name, kind):
    (root / "a.md").write_text("# Notes\n")
    (root / "a.json").write_text('{"a": 1}')
    (root / "a.png").write_bytes(b"\x89PNG\r\n")
    result = call("read_file_by_id", file_id=name)
    assert (result["format"], "sheets" in result, "message" in result) == (kind, False, True)


def test_errors(root, call):
    (root / "a.csv").touch()
    (root.parent / "outside.csv").write_text("a\n1\n")
    assert call("read_file_by_id", file_id="a.csv")["error"] == "Cannot read a.csv: it is empty."
    assert "outside the project" in call("read_file_by_id", file_id="../outside.csv")["error"]


@pytest.mark.parametrize(
    ("text", "options", "names"),
    [
        ("MARK\nname,n\nMARK,1\nb,MARK\nc,3\nd,4\n\nNote: MARK\n", {}, ["name", "n"]),
        ("name,city\nMARK,Oslo\n", {}, ["name", "city"]),
        ("MARK,1\nb,2\nc,3\n", {}, ["column_1", "column_2"]),
        ("MARK,Oslo\nBo,Rome\n", {}, ["column_1", "column_2"]),
        ("MARK,Oslo\nBo,Rome\n", {"header": 1}, ["column_1", "column_2"]),
        ("name,n\nMARK,Oslo\nBo,Rome\n", {"header": 2}, ["column_1", "column_2"]),
        ("name,n\nMARK,1\nBo,2\n", {"header": [1, 2]}, ["column_1", "column_2"]),
        ("name,n\nMARK,1\nBo,2\n", {"range": "A2", "header": True}, ["column_1", "column_2"]),
        ("name,n\nMARK,1\nBo,2\n", {"delimiter": "1", "header": 2}, None),
        ("MARK,Oslo\nBo,Rome\n", {"types": {"MARX": "text"}}, None),
    ],
)
def test_no_cell_reaches_a_model_that_may_see_only_the_schema(root, project, text, options, names):
    (root / "a.csv").write_text(text)
    project.configure({"share": "schema"})
    arguments = {"file_id": "a.csv", "options": options}
    outcome = call_tool(Context(project, "model"), "read_file_by_id", arguments)
    assert "MARK" in json.dumps(outcome.whole)
    assert "MARK" not in json.dumps(outcome.shared)
    if names:
        assert outcome.shared["sheets"][0]["columns"] == names
        assert outcome.shared["sheets"][0]["dialect"]["delimiter"] == ","


def test_the_command(root):
    outside = root.parent / "q3.csv"
    outside.write_text("day,note\n03/04/2025,\x1b[31mred\n")
    shown = cli("preview", "../q3.csv").stdout
    assert "03/04/2025" in shown
    assert "Warning: Column 'day'" in shown
    assert "\x1b" not in shown
    result = json.loads(cli("preview", outside, "--json", "--monthfirst").stdout)
    assert result["sheets"][0]["rows"][0]["day"] == "2025-03-04"
    outside.write_text("")
    failed = cli("preview", outside)
    assert (failed.returncode, failed.stderr) == (1, "Error: Cannot read q3.csv: it is empty.\n")


def test_remedies_quote_no_cell_under_schema(root, project):
    project.configure({"share": "schema"})
    arguments = {"file_id": "a.csv", "options": {"header": [1, 2]}}
    (root / "a.csv").write_text("a,b\nMARK,Oslo\n345.1,Rome\n345.10,Bern\n")
    outcome = call_tool(Context(project, "model"), "read_file_by_id", arguments)
    assert outcome.whole["sheets"][0]["remedies"][0] == {"types": {"a MARK": "text"}}
    assert "MARK" not in json.dumps(outcome.shared)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_file_that_reads_as_a_table_is_viewed_as_the_same_text(root, call, encoding):
    (root / "a.txt").write_text("town,n\nKöln,1\nMünchen,2\n", encoding)
    assert call("view_file", path="a.txt")["content"] == "town,n\nKöln,1\nMünchen,2\n"
