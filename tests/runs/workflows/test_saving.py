import json

import pytest

from support.workflows import COUNT_STEP, FILES, TOTAL_STEP

SHEET = {"name": "sheet", "type": "table"}
NAME = {"name": "name", "type": "string"}


def count(**bindings):
    return COUNT_STEP | {"with": COUNT_STEP["with"] | bindings}


def total(step_id="total", **parts):
    return TOTAL_STEP | {"id": step_id, "with": {"parts": parts}}


MISTAKES = {
    "cycle": (
        [total("a", step="b", output="total"), total("b", step="a", output="total")],
        "cycle: `a` → `b` → `a`",
    ),
    "needs itself": ([total(step="total", output="total")], "cycle: `total` → `total`"),
    "unknown step": ([COUNT_STEP, total(step="cont", output="n")], "no step `cont`"),
    "unknown output": ([COUNT_STEP, total(step="count", output="m")], "`count` has no output `m`"),
    "unknown input": ([count(data={"input": "file"})], "workflow has no input `file`"),
    "unknown script input": ([count(skp={"value": 1})], "`count-rows` has no input `skp`"),
    "unknown script": ([COUNT_STEP | {"script_id": "nope"}], "`count`: There is no script `nope`"),
    "unknown spec": ([COUNT_STEP | {"spec": "huge"}], "`count`: There is no spec `huge`"),
    "unknown key": ([COUNT_STEP | {"foreach": "data"}], "`count` has a mistake: `foreach`"),
    "unbound input": ([TOTAL_STEP | {"with": {}}], "`total`: The input `parts` is required"),
    "value's type": ([count(skip={"value": "one"})], "`skip` is of type integer"),
    "input's type": ([count(skip={"input": "name"})], "`name`, of type string, does not fit"),
    "output's type": (
        [total(input="files"), count(skip={"step": "total", "output": "total"})],
        "`skip` is of type integer, and the output `total` is a file",
    ),
    "list for one": ([COUNT_STEP | {"each": ""}], "`data` takes one value, and is given a list"),
    "each of one": ([COUNT_STEP | {"each": "skip"}], "`each` is `skip`, which is not a list"),
    "empty list": ([count(data={"value": []})], "list for `data` is empty"),
    "column with no sheet": ([count(skip={"column": "n"})], "does not scatter over a sample sheet"),
    "bare value": ([count(skip=1)], "`with.skip`: it must be"),
    "two sources": ([count(skip={"value": 1, "input": "name"})], "`with.skip`: it must be"),
    "one id twice": ([COUNT_STEP, COUNT_STEP | {"id": "Count"}], "step `count` is there twice"),
}


def test_mistakes_are_refused_by_name_and_replace_nothing(yearly):
    before = yearly.state()
    for mistake, (steps, words) in MISTAKES.items():
        assert words in yearly.save(*steps, inputs=[FILES, SHEET, NAME]).get("error", ""), mistake
    assert "`steps`" in yearly.call("save_workflow", name="yearly", steps=[])["error"]
    assert yearly.state() == before


def test_the_same_name_replaces_and_another_with_its_slug_does_not(yearly):
    assert yearly.save(COUNT_STEP)["workflow_id"] == "yearly"
    assert [step["id"] for step in yearly.state()["steps"]] == ["count"]
    ids = [yearly.save(name=name)["workflow_id"] for name in ("C++", "C#", "C++", "C#")]
    assert ids == ["c", "c-2", "c", "c-2"]


def test_what_get_workflow_gives_can_be_saved_again(yearly):
    stored = (yearly.root / "analysis/workflows/yearly/workflow.json").read_text()
    found = yearly.state()
    assert (found["status"], found["inputs"]) == ("not_run", [FILES])
    assert found["steps"][0].items() >= (COUNT_STEP | {"state": "not_run"}).items()
    assert "error" not in yearly.save(*found["steps"], inputs=found["inputs"])
    assert (yearly.root / "analysis/workflows/yearly/workflow.json").read_text() == stored


def test_the_stored_file_has_a_version_and_no_absolute_path(yearly):
    path = str(yearly.write("data/a.csv", "x\n"))
    step = {"id": "one", "script_id": "@script:count-rows", "with": {"data": {"value": path}}}
    saved = yearly.save(step, inputs=[FILES | {"default": [path]}])
    text = (yearly.root / saved["path"]).read_text()
    assert json.loads(text)["format_version"] == 1
    assert text.count('"data/a.csv"') == 2


@pytest.mark.parametrize("name", ["../yearly", "yearl"])
def test_an_unknown_workflow_suggests_the_nearest(yearly, name):
    for tool in ("get_workflow", "run_workflow"):
        assert "'yearly'" in yearly.call(tool, workflow_id=name)["hint"]


def test_a_script_that_no_longer_fits_is_found_before_anything_runs(yearly):
    yearly.write("analysis/scripts/count-rows/io_schema.json", '{"inputs": [{"name": "table"}]}')
    assert "`count`: The script `count-rows` has no input" in yearly.go(yearly.data(2))["error"]
    assert not yearly.all_starts()


def test_a_password_in_the_definition_is_warned_of(yearly):
    assert "warnings" not in yearly.save(inputs=[FILES, {"name": "password", "type": "string"}])
    typed = {"name": "password", "type": "string", "default": "hunter2"}
    [warning] = yearly.save(inputs=[FILES, typed])["warnings"]
    assert "`password` looks like a credential" in warning and "hunter2" not in warning
