import json
import subprocess
from pathlib import Path

import pytest

from jupyter_agent.tools.calls import Call
from jupyter_agent.tools.dispatcher import call_many, call_tool
from support.analyses import GATED, N, text_of
from support.launches import alive, unique_sleep
from support.people import Typist
from support.waiting import eventually

RUN_RESULT = {
    *("analysis_node_id", "run_id", "ran", "status", "success", "exit_code", "log", "log_path"),
    *("workspace_dir", "command_path", "params_path", "outputs", "cached", "cache_reason"),
}


def test_a_run_has_every_field_and_points_at_its_own_folder(anywhere):
    outputs = [{"name": "hits", "path": "hits.csv"}, {"name": "plots", "path": "*.png"}]
    code = "echo hi; echo $PARAM_N >output/hits.csv; mkdir output/a; touch output/{a/b,p.png}"
    result = anywhere.node(code, N, outputs=outputs)
    assert result.keys() >= RUN_RESULT | {"node_name", "script_name", "io_schema_path"}
    assert (result["status"], result["exit_code"], result["log"]) == ("success", 0, "hi\n")
    described = [(each["name"], each["role"], each["size"]) for each in result["outputs"]]
    assert described == [("hits", "TABLE", 2), ("plots", "FIGURE", 0), ("a/b", "DEFAULT", 0)]
    assert ("container_instance_id" in result) == ("box" in anywhere.project.settings.templates)

    second = anywhere.update(n=2)
    assert (text_of(result, "hits"), text_of(second, "hits")) == ("1\n", "2\n")
    assert second["changed"] == ["request_param"]
    node = Path(result["workspace_dir"])
    assert (node / "output/hits.csv").read_text() == "2\n"
    assert (node / "command.log").samefile(second["log_path"])
    assert json.loads((node / "params.json").read_text())["n"] == 2


def test_a_script_sees_its_code_and_inputs_and_nothing_else(anywhere, monkeypatch):
    monkeypatch.setenv("KERNEL_ONLY", "leaked")
    for name in ("in.txt", "other.txt", "dir/a.txt", "dir/.env", "dir/sub/server.pem", "dir/sub/b"):
        anywhere.write(name, name)
    code = f"""cd '{anywhere.root}'; echo "[$KERNEL_ONLY]"; touch dir/new in.txt 2>/dev/null
        find . -type f -not -path './analysis/*' | sort"""
    inputs = [{"name": "a", "type": "file"}, {"name": "b", "type": "file"}]
    result = anywhere.node(code, *inputs, values={"a": "in.txt", "b": "dir"})
    assert result["log"].split() == ["[]", "./dir/a.txt", "./dir/sub/b", "./in.txt"]


def test_reading_an_undeclared_file_or_writing_elsewhere_gets_a_hint(anywhere):
    path = anywhere.write("data.txt", "x")
    assert "declare" in anywhere.node(f"cat '{path}'")["hint"]
    assert "only to output/" in anywhere.node("echo x > result.txt", name="w")["hint"]


def test_a_command_reads_the_project_but_no_hidden_file_and_is_never_cached(anywhere):
    anywhere.write("data.txt", "seen")
    anywhere.write(".env", "hidden")
    command = 'cat "$PROJECT_DIR"/{data.txt,.env} >output/o; ! touch "$PROJECT_DIR/data.txt"'
    made = anywhere.call("create_agent_analysis", name="Look", command=command)
    assert (text_of(made), made["agent_analysis_id"]) == ("seen", "look")
    again = anywhere.run("look")
    assert (again["ran"], again["cache_reason"]) == (True, "a command is never cached")
    node = anywhere.root / "analysis/nodes/look"
    assert (node / "run.sh").read_text() == f"{command}\n"
    assert "PROJECT_DIR" not in (node / "node.json").read_text()


def test_links_that_lead_out_of_output_are_no_results(study):
    secret = study.write("private.txt", "private")
    code = f"cd output; echo x >a; ln -s a b; ln -s '{secret}' c; ln -s /etc d; mkfifo e"
    assert [each["name"] for each in study.node(code)["outputs"]] == ["a", "b"]


def test_a_missing_required_output_fails_a_run_that_exited_0(study):
    outputs = [{"name": "t", "path": "t.csv"}, {"name": "p", "path": "*.png", "required": False}]
    result = study.node("true", outputs=outputs)
    assert (result["status"], result["exit_code"], result["cause"]) == (
        "failed",
        0,
        "missing output",
    )
    [problem] = result["output_validation_errors"]
    assert "`t`" in problem


def test_each_type_of_node_has_its_own_fields_and_update_tool(study):
    study.node("true", N, values={"n": 2})
    study.call("create_agent_analysis", name="c", command="echo 1", run=False)
    script, command = study.get("s"), study.get("c")
    assert (script["status"], script["request_param"]) == ("success", {"n": 2})
    assert [each["supervised_by"] for each in script["recent_runs"]] == ["caller"]
    assert "command_path" not in script and "command_path" in command
    assert not {"script_id", "request_param"} & command.keys()

    wrong = study.call("update_agent_analysis", analysis_node_id="s", command="x")
    assert "update_script_analysis" in wrong["error"]
    assert "update_agent_analysis" in study.update("c")["error"]
    empty = study.call("update_script_analysis", analysis_node_id="s", node_name="")
    assert "Nothing to change" in empty["error"]
    assert study.update("s")["request_param"] == {}
    changed = study.call("update_agent_analysis", analysis_node_id="c", command="echo 2")
    assert (changed["log"], changed["changed"], changed["command"]) == (
        "2\n",
        ["command"],
        "echo 2",
    )


def test_without_run_the_files_are_ready_and_earlier_outputs_are_stale(study):
    study.node("echo $PARAM_N > output/n", N)
    assert study.get()["stale"] is False
    result = study.update(n=5, run=False)
    assert result.keys() >= RUN_RESULT
    assert (result["ran"], result["status"], result["outputs"]) == (False, "not_run", [])
    assert json.loads(Path(result["params_path"]).read_text())["n"] == 5
    assert study.get()["stale_reason"] == "input `n` changed"


def test_a_write_grant_starts_no_run_and_one_prompt_covers_all(study):
    study.script("echo shown")
    study.project.configure({"allow": "write"})
    arguments = {"script_id": "s", "network": True}
    refused = call_tool(study.ctx(confirmed=False), "create_script_analysis", arguments).result
    assert "analysis_node" in refused["hint"]
    assert not (study.root / "analysis/nodes").exists()

    person = Typist("y")
    call_tool(study.ctx(confirmed=False, person=person), "create_script_analysis", arguments)
    [request] = person.requests
    assert request.operations == ["write", "analysis_node", "network"]
    assert [each.text for each in request.previews] == ["echo shown", "network: true"]
    assert study.run()["cache_reason"] == "a run with network is never cached"


def test_code_that_changes_during_the_prompt_is_shown_again(study):
    study.node("echo first", run=False)

    def edit_and_approve():
        study.write("analysis/scripts/s/main.sh", "echo second")
        return "y"

    person = Typist(edit_and_approve, "y")
    ctx = study.ctx(confirmed=False, person=person)
    assert (
        call_tool(ctx, "run_analysis_node", {"analysis_node_id": "s"}).result["log"] == "second\n"
    )
    assert [each.previews[0].text for each in person.requests] == ["echo first", "echo second"]


def test_without_isolation_a_run_needs_a_grant_and_says_so(no_bubblewrap, study):
    study.node("true", run=False)
    study.project.configure({"allow": "analysis_node"})
    refused = call_tool(study.ctx(confirmed=False), "run_analysis_node", {"analysis_node_id": "s"})
    assert "unisolated" in refused.result["error"]
    assert "not isolated" in study.run()["message"]
    assert "undeclared inputs weren't checked" in study.run()["cache_reason"]


def test_under_share_schema_a_failure_gives_its_cause_and_no_data(study):
    study.variables["who"] = "MARKER"
    code = "import json; print(who := json.load(open('params.json'))['who']); {}[who]"
    study.node(code, {"name": "who"}, kind="python", values={"who": "@var:who"}, run=False)
    study.project.configure({"share": "schema"})
    outcome = call_tool(study.ctx(), "run_analysis_node", {"analysis_node_id": "s"})
    assert "KeyError: 'MARKER'" in outcome.result["log"]
    assert (outcome.shared["cause"], outcome.shared["exception_type"]) == ("exit code", "KeyError")
    node = call_tool(study.ctx(), "get_analysis_node", {"analysis_node_id": "s"})
    assert "MARKER" not in json.dumps([outcome.shared, node.shared])


def test_under_share_schema_a_variable_that_names_no_file_is_not_quoted(study):
    study.variables["who"] = "MARKER"
    study.script("true", {"name": "f", "type": "file"})
    study.project.configure({"share": "schema"})
    for run in (False, True):
        arguments = {"script_id": "s", "request_param": {"f": "@var:who"}, "run": run}
        outcome = call_tool(study.ctx(), "create_script_analysis", arguments)
        assert "There is no file `MARKER`" in json.dumps(outcome.result)
        assert "does not name a readable file" in json.dumps(outcome.shared)
        assert "MARKER" not in json.dumps(outcome.shared)


def test_a_timeout_bounds_only_the_wait_and_the_same_work_joins(study):
    study.node(GATED, N, run=False)
    first = study.run(timeout_seconds=0)
    assert (first["status"], first["success"]) == ("timeout", False)
    study.began()
    assert study.run(timeout_seconds=0)["run_id"] == first["run_id"]
    study.release()
    assert study.wait(first["run_id"]).status == "success"
    assert study.starts() == ["began 1"]


def test_independent_runs_of_one_reply_go_in_parallel(study):
    study.configure("[specs.light]\ncpus = 0.1")
    study.script(GATED, N)
    arguments = [{"script_id": "s", "request_param": {"n": n}, "spec": "light"} for n in (1, 2)]
    calls = [Call("create_script_analysis", each) for each in arguments]

    class ReleasesWhenBothRun(type(study.ctx().observer)):
        def progressed(self, call, progress):
            if study.starts("s") and study.starts("s-2"):
                study.release("s"), study.release("s-2")

    outcomes = call_many(study.ctx(observer=ReleasesWhenBothRun()), calls)
    assert sorted(text_of(each.result) for each in outcomes) == ["1\n", "2\n"]


@pytest.mark.parametrize("how", ["stop", "time limit", "interrupt"])
def test_no_process_or_container_is_left(anywhere, request, how):
    anywhere.configure("[specs.short]\ntime_limit = 1")
    sleep = unique_sleep()
    spec = "short" if how == "time limit" else ""
    anywhere.node(f"set -m; {sleep} & ({sleep} &); {sleep}", run=False, spec=spec)

    class Interrupts(type(anywhere.ctx().observer)):
        def progressed(self, call, progress):
            if len(alive(sleep)) == 3:
                raise KeyboardInterrupt

    if how == "stop":
        anywhere.run(timeout_seconds=0)
        eventually(lambda: len(alive(sleep)) == 3)
        assert anywhere.call("stop_analysis_node", analysis_node_id="s")["status"] == "cancelled"
    elif how == "interrupt":
        with pytest.raises(KeyboardInterrupt):
            ctx = anywhere.ctx(observer=Interrupts())
            call_tool(ctx, "run_analysis_node", {"analysis_node_id": "s"})
    else:
        assert "time limit" in anywhere.run()["error"]
    node = anywhere.get()
    assert node["cause"] == ("time limit" if how == "time limit" else "cancelled")
    eventually(lambda: not alive(sleep), seconds=5)
    if "box" in anywhere.project.settings.templates:
        engine = request.getfixturevalue("docker_engine")
        assert not engine.api.containers(all=True, filters={"name": node["run_id"]})


def test_running_out_of_memory_is_named(anywhere):
    anywhere.configure('[specs.small]\nmemory = "32MB"')
    code = 'x=$(head -c 100000000 /dev/zero | tr "\\0" a); sleep 60'
    result = anywhere.node(code, spec="small")
    assert result["cause"] == "out of memory"
    assert "more `memory`" in result["hint"]


def test_git_gets_no_output_log_or_absolute_path(study):
    path = study.write("data/a.csv", "a,b\n1,2\n")
    first = study.node(
        "cp $PARAM_T output/t.csv", {"name": "t", "type": "table"}, values={"t": str(path)}
    )
    values = {"f": first["outputs"][0]["path"]}
    assert study.node("true", {"name": "f", "type": "file"}, name="next", values=values)["success"]
    study.call("create_agent_analysis", name="c", command="echo 1 > output/a")
    subprocess.run("git init -q . && git add analysis/", shell=True, check=True)
    added = subprocess.check_output(["git", "ls-files"], text=True).split()
    assert {Path(name).name for name in added if "/nodes/" in name} == {"node.json", "run.sh"}
    for name in added:
        text = (study.root / name).read_text()
        assert str(study.root) not in text and first["run_id"] not in text
