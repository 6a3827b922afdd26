import json
import random

import pandas as pd
import pytest

from jupyter_agent.project.ids import slug
from jupyter_agent.project.io_schema import Input
from jupyter_agent.runs.workflows.items import labels
from jupyter_agent.runs.workflows.values import with_patterns
from jupyter_agent.tools.dispatcher import call_tool
from support.analyses import text_of
from support.workflows import COUNT_STEP, FILES, TOTAL_STEP, counts

SAMPLES = {"name": "samples", "type": "table"}
BY_ROW = COUNT_STEP | {
    "each": "samples",
    "name_column": "sample",
    "with": {"data": {"column": "reads"}, "skip": {"column": "skip"}},
}
OUT = [{"name": "n", "path": "n.txt"}]


@pytest.fixture
def by_row(yearly):
    yearly.data(4)
    assert "error" not in yearly.save(BY_ROW, TOTAL_STEP, inputs=[SAMPLES])
    return yearly


def test_a_sample_sheet_makes_a_node_for_each_row(by_row):
    sheet = "reads,sample,skip\ndata/y3.csv,Liver A,2\ny1.csv,007,\n"
    by_row.write("data/sheet.csv", sheet)
    assert text_of(by_row.go(samples="data/sheet.csv")) == "2 2 "
    assert set(by_row.all_starts()) == {"count.liver-a", "count.007", "total"}
    assert by_row.get("yearly.count.007")["request_param"]["data"] == "data/y1.csv"
    by_row.write("data/sheet.csv", f"{sheet}data/y2.csv,new,0\n")
    assert counts(by_row.go(samples="data/sheet.csv")) == {"ran": 2, "cached": 2}
    by_row.write("data/y1.csv", "longer\n" * 9)
    assert text_of(by_row.go(samples="data/sheet.csv")) == "2 9 3 "


def test_a_text_input_gets_a_cell_as_it_is_written(yearly):
    inputs = ({"name": "label"}, {"name": "dose", "type": "number", "default": 0})
    yearly.script('echo "$PARAM_LABEL" "$PARAM_DOSE" > output/n.txt', *inputs, outputs=OUT)
    bindings = {"label": {"column": "id"}, "dose": {"column": "dose"}}
    step = {"id": "count", "script_id": "s", "each": "samples", "with": bindings}
    yearly.save(step, TOTAL_STEP, inputs=[SAMPLES])
    yearly.write("sheet.csv", "id;dose\n1.10;0,5\n1.1;NA\n# withdrawn\n1e5;2,5\nNA;1,5\n")
    result = yearly.go(samples="sheet.csv")
    assert text_of(result) == "1.10 0.5 1.1 0 1e5 2.5 NA 1.5 "
    assert yearly.get("yearly.count.1-10")["request_param"] == {"label": "1.10", "dose": 0.5}
    assert any("comment" in warning for warning in result["warnings"])


def test_a_pattern_matches_as_in_a_shell(yearly, tmp_path):
    for name in ("a.fq", "A.FQ", ".b.fq", "old/c.fq", "old/deep/d.fq"):
        yearly.write(f"reads/{name}", "")

    def matched(pattern):
        declared = Input.model_validate(FILES)
        return with_patterns(yearly.project, [declared], {"files": pattern})["files"]

    assert matched("reads/*.fq") == matched(f"{yearly.root}/reads/?.fq") == ["reads/a.fq"]
    assert matched("**/*.fq") == ["reads/a.fq", "reads/old/c.fq", "reads/old/deep/d.fq"]
    assert matched("reads/*/") == ["reads/old"]
    assert matched("*/old/c.fq") == ["reads/old/c.fq"]
    assert "no file matches" in yearly.go("*.fq")["error"]
    (tmp_path / "elsewhere.fq").touch()
    assert "outside the project" in yearly.go(f"{tmp_path}/*.fq")["error"]
    (yearly.root / "reads/linked.fq").symlink_to(tmp_path / "elsewhere.fq")
    assert "`reads/linked.fq` is a link that leads outside" in yearly.go("reads/*.fq")["error"]


def test_a_data_frame_is_a_sample_sheet_and_its_cells_are_never_expanded(yearly):
    inputs = ({"name": "label"}, {"name": "data", "type": "file"})
    yearly.script('echo "$PARAM_LABEL" $(cat "$PARAM_DATA") > output/n.txt', *inputs, outputs=OUT)
    bindings = {"label": {"column": "label"}, "data": {"step": "count", "output": "n"}}
    labelled = {"id": "label", "script_id": "s", "each": "data", "with": bindings}
    yearly.save(BY_ROW, labelled, inputs=[SAMPLES])
    columns = {"sample": ["a", "b"], "reads": yearly.data(2), "skip": [0, None]}
    frame = pd.DataFrame(columns | {"label": ["@var:secret", "$(id); 1"]}).set_index("sample")
    yearly.variables |= {"frame": frame, "secret": "expanded"}
    outputs = yearly.go(samples="@var:frame")["outputs"]
    assert {
        each["analysis_node_id"]: (yearly.root / each["path"]).read_text() for each in outputs
    } == {
        "yearly.label.a": "@var:secret 1\n",
        "yearly.label.b": "$(id); 1 2\n",
    }
    assert yearly.state()["request_param"] == {"samples": "@var:frame"}


def test_a_sheets_mistakes_are_named_by_row_and_start_nothing(by_row):
    rows = "a,data/y0.csv,0\nb,/etc/passwd,0\nc,data/y1.csv,many\nd,,0\n"
    by_row.write("sheet.csv", f"sample,reads,skip\n{rows}")
    errors = by_row.go(samples="sheet.csv")["input_validation_errors"]
    assert [error.split(": ")[:2] for error in errors] == [
        ["Step `count`, row 2", "Input `data`"],
        ["Step `count`, row 3", "Input `skip`"],
        ["Step `count`, row 4", "Input `data`"],
    ]
    by_row.write("sheet.csv", f"sample,read,skip\n{rows}")
    assert "no column `reads`. Did you mean 'read'?" in by_row.go(samples="sheet.csv")["error"]
    by_row.write("sheet.csv", "sample,reads,skip\n")
    assert "has no rows" in by_row.go(samples="sheet.csv")["error"]
    assert not by_row.all_starts()


def test_no_cell_reaches_a_model_that_may_see_only_the_schema(by_row):
    by_row.project.configure({"share": "schema"})
    by_row.write("data/y1.csv", "bad")

    def shared(tool, **arguments):
        return json.dumps(
            call_tool(by_row.ctx(), tool, {"workflow_id": "yearly", **arguments}).shared
        )

    for reads in ("moriarty.csv", "data/y1.csv"):
        by_row.write("sheet.csv", f"sample,reads,skip\nmoriarty,{reads},0\nb,data/y2.csv,1\n")
        seen = shared("run_workflow", request_param={"samples": "sheet.csv"})
        assert '"status": "failed"' in seen
        seen += shared("get_workflow")
        assert "moriarty" not in seen
        assert "cannot count" not in seen
    assert "yearly.count." in seen


def test_a_step_scatters_over_values_and_over_another_steps_files(yearly):
    split = 'for n in $(seq "$PARAM_N"); do seq "$n" > "output/part $n.txt"; done'
    parts = [{"name": "parts", "path": "*.txt", "required": False}]
    yearly.script(split, {"name": "n", "type": "integer"}, outputs=parts)
    splitting = {"id": "split", "script_id": "s", "with": {"n": {"input": "n"}}}
    counting = COUNT_STEP | {"with": {"data": {"step": "split", "output": "parts"}}}
    yearly.save(splitting, counting, TOTAL_STEP, inputs=[{"name": "n", "type": "integer"}])
    assert text_of(yearly.go(n=3)) == "1 2 3 "
    assert set(yearly.all_starts()) == {"count.part-1", "count.part-2", "count.part-3", "total"}
    empty = yearly.go(n=0)
    assert counts(empty) == {"ran": 1, "failed": 1, "skipped": 1}
    assert "nothing to scatter over" in empty["error"]

    by_value = splitting | {"each": "n", "with": {"n": {"value": [2, 1]}}}
    gather = TOTAL_STEP | {"with": {"parts": {"step": "split", "output": "parts"}}}
    yearly.save(by_value, gather, inputs=[])
    assert text_of(yearly.go()) == "1 1 2 1 "
    assert yearly.get("yearly.split.2")["request_param"] == {"n": 2}


def test_outputs_of_one_scatter_pair_up_and_a_table_gets_its_columns(yearly):
    make = 'mkdir output/d; printf "a,b\\n1,%s\\n" "$PARAM_N" | tee output/t.csv > output/d/f'
    outputs = [{"name": "table", "path": "t.csv"}, {"name": "folder", "path": "d"}]
    yearly.script(make, {"name": "n", "type": "integer"}, name="make", outputs=outputs)
    yearly.script(
        'echo $PARAM_TABLE_VALUE $(tail -qn1 "$PARAM_TABLE" "$PARAM_FOLDER/f") > output/n.txt',
        {"name": "table", "type": "table", "columns": [{"name": "value"}]},
        {"name": "folder", "type": "file"},
        name="use",
        outputs=OUT,
    )
    bindings = {
        "table": {"step": "make", "output": "table", "columns": {"value": "b"}},
        "folder": {"step": "make", "output": "folder"},
    }
    yearly.save(
        {"id": "make", "script_id": "make", "each": "n", "with": {"n": {"input": "ns"}}},
        {"id": "count", "script_id": "use", "each": "table", "with": bindings},
        TOTAL_STEP,
        inputs=[{"name": "ns", "type": "integer", "multiple": True}],
    )
    yearly.variables["ns"] = range(7, 9)
    assert text_of(yearly.go(ns="@var:ns")) == "b 1,7 1,7 b 1,8 1,8 "
    assert yearly.run("yearly.count.8")["cached"]


def test_a_node_waits_only_for_its_own_item(yearly):
    again = COUNT_STEP | {"id": "again", "with": {"data": {"step": "count", "output": "n"}}}
    yearly.configure("[specs.tiny]\ncpus = 0.1")
    yearly.save(COUNT_STEP | {"spec": "tiny"}, again | {"spec": "tiny"}, inputs=[FILES])
    assert yearly.go(yearly.data(2, y0="hold"), timeout_seconds=0)["status"] == "timeout"
    yearly.began(node="yearly.again.y1")
    assert not yearly.starts("yearly.again.y0")


def test_files_of_one_name_get_nodes_of_their_own(yearly):
    files = ["a/x.csv", "b/x.csv", "b/x.tsv", "c/reads.R1.fastq.gz", "a/x.csv"]
    for number, name in enumerate(files[:-1]):
        yearly.write(name, "row\n" * (number + 1))
    assert text_of(yearly.go(files)) == "0 1 2 3 0 "
    assert {"count.a-x", "count.a-x-2", "count.reads-r1"} < set(yearly.all_starts())


def test_labels_are_distinct_slugs_that_do_not_depend_on_order():
    rng = random.Random(0)
    words = [
        "a",
        "A",
        "a-2",
        "a 2",
        "",
        "..",
        "/",
        "-1",
        1,
        -1,
        0.5,
        "0-5",
        "样本",
        "x" * 300,
        None,
    ]
    for _ in range(200):
        items = rng.choices(words, k=rng.randint(1, 8))
        names = labels(items, discreet=False)
        assert len(set(names)) == len(items), items
        assert all(name == slug(name) for name in names)
        distinct = list({str(item): item for item in items}.values())
        assert labels(distinct[::-1], discreet=False) == labels(distinct, discreet=False)[::-1]
