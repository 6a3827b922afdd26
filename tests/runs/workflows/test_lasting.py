"""Workflows that outlast a wait, are stopped or killed, or are run by several at once."""

import json
import signal
import subprocess

import pytest

from jupyter_agent.runs.reading import list_runs
from jupyter_agent.tools.dispatcher import call_tool
from support.analyses import text_of
from support.commands import COMMAND, cli
from support.waiting import eventually
from support.workflows import COUNT_STEP, TOTAL_STEP, counts, totals

slow = pytest.mark.slow
PLACES = ["host", pytest.param("slurm", marks=slow)]


@pytest.fixture
def command(yearly):
    """Starts `jupyter-agent run @workflow:yearly` on some files."""
    started = []

    def start(files):
        line = [*COMMAND, "run", "@workflow:yearly", f"files={json.dumps(files)}", "--json"]
        started.append(subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def send(yearly, request, place, more=""):
    """Give both steps a spec: on the cluster, or one with which several run at once anywhere."""
    spec = "cpus = 0.25"
    if place == "slurm":
        spec = f'slurm = {{ partition = "{request.getfixturevalue("slurm")}" }}\nmemory = "200MB"'
    yearly.configure(f"[specs.{place}]\n{spec}\n{more}")
    saved = yearly.save(COUNT_STEP | {"spec": place}, TOTAL_STEP | {"spec": place})
    assert "error" not in saved


def ended(yearly):
    return eventually(lambda: (state := yearly.state())["status"] != "running" and state)


def jobs(yearly):
    return [run.container_id for run in list_runs(yearly.project, limit=None, active=True)]


def slurm_states(ids):
    listing = ["squeue", "-h", "-t", "all", "-j", ",".join(ids), "-o", "%T"]
    return subprocess.check_output(listing, text=True).split()


def test_a_workflow_goes_on_after_the_wait_with_the_code_that_was_approved(yearly):
    files = yearly.data(2, y1="hold")
    result = yearly.go(files, timeout_seconds=0)
    assert (result["status"], result["success"]) == ("timeout", False)
    yearly.write("analysis/scripts/add-up/main.sh", "echo swapped > output/total.txt")
    yearly.save(COUNT_STEP, TOTAL_STEP | {"id": "total", "with": {"parts": {"input": "files"}}})
    eventually(lambda: yearly.state()["steps"][0]["counts"] == {"ran": 1, "running": 1})
    yearly.release("yearly.count.y1")
    assert text_of(ended(yearly)) == "0 1 "
    assert yearly.state()["stale"]
    eventually(lambda: not yearly.drivers())


def test_waiting_again_repeats_nothing_and_leaves_one_driver(yearly):
    files = yearly.data(2, y1="hold")
    for _ in range(3):
        assert yearly.go(files, timeout_seconds=0)["status"] == "timeout"
    eventually(lambda: len(yearly.drivers()) == 1)
    yearly.release("yearly.count.y1")
    assert text_of(yearly.go(files)) == "0 1 "
    assert yearly.all_starts() == {"count.y0": 1, "count.y1": 1, "total": 1}


def test_a_turn_that_is_interrupted_can_stop_a_workflow_that_it_left(yearly):
    request = {"files": yearly.data(1, y0="hold")}
    arguments = {"workflow_id": "yearly", "request_param": request, "timeout_seconds": 0}
    call_tool(yearly.ctx(), "run_workflow", arguments).stop()
    assert ended(yearly)["status"] == "cancelled"
    assert not jobs(yearly)


@pytest.mark.parametrize("place", PLACES)
def test_a_workflow_in_the_background_can_be_stopped(yearly, request, place):
    send(yearly, request, place)
    yearly.data(3, y1="hold", y2="hold")
    done = cli("run", "@workflow:yearly", "files=data/*.csv", "--background")
    assert done.returncode == 0, done.stderr
    eventually(lambda: yearly.state()["steps"][0]["counts"] == {"ran": 1, "running": 2})
    held = jobs(yearly)
    assert cli("stop", "@workflow:yearly").stdout == "Stopped `yearly`.\n"
    state = yearly.state()
    assert (state["status"], counts(state)) == ("cancelled", {"ran": 1, "skipped": 3})
    assert yearly.get("yearly.count.y2")["status"] == "cancelled"
    assert not yearly.drivers()
    assert not jobs(yearly)
    if place == "slurm":
        assert slurm_states(held) == ["CANCELLED"] * 2


def test_ctrl_c_stops_the_runs_and_stopping_one_node_only_skips_what_needs_it(yearly, command):
    files = yearly.data(2, y1="hold")
    process = command(files)
    yearly.began(node="yearly.count.y1")
    process.send_signal(signal.SIGINT)
    assert process.wait(90)
    assert (yearly.state()["status"], jobs(yearly)) == ("cancelled", [])

    process = command(files)
    yearly.began(2, node="yearly.count.y1")
    yearly.call("stop_analysis_node", analysis_node_id="yearly.count.y1")
    result = json.loads(process.communicate(timeout=90)[0])
    assert [node["cause"] for node in result["failed"]] == ["cancelled"]
    assert (result["counts"]["skipped"], yearly.starts("yearly.total")) == (1, [])


@pytest.mark.parametrize("place", PLACES)
def test_a_killed_supervisor_costs_no_step_that_finished_or_was_running(
    yearly, request, command, place
):
    send(yearly, request, place)
    files = yearly.data(5, y2="hold", y3="hold")
    first = command(files)
    eventually(lambda: yearly.state()["steps"][0]["counts"] == {"ran": 3, "running": 2})
    for node in ("yearly.count.y2", "yearly.count.y3"):
        yearly.began(node=node)
    first.kill()
    first.wait()
    assert (yearly.state()["status"], yearly.state()["cause"]) == ("failed", "lost")
    # One ends while nobody supervises, and the other is still running when somebody does again.
    yearly.release("yearly.count.y2")
    eventually((yearly.root / "analysis/nodes/yearly.count.y2/output/n.txt").exists)
    second = command(files)
    eventually(lambda: yearly.state()["status"] == "running")
    eventually(lambda: yearly.state()["steps"][0]["counts"].get("running") == 1)
    yearly.release("yearly.count.y3")
    assert text_of(json.loads(second.communicate(timeout=120)[0])) == totals(5)
    assert list(yearly.all_starts().values()) == [1] * 6


def test_several_processes_with_other_inputs_each_get_their_own_result(yearly, command):
    batches = []
    for number in range(1, 4):  # files of the same names, so that all share their nodes
        batches.append([f"batch{number}/{name}.csv" for name in "abc"])
        for place, file in enumerate(batches[-1]):
            yearly.write(file, "row\n" * (10 * number + place + 1))
    processes = [command(files) for files in (*batches, batches[0])]
    results = [text_of(json.loads(each.communicate(timeout=120)[0])) for each in processes]
    assert results == ["10 11 12 ", "20 21 22 ", "30 31 32 ", "10 11 12 "]
    assert list(yearly.all_starts().values()) == [3] * 4


def test_the_state_is_that_of_the_run_started_last_whichever_ends_last(yearly):
    held, quick = yearly.data(2, y0="hold")
    yearly.go([held], timeout_seconds=0)
    assert text_of(yearly.go([quick])) == "1 "
    assert yearly.state()["warnings"] == ["An earlier run of this workflow is still going."]
    yearly.release("yearly.count.y0")
    eventually(lambda: not yearly.drivers())
    assert yearly.all_starts()["total"] == 2
    assert (text_of(yearly.state()), yearly.state().get("warnings")) == ("1 ", None)


def test_a_download_is_not_repeated_until_the_workflow_has_succeeded(yearly):
    yearly.save(COUNT_STEP | {"network": True}, TOTAL_STEP)
    files = yearly.data(3, y1="bad", y2="hold")
    yearly.go(files, timeout_seconds=0)
    eventually(lambda: counts(yearly.state()) == {"ran": 1, "failed": 1})
    yearly.data(3, y2="hold")
    yearly.go(files, timeout_seconds=0)
    yearly.release("yearly.count.y2")
    assert text_of(ended(yearly)) == "0 1 2 "
    assert yearly.all_starts() == {"count.y0": 1, "count.y1": 2, "count.y2": 1, "total": 1}
    assert counts(yearly.go(files)) == {"ran": 3, "cached": 1}


def test_an_earlier_days_download_is_not_taken_for_todays(yearly, monkeypatch):
    yearly.save(COUNT_STEP | {"network": True}, TOTAL_STEP)
    assert not yearly.go(yearly.data(2, y1="bad"))["success"]
    monkeypatch.setattr("jupyter_agent.runs.workflows.driver.RETRY_SECONDS", 0)
    assert counts(yearly.go(yearly.data(2))) == {"ran": 3}


@slow
def test_a_scatter_of_twenty_runs_on_both_nodes_with_the_hosts_results(yearly, request):
    files = yearly.data(20)
    on_host = text_of(yearly.go(files))
    send(yearly, request, "slurm")
    result = yearly.go(files, force=True)
    assert (counts(result), text_of(result)) == ({"ran": 21}, on_host)
    assert on_host == totals(20)
    assert {yearly.starts(f"yearly.count.y{n}")[1] for n in range(20)} == {"n1", "n2"}


@slow
def test_a_job_that_slurm_kills_is_reported_with_its_cause(yearly, request):
    send(yearly, request, "slurm")
    yearly.go(yearly.data(2, y1="hold"), timeout_seconds=0)
    yearly.began(node="yearly.count.y1")
    [run] = list_runs(yearly.project, "yearly.count.y1")
    subprocess.run(["scontrol", "update", f"JobId={run.container_id}", "EndTime=now+2"], check=True)
    state = ended(yearly)
    assert counts(state) == {"ran": 1, "failed": 1, "skipped": 1}
    assert state["failed"][0]["cause"] == "time limit"


@slow
def test_a_pending_job_says_why_and_a_refused_one_has_slurms_words(yearly, request):
    send(yearly, request, "slurm", "cpus = 64")
    yearly.go(yearly.data(2), timeout_seconds=0)
    eventually(lambda: "no node of the partition" in yearly.state()["steps"][0].get("message", ""))
    eventually(lambda: all(jobs(yearly)))
    pending = jobs(yearly)
    yearly.call("stop_analysis_node", analysis_node_id="@workflow:yearly")
    assert slurm_states(pending) == ["CANCELLED"] * 2
    yearly.configure('[specs.absent]\nslurm = { partition = "absent" }')
    yearly.save(COUNT_STEP | {"spec": "absent"})
    assert "nvalid partition" in yearly.go(yearly.data(2))["error"]


@slow
def test_a_workflow_runs_in_apptainer_on_the_cluster(yearly, request, apptainer_image):
    yearly.configure(f'[templates.box]\nruntime = "apptainer"\nimage = "{apptainer_image}"')
    for script in ("count-rows", "add-up"):
        yearly.call("update_script", script_id=script, container_template_id="box")
    send(yearly, request, "slurm")
    assert text_of(yearly.go(yearly.data(3))) == "0 1 2 "
    assert {run.image for run in list_runs(yearly.project)} == {apptainer_image}
    assert yearly.starts("yearly.count.y0") in (["n1"], ["n2"])
