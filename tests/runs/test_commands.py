import json
import subprocess
import sys

import pytest

from jupyter_agent.project.nodes import nodes
from jupyter_agent.runs.logs import read_log
from jupyter_agent.runs.queue import Capacity
from jupyter_agent.runs.reading import get_run, list_runs
from jupyter_agent.runs.submission import submit
from jupyter_agent.runs.supervisor import supervisor_of
from jupyter_agent.runs.waiting import Watch
from jupyter_agent.tools.actions.running import gather
from support.analyses import GATED, N
from support.commands import cli
from support.reports import command
from support.waiting import eventually


def test_run_prints_the_log_and_outputs_and_fails_with_the_run(study):
    study.script("echo $TOKEN_SEEN $PARAM_N; touch output/o; exit $((PARAM_N - 1))", N)
    good = cli("run", "@script:s")
    assert (good.returncode, good.stderr) == (0, "s: success (it has not run before)\n")
    assert good.stdout == f"1\n{study.get()['outputs'][0]['path']}\n"
    bad = cli("run", "s", "n=4")
    assert (bad.returncode, "exit code 3" in bad.stderr) == (1, True)
    assert [line.split()[1:3] for line in cli("runs").stdout.splitlines()[1:]] == [
        ["s", "failed"],
        ["s", "success"],
    ]


def test_call_fails_with_a_run_but_not_for_stopping_it_or_looking_at_it(study, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node,unisolated")
    study.node(GATED, N, run=False)
    node = {"analysis_node_id": "s"}
    command("call", "run_analysis_node", json.dumps(node | {"timeout_seconds": 0}), exits=1)
    for tool in ("stop_analysis_node", "get_analysis_node"):
        assert json.loads(command("call", tool, json.dumps(node)))["status"] == "cancelled"


@pytest.mark.slow
def test_stop_ends_one_run_and_leaves_the_other(study):
    study.node(GATED, N, run=False)
    ids = [
        json.loads(cli("run", "s", f"n={n}", "--background", "--json").stdout)["run_id"]
        for n in (1, 2)
    ]
    assert cli("stop", ids[0], JUPYTER_AGENT_ROLE="readonly").returncode == 1
    assert cli("stop", ids[0]).stdout == "Stopped 1 run of `s`.\n"
    study.release()
    assert [study.wait(each).status for each in ids] == ["cancelled", "success"]


def test_a_log_is_read_in_pieces_without_splitting_characters(study):
    run = get_run(study.project, study.node(r"printf '企鹅企鹅\xff!'")["run_id"])
    text, offset = "", 0
    while (piece := read_log(study.project, run, offset, 4))[0]:
        text, offset = text + piece[0], piece[1]
    assert (text, read_log(study.project, run, -6)[0]) == ("企鹅企鹅\ufffd!", "鹅\ufffd!")


def test_the_queue_is_bounded_by_cpus_and_memory_and_keeps_its_order(study):
    study.configure('[specs.big]\nmemory = "3GB"')
    supervisor_of(study.project).capacity = Capacity(cpus=3, memory=4 * 10**9)
    specs = {"a": "big", "b": "big", "c": "", "d": "", "e": ""}
    for name, spec in specs.items():
        study.node(GATED, N, name=name, spec=spec, run=False)
    works = [gather(study.ctx(), name, nodes(study.project).get(name)) for name in specs]
    watch = Watch(study.project, [each.run for each in submit(study.project, works)])

    def running():
        watch.ended()
        return {run.node_id for run in list_runs(study.project) if run.status == "running"}

    assert running() == {"a"}
    study.release("a")
    assert eventually(lambda: running() - {"a"}) == {"b", "c", "d"}
    watch.stop()
    assert (len(watch.ended()), study.starts("e")) == (4, [])


def test_a_shell_run_and_a_hit_import_nothing_heavy(study, bubblewrap):
    study.write("a.txt", "a")
    study.node("true", {"name": "f", "type": "file"}, values={"f": "a.txt"}, run=False)
    study.call("update_script", script_id="s", container_template_id="host")
    code = """if True:
        import os, sys
        os.environ["JUPYTER_AGENT_ALLOW"] = "analysis_node"
        from jupyter_agent import Project
        results = [Project().call("run_analysis_node", analysis_node_id="s") for _ in range(2)]
        print([each["cached"] for each in results])
        print({"pandas", "pyarrow", "docker", "anthropic"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"[False, True]\nset()\n"
