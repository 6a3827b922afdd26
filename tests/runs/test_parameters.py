import datetime
import json
from pathlib import Path

import pytest

from support.analyses import json_of, text_of

ECHO = "cp params.json output/"
FILE, TABLE = {"name": "a", "type": "file"}, {"name": "a", "type": "table"}
COUNTS = TABLE | {"columns": [{"name": "gene"}, {"name": "samples", "multiple": True}]}


@pytest.mark.parametrize(
    ("declared", "value", "says"),
    [
        ({"type": "string"}, None, "required"),
        ({"type": "string"}, ["x"], "must be text"),
        ({"type": "number", "min": 0}, -1, "at least 0"),
        ({"type": "number"}, True, "finite number"),
        ({"type": "integer"}, 1.5, "an integer"),
        ({"type": "boolean"}, "yes", "true or false"),
        ({"type": "select", "options": [1, "b"]}, True, '[1, "b"]'),
        ({"type": "integer", "multiple": True}, [], "at least one"),
        ({"type": "string"}, "@var:nothing", "no variable `nothing`"),
        ({"type": "string"}, "a\0b", "NUL"),
        (FILE, "t.cvs", "'t.csv'"),
        (FILE, "../outside.txt", "outside the project"),
        (FILE, ".env", "hidden"),
        (FILE, ".", "holds the runs"),
        (FILE, {"id": "t.csv", "path": "/etc/passwd"}, "cannot set `path`"),
        (TABLE, {"file": "t.csv", "path": "/etc/passwd"}, "cannot set `path`"),
        (COUNTS, {"file": "t.csv", "gene": "Gen", "samples": "x"}, "'Gene'"),
        (COUNTS, {"file": "t.csv", "gene": "Gene"}, "choose a column for `samples`"),
    ],
)
def test_an_invalid_input_is_a_warning_when_building_and_then_starts_nothing(
    study, declared, value, says
):
    for name in ("t.csv", ".env", "../outside.txt"):
        study.write(name, "Gene,x\ng,1\n")
    built = study.node(ECHO, {"name": "a"} | declared, values={"a": value}, run=False)
    assert says in built["warnings"][0]
    result = study.run()
    assert says in result["input_validation_errors"][0]
    assert (result["ran"], result["success"]) == (False, False)
    assert not list(study.root.glob("analysis/nodes/s/runs/*"))


def test_building_resolves_and_saves_and_warns_of_an_undeclared_key(study):
    study.write("t.csv", "x,y\n1,2\n")
    inputs = [FILE, {"name": "alpha", "type": "number", "default": 0.05}]
    study.node(ECHO, *inputs, {"name": "note", "required": False}, run=False)
    request = {"a": "@file:t.csv", "alpah": 1}
    built = study.call("build_analysis_node_params", analysis_node_id="s", request_param=request)
    file = {"id": "t.csv", "path": str(study.root / "t.csv"), "name": "t.csv", "format": "csv"}
    assert built["resolved_inputs"] == {"a": file, "alpha": 0.05, "note": None}
    assert built["params_json"] == json.loads(Path(built["params_path"]).read_text())
    assert "'alpha'" in built["warnings"][0]
    result = study.run()
    assert json_of(result) == result["params_json"]
    assert result["params_json"].keys() == {"a", "alpha", "note", "output_dir", "node_cached_dir"}
    assert (result["params_updated"], result["params_warnings"]) == (True, built["warnings"])
    assert study.run()["params_updated"] is False


def test_variables_are_resolved_at_each_call_and_recorded_unresolved(study):
    import numpy as np

    study.write("t.csv", "x\n1\n")
    study.variables |= {"k": np.arange(2), "day": datetime.date(2025, 1, 2), "where": Path("t.csv")}
    inputs = [{"name": "k", "type": "integer", "multiple": True}, {"name": "day"}, FILE]
    request = {"k": "@var:k", "day": "@var:day", "a": "@file:$where"}
    params = json_of(study.node(ECHO, *inputs, values=request))
    assert (params["k"], params["day"], params["a"]["id"]) == ([0, 1], "2025-01-02", "t.csv")
    assert (study.get()["request_param"], study.get()["stale"]) == (request, False)
    study.variables["k"] = [7]
    assert json_of(study.run())["k"] == [7]
    study.write("t.csv", "x\n2\n")
    assert study.get()["stale_reason"] == "input `a` changed"


def test_a_table_arrives_clean_with_its_chosen_columns(study):
    (study.root / "t.csv").write_bytes("Gène;s1;s2\nb;1,5;2\nc;2,5;3\n".encode("cp1252"))
    value = {"file": "t.csv", "gene": "Gène", "samples": ["s1", "s2"]}
    code = f'{ECHO}; cp "$PARAM_A" output/clean; echo "$PARAM_A_GENE"'
    result = study.node(code, COUNTS, values={"a": value})
    table = json_of(result, "params.json")["a"]
    assert (table["gene"], table["samples"], result["log"]) == ("Gène", ["s1", "s2"], "Gène\n")
    assert table["source"] == str(study.root / "t.csv")
    assert text_of(result, "clean").replace('"', "") == "Gène,s1,s2\nb,1.5,2\nc,2.5,3\n"


def test_a_dataframe_is_a_table_and_its_named_index_becomes_a_column(study):
    import pandas as pd

    frame = study.variables["df"] = pd.DataFrame({"v": [1, 2]}, pd.Index(["a", "b"], name="key"))
    result = study.node('cp "$PARAM_A" output/', TABLE, values={"a": "@var:df"})
    assert text_of(result).replace('"', "") == "key,v\na,1\nb,2\n"
    assert study.run()["cached"]
    frame.loc["a", "v"] = 9
    assert study.run()["cache_reason"] == "input `a` changed"


def test_a_prefix_record_shows_and_hashes_all_its_files(study, bubblewrap):
    for name in ("ref/idx.1", "ref/idx.2", "ref/other"):
        study.write(name, name)
    study.call("create_dataset", name="refs")
    study.call("add_file_to_dataset", dataset_id="refs", path="ref/idx", is_prefix=True)
    assert (
        study.node('ls "${PARAM_A%/*}"', FILE, values={"a": "ref/idx"})["log"] == "idx.1\nidx.2\n"
    )
    study.write("ref/idx.2", "rebuilt")
    assert study.run()["cache_reason"] == "input `a` changed"


def test_the_path_check_is_made_again_on_every_run(study):
    path = study.write("in.txt", "inside")
    assert study.node('cat "$PARAM_A"', FILE, values={"a": "in.txt"})["log"] == "inside"
    path.unlink()
    path.symlink_to(study.write("../outside.txt", "inside"))
    assert "leads outside" in study.run()["input_validation_errors"][0]


@pytest.mark.slow
def test_more_files_than_mounts_or_one_variable_could_hold(study):
    names = [f"parts/{'long' * 30}-{number}.txt" for number in range(800)]
    for name in names:
        study.write(name, "x\n")
    code = 'cat $PARAM_A | wc -l; echo "${#PARAM_A}"'
    count, length = study.node(code, FILE | {"multiple": True}, values={"a": names})["log"].split()
    assert (count, int(length) > 2**17) == ("800", True)
