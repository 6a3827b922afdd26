import json
from pathlib import Path

import pytest

from jupyter_agent.project.io_schema import Input


def test_a_script_is_a_folder_and_no_node(study):
    inputs = [{"name": "alpha", "type": "number", "default": 0.05}]
    made = study.call("create_script", name="Mass 分析", script_type="python", inputs=inputs)
    assert (made["script_id"], made["script_key"]) == ("mass-分析", "mass-分析")
    assert made["container_template_id"] == "host"
    folder = Path(made["script_file_path"]).parent
    names = {"main.py", "io_schema.json", "script.json", "README.md"}
    assert {path.name for path in folder.iterdir()} == names
    assert not (study.root / "analysis/nodes").exists()
    assert study.call("create_script", name="mass 分析")["script_id"] == "mass-分析-2"

    got = study.call("get_script", script_id="@script:mass-分析")
    assert got["io_schema"]["inputs"] == [inputs[0] | {"required": False}]
    assert got["readme"].startswith("# Mass 分析")
    assert got["content"] == (folder / "main.py").read_text()
    listed = study.call("list_project_scripts")
    assert (listed["project_id"], listed["total"]) == ("project", 2)


def test_an_update_changes_only_what_is_given_and_keeps_the_id(study):
    study.call("create_script", name="first", description="Kept", script_type="shell")
    changed = study.call("update_script", script_id="first", name="Second", description="")
    assert (changed["script_id"], changed["changed"]) == ("first", ["name"])
    assert (changed["script_name"], changed["description"]) == ("Second", "Kept")
    wrong = study.call("update_script", script_id="first", container_template_id="hots")
    assert "'host'" in wrong["hint"]
    assert "'first'" in study.call("get_script", script_id="frist")["hint"]


@pytest.mark.parametrize(
    ("schema", "says"),
    [
        ({"inputs": [{"name": "a", "type": "float"}]}, "inputs.0.type"),
        ({"inputs": [{"name": "a"}, {"name": "a"}]}, "used twice"),
        ({"inputs": [{"name": "output_dir"}]}, "its own `output_dir`"),
        ({"inputs": [{"name": "a", "type": "select"}]}, "needs `options`"),
        ({"inputs": [{"name": "a", "type": "integer", "default": 9, "max": 3}]}, "at most 3"),
        ({"inputs": [{"name": "a", "type": "table", "columns": [{"name": "path"}]}]}, "`path`"),
        ({"outputs": [{"name": "a", "path": "../a"}]}, "within output/"),
    ],
)
def test_a_mistake_in_a_schema_is_named_and_nothing_is_made(study, schema, says):
    assert says in study.call("create_script", name="s", script_type="shell", **schema)["error"]
    assert study.call("list_project_scripts")["total"] == 0


def test_the_schema_is_read_again_before_each_run(study):
    study.node("echo $PARAM_A")
    schema = "analysis/scripts/s/io_schema.json"
    study.write(schema, json.dumps({"inputs": [{"name": "a", "default": "new"}]}))
    assert study.run()["log"] == "new\n"
    study.write(schema, "{")
    assert "io_schema.json is not valid JSON" in study.run()["error"]


def test_a_script_file_may_not_take_the_name_of_a_runs_own(study):
    study.node("true", run=False)
    study.write("analysis/scripts/s/params.json", "{}")
    assert "params.json" in study.run()["error"]


@pytest.mark.parametrize(
    ("declared", "text", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "string"}, "true", "true"),
        ({"type": "integer"}, "007", 7),
        ({"type": "number"}, "1e-3", 0.001),
        ({"type": "boolean"}, "No", False),
        ({"type": "select", "options": [1, 2]}, "2", 2),
        ({"type": "select", "options": ["1", "2"]}, "2", "2"),
        ({"type": "integer", "multiple": True}, "[1, 2]", [1, 2]),
        ({"type": "table"}, '{"file": "a.csv"}', {"file": "a.csv"}),
        ({"type": "integer"}, "@var:n", "@var:n"),
    ],
)
def test_typed_text_is_converted_by_the_schema(declared, text, value):
    converted = Input(name="a", **declared).from_text(text)
    assert (converted, type(converted)) == (value, type(value))
