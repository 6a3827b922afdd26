import json
import zipfile
from pathlib import Path

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.tools.actions.typed import inputs_of, run_cell, run_reference
from support.analyses import N, json_of

ECHO = "cp params.json output/"


def cell(study, *inputs, code=ECHO, **options):
    return run_cell(
        study.ctx(confirmed=False), "My cell", code, script_type="bash", inputs=inputs, **options
    ).result


def test_the_schema_is_inferred_from_literals_references_and_variables(study):
    import pandas as pd

    study.write("t.csv", "a,b\n1,2\n")
    study.write("notes.md", "# Notes")
    study.variables |= {"df": pd.DataFrame({"a": [1]}), "ks": [1, 2.5], "path": "t.csv"}
    typed = {
        "n=3": "integer",
        "zip=007": "string",
        "on=True": "boolean",
        "year:string=2024": "string",
        "t=@file:t.csv": "table",
        "u=@file:$path": "table",
        "raw:file=t.csv": "file",
        "f=@file:notes.md": "file",
        "df=@var:df": "table",
        "ks=@var:ks": "number",
    }
    params = json_of(cell(study, *typed, "w=a", "w=b", outputs=["p=params.json"]), "p")
    inputs, _ = inputs_of(study.ctx(), "@script:my-cell")
    assert [each.type for each in inputs] == [*typed.values(), "string"]
    assert [params[name] for name in ("n", "zip", "year", "ks")] == [3, "007", "2024", [1, 2.5]]
    assert params["w"] == ["a", "b"]


def test_a_variables_path_may_start_at_the_notebooks_folder(study, root, monkeypatch):
    study.write("t.csv", "a,b\n1,2\n")
    (root / "notebooks").mkdir()
    monkeypatch.chdir(root / "notebooks")
    study.variables["path"] = "../t.csv"
    table = json_of(cell(study, "t=@file:$path", outputs=["p=params.json"]), "p")["t"]
    assert table["id"] == "t.csv" and "parquet" in table


def test_running_a_cell_again_updates_the_same_script_and_node(study):
    cell(study, "n=1")
    assert cell(study, "n=1")["cached"]
    assert cell(study, "n=2")["cache_reason"] == "input `n` changed"
    assert cell(study, "n=2", code="true")["cache_reason"] == "script file `main.sh` changed"
    assert study.run("my-cell")["cached"]
    run_cell(study.ctx(), "my-cell", "pass", run=False)
    assert [path.name for path in study.root.glob("analysis/*/*")] == ["my-cell"] * 2
    assert [path.name for path in study.root.glob("analysis/scripts/*/main.*")] == ["main.py"]


def test_names_that_differ_in_a_sign_are_different_scripts(study):
    def script_id(name):
        return run_cell(study.ctx(), name, "true", script_type="shell").result["script_id"]

    names = ["growth+5%", "growth-5%", "growth-5", "Growth+5%", "growth-5%"]
    ids = ["growth-5", "growth-5-2", "growth-5-3", "growth-5", "growth-5-2"]
    assert list(map(script_id, names)) == ids


def test_a_cell_with_a_scripts_own_code_leaves_that_script_as_it_is(study):
    study.node("print('same')", N, kind="python", name="Sums & counts")
    folder = study.root / "analysis/scripts/sums-counts"
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert run_cell(study.ctx(), "sums-counts", "print('same')\n", inputs=["n:integer=1"]).ok
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_cell_keeps_a_persons_labels_and_a_copy_of_their_code(study):
    cell(study, "n=1")
    labelled = {"inputs": [{"name": "n", "type": "integer", "max": 5}]}
    study.write("analysis/scripts/my-cell/io_schema.json", json.dumps(labelled))
    study.write("analysis/scripts/my-cell/main.sh", "by hand")
    assert "at most 5" in cell(study, "n=9")["error"]
    assert cell(study, "n=2")["success"]
    [kept] = study.root.glob(".jupyter-agent/history/*/main.sh")
    assert kept.read_text() == "by hand"


def test_a_cell_obeys_the_mode_and_may_name_a_file_outside(study):
    outside = study.write("../outside.md", "x")
    assert cell(study, f"f=@file:{outside}", code='cat "$PARAM_F"')["log"] == "x"
    study.project.configure({"mode": "readonly"})
    for run in (True, False):
        assert "readonly" in cell(study, run=run)["error"]
    assert "cat" in Path("analysis/scripts/my-cell/main.sh").read_text()


def test_a_node_keeps_its_values_and_a_script_starts_from_its_defaults(study):
    study.script("echo $PARAM_N $PARAM_WHO", N, {"name": "who"})

    def log(*typed):
        return run_reference(study.ctx(confirmed=False), typed[0], typed[1:]).checked()["log"]

    assert log("s", "n=2", "who=007") == "2 007\n"
    assert log("@analysis_node:s", "who=a=b") == "2 a=b\n"
    assert log("@script:s") == "1 a=b\n"
    for typed, says in [("whom=x", "'who'"), ("n=x", "an integer"), ("n", "NAME=VALUE")]:
        with pytest.raises(UserError, match=says):
            log("s", typed)
    assert study.get()["request_param"] == {"who": "a=b"}


def test_code_that_opens_an_archive_itself_still_gets_the_file(study):
    with zipfile.ZipFile(study.root / "t.zip", "w") as archive:
        archive.writestr("t.csv", "a,b\n1,2\n")
    kinds = []
    for code in ("print(t.a.sum())", "open(params['t']['path'], 'rb')"):
        run_cell(study.ctx(), "zipped", code, inputs=["t=@file:t.zip"], run=False)
        kinds += [each.type for each in inputs_of(study.ctx(), "@script:zipped")[0]]
    assert kinds == ["table", "file"]
