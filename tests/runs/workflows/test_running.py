import json
import shutil

import pytest

from jupyter_agent.runs.workflows.record import last_runs
from jupyter_agent.tools.dispatcher import call_tool
from support.analyses import text_of
from support.commands import cli
from support.people import Typist
from support.workflows import COUNT_STEP, TOTAL_STEP, Yearly, counts, totals


def test_a_scatter_and_a_gather_are_ordinary_nodes(yearly):
    result = yearly.go(yearly.data(3))
    assert (result["status"], counts(result), text_of(result)) == ("success", {"ran": 4}, "0 1 2 ")
    node = yearly.get("yearly.count.y1")
    assert (node["node_type"], node["creation_source"]) == ("scheduler", "workflow")
    assert node["request_param"] == {"data": "data/y1.csv", "skip": 1}
    assert not yearly.get("yearly.total")["stale"]
    assert yearly.run("yearly.total")["cached"]
    state = yearly.state()
    assert [(s["state"], s["counts"]) for s in state["steps"]] == [
        ("ran", {"ran": 3}),
        ("ran", {"ran": 1}),
    ]
    assert state["outputs"] == result["outputs"]
    assert len(last_runs(yearly.project, "yearly")) == 4
    [last] = last_runs(yearly.project, "yearly", outputs_only=True)
    assert last.id in result["outputs"][0]["file_id"]


@pytest.mark.parametrize("size", [5, pytest.param(200, marks=pytest.mark.slow)])
def test_changing_one_input_runs_that_node_and_the_gather(yearly, size):
    files = yearly.data(size)
    assert text_of(yearly.go(files)) == totals(size)
    assert counts(yearly.go(files)) == {"cached": size + 1}
    yearly.write(files[3], "year\n" + "row\n" * 999)
    result = yearly.go(files)
    assert counts(result) == {"ran": 2, "cached": size - 1}
    assert text_of(result) == totals(size).replace(" 3 ", " 999 ")
    assert {node for node, n in yearly.all_starts().items() if n > 1} == {"count.y3", "total"}
    assert not yearly.get("yearly.total")["stale"]


def test_nodes_keep_their_ids_when_items_come_go_and_move(yearly):
    files = yearly.data(4)
    yearly.go(files[:3])
    result = yearly.go([files[3], files[2], files[0]])
    assert (counts(result), text_of(result)) == ({"ran": 2, "cached": 2}, "3 2 0 ")
    assert counts(yearly.go(files[:3])) == {"cached": 4}
    assert counts(yearly.go(files[:3], force=True)) == {"ran": 4}


def test_a_step_with_the_same_result_spares_those_after_it(yearly):
    files = yearly.data(2)
    yearly.go(files)
    yearly.data(2, y1="another header")
    assert counts(yearly.go(files)) == {"ran": 1, "cached": 2}


def test_a_failure_skips_only_what_depends_on_it_and_only_that_is_run_again(yearly):
    again = COUNT_STEP | {"id": "again", "with": {"data": {"step": "count", "output": "n"}}}
    apart = TOTAL_STEP | {"id": "apart", "with": {"parts": {"input": "files"}}}
    yearly.save(TOTAL_STEP, again, COUNT_STEP, apart)
    files = yearly.data(3, y1="bad")
    result = yearly.go(files)
    assert (result["status"], result["success"]) == ("failed", False)
    assert counts(result) == {"ran": 5, "failed": 1, "skipped": 2}
    assert set(yearly.all_starts()) == {
        *("count.y0", "count.y1", "count.y2", "again.y0", "again.y2", "apart")
    }
    [failed] = result["failed"]
    assert (failed["analysis_node_id"], failed["exit_code"]) == ("yearly.count.y1", 3)
    assert failed["log"] == "cannot count this one\n"
    assert "`yearly.count.y1` failed" in result["error"]
    assert "error" not in yearly.state()
    assert yearly.state()["failed"] == result["failed"]
    yearly.data(3)
    assert counts(yearly.go(files)) == {"ran": 4, "cached": 4}


def test_bad_inputs_start_nothing(yearly):
    files = yearly.data(2)
    assert "`files`: it needs at least one" in yearly.go([])["error"]
    assert "`files`: it is required" in yearly.go(file=files)["error"]
    assert "no file matches `*.tsv`" in yearly.go("*.tsv")["error"]
    [error] = yearly.go([*files, "data/y9.csv"])["input_validation_errors"]
    assert "data/y9.csv" in error
    yearly.write("data/id_rsa", "")
    assert "key file" in yearly.go([*files, "data/id_rsa"])["error"]
    yearly.save(inputs=[{"name": "files", "type": "file", "multiple": True, "default": []}])
    assert "`files` is empty: there is nothing to scatter over" in yearly.go()["error"]
    assert not (yearly.root / "analysis/nodes").exists()


def test_an_input_that_goes_missing_fails_only_its_node(yearly):
    files = yearly.data(3)
    person = Typist("y")
    ctx = yearly.ctx(confirmed=False, person=person)
    ctx.observer.started = lambda *_: (yearly.root / files[1]).unlink()
    arguments = {"workflow_id": "yearly", "request_param": {"files": files}}
    result = call_tool(ctx, "run_workflow", arguments).result
    assert counts(result) == {"ran": 2, "failed": 1, "skipped": 1}
    assert "y1.csv" in result["failed"][0]["error"]


def test_one_approval_shows_every_script_and_those_bytes_run(yearly):
    files = yearly.data(2)
    main = yearly.root / "analysis/scripts/add-up/main.sh"
    person = Typist("y")
    ctx = yearly.ctx(confirmed=False, person=person)
    ctx.observer.started = lambda *_: main.write_text("echo swapped > output/total.txt")
    approved = main.read_text()
    arguments = {"workflow_id": "@workflow:yearly", "request_param": {"files": files}}
    assert text_of(call_tool(ctx, "run_workflow", arguments).result) == "0 1 "
    [request] = person.requests
    shown = {each.title: each.text for each in request.previews}
    assert shown["add-up/main.sh"] == approved
    assert "wc -l" in shown["count-rows/main.sh"]
    assert shown["Steps"] == "count: count-rows, 2 nodes\ntotal: add-up, 1 node, after count"
    assert request.operations == ["analysis_node"]


def test_a_step_has_its_own_spec_and_network(yearly):
    yearly.configure('[specs.brief]\ntime_limit = "0.3s"')
    yearly.save(COUNT_STEP | {"spec": "brief"}, TOTAL_STEP | {"network": True})
    arguments = {"workflow_id": "yearly", "request_param": {"files": yearly.data(1, y0="hold")}}
    refused = call_tool(yearly.ctx(confirmed=False), "run_workflow", arguments).result
    assert "JUPYTER_AGENT_ALLOW=analysis_node,network" in refused["hint"]
    assert not yearly.all_starts()
    assert yearly.go(["data/y0.csv"])["failed"][0]["cause"] == "time limit"
    yearly.save(COUNT_STEP, TOTAL_STEP | {"network": True})
    assert counts(yearly.go(yearly.data(1))) == {"ran": 2}
    assert counts(yearly.go(yearly.data(1))) == {"ran": 1, "cached": 1}


def test_the_command_takes_a_pattern_and_prints_the_outputs(yearly):
    yearly.data(3)
    done = cli("run", "@workflow:yearly", "files=data/*.csv")
    assert done.returncode == 0, done.stderr
    assert "yearly: success (4 ran, 0 cached, 0 failed, 0 skipped)" in done.stderr
    assert (yearly.root / done.stdout.strip()).read_text() == "0 1 2 "
    yearly.data(3, y0="bad")
    done = cli("run", "yearly", "files=data/y0.csv", "files=data/y1.csv", "--json")
    assert done.returncode == 1
    assert counts(json.loads(done.stdout)) == {"cached": 1, "failed": 1, "skipped": 1}


def test_the_command_keeps_the_required_values_of_the_last_run(yearly):
    yearly.go(yearly.data(2))
    assert "3 cached" in cli("run", "@workflow:yearly").stderr


def test_a_link_in_a_clone_leads_no_file_out_of_the_project(yearly, tmp_path):
    (tmp_path / "outside").mkdir()
    link = yearly.root / ".jupyter-agent/workflows/yearly"
    link.parent.mkdir()
    link.symlink_to(tmp_path / "outside")
    assert "is a link" in yearly.go(yearly.data(1))["error"]
    link.unlink()
    assert not any((tmp_path / "outside").iterdir())


def test_a_moved_project_without_its_database_keeps_its_results(yearly, tmp_path):
    files = yearly.data(2)
    yearly.go(files)
    ignored = shutil.ignore_patterns(".jupyter-agent")
    copy = shutil.copytree(yearly.root, tmp_path / "copy", symlinks=True, ignore=ignored)
    assert str(yearly.root) not in "".join(p.read_text() for p in copy.glob("analysis/*/*/*n.json"))
    moved = Yearly(copy)
    assert text_of(moved.state()) == "0 1 "
    assert counts(moved.go(files)) == {"cached": 3}


def test_a_folder_given_for_its_tables_is_told_the_pattern(yearly):
    yearly.data(2)
    yearly.call(
        "create_script", name="rows", script_type="shell", inputs=[{"name": "t", "type": "table"}]
    )
    step = {"id": "rows", "script_id": "rows", "each": "t", "with": {"t": {"input": "files"}}}
    yearly.save(step, inputs=[{"name": "files", "type": "file", "multiple": True}])
    assert "a workflow takes `data/*`" in yearly.go("data")["error"]
