"""Real processes, killed at real moments."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from jupyter_agent.runs.reading import get_run, latest_run, list_runs
from jupyter_agent.runs.records import load_run
from jupyter_agent.runs.supervision import VARIABLE
from jupyter_agent.tools.actions.typed import run_reference
from support.analyses import GATED, Analyses, N, kill_group, process, text_of
from support.commands import COMMAND, cli
from support.kernels import Kernel
from support.waiting import eventually

SERVER = """
import os, sys
from jupyter_agent.runs.supervision import VARIABLE
from jupyter_agent.server.supervising import ServerSupervisor
supervisor = ServerSupervisor()
supervisor.start()
print(os.environ[VARIABLE], flush=True)
sys.stdin.read()
supervisor.stop()
"""
SUBMITTER = """
import sys
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.calls import Call
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_many

first = int(sys.argv[1])
change = lambda n: {"script_id": "s", "node_name": f"n{n}x", "request_param": {"n": n}}
calls = [Call("create_script_analysis", change(n)) for n in range(first, first + 50)]
for outcome in call_many(Context(ProjectFolder(), "python", True), calls):
    assert outcome.result["success"], outcome.result
"""
CELL = """
import sys
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.actions.typed import run_cell

ctx, n = Context(ProjectFolder(), "magic", wait="end"), sys.argv[1]
code = f'echo $PARAM_N {int(n) % 2}'
print(run_cell(ctx, "c", code, script_type="shell", inputs=[f"n={n}"]).checked()["log"], end="")
"""


@contextmanager
def server(monkeypatch, tmp_path_factory):
    variables = os.environ | {"TMPDIR": str(tmp_path_factory.getbasetemp())}
    with process(sys.executable, "-c", SERVER, env=variables) as started:
        monkeypatch.setenv(VARIABLE, started.stdout.readline().strip())
        yield started


def background(study, *assignments):
    return run_reference(study.ctx(wait="no"), "s", assignments).checked()["run_id"]


def ended_unwatched(study, run_id):
    """Only reads the record, so someone else must have finished the run."""
    return eventually(lambda: (run := load_run(study.project, "s", run_id)).ended and run)


@pytest.mark.parametrize("code", [0, 3])
def test_killing_the_command_loses_nothing(anywhere, code):
    anywhere.node(f"{GATED}exit {code}", N, run=False)
    with process(*COMMAND, "run", "s") as command:
        assert command.stdout.readline() == "began 1\n"
        kill_group(command)
    anywhere.release()
    followed = cli("logs", "s")
    assert (followed.stdout, followed.returncode) == ("began 1\nended\n", int(code > 0))
    assert (anywhere.get()["exit_code"], anywhere.starts()) == (code, ["began 1"])


@pytest.mark.slow
def test_killing_the_kernel_loses_nothing(anywhere):
    anywhere.node(GATED, N, run=False)
    code = """if True:
        import os, threading, time
        from jupyter_agent import Project
        def kill():
            while not os.path.exists("analysis/nodes/s/cached/starts"):
                time.sleep(0.02)
            os.kill(os.getpid(), 9)
        threading.Thread(target=kill).start()
        Project().call("run_analysis_node", analysis_node_id="s")"""
    with Kernel(anywhere.root, env={"JUPYTER_AGENT_ALLOW": "analysis_node"}) as kernel:
        kernel.client.execute(code)
        eventually(lambda: not kernel.manager.is_alive())
    assert anywhere.get()["status"] == "running"
    anywhere.release()
    assert (text_of(anywhere.run()), anywhere.starts()) == ("1\n", ["began 1"])


@pytest.mark.slow
def test_a_restart_leaves_the_run_going_and_an_interrupt_stops_it(study):
    study.node(GATED, N, run=False)
    with Kernel(study.root) as kernel:
        kernel.run("%agent_run s n=1", interrupt_when=lambda _: study.starts(), fails=True)
        assert study.get()["status"] == "cancelled"
        kernel.client.execute("%agent_run s n=2")
        study.began(2)
        kernel.manager.restart_kernel()  # Jupyter interrupts a kernel first
        assert study.get()["status"] == "running"
    study.release()
    assert (text_of(study.run()), study.starts()) == ("2\n", ["began 1", "began 2"])


@pytest.mark.slow
def test_a_server_supervises_and_its_successor_resumes(anywhere, monkeypatch, tmp_path_factory):
    anywhere.configure("[specs.whole]\ncpus = 4096")
    anywhere.node(GATED, N, run=False, spec="whole")
    with server(monkeypatch, tmp_path_factory) as first:
        ids = [background(anywhere, f"n={n}") for n in (1, 2)]
        anywhere.began()
        kill_group(first)
    assert [get_run(anywhere.project, each).status for each in ids] == ["running", "queued"]
    anywhere.release()
    with server(monkeypatch, tmp_path_factory):
        runs = [ended_unwatched(anywhere, each) for each in ids]
    assert [(run.status, run.supervised_by) for run in runs] == [("success", "server")] * 2
    assert anywhere.starts() == ["began 1", "began 2"]
    assert anywhere.update(n=3)["supervised_by"] == "caller"


@pytest.mark.slow
def test_a_queued_background_run_goes_on_after_its_caller_has_gone(study):
    study.configure("[specs.whole]\ncpus = 4096")
    study.node(GATED, N, run=False, spec="whole")
    results = [
        json.loads(cli("run", "s", f"n={n}", "--background", "--json").stdout) for n in (1, 2)
    ]
    assert [each["status"] for each in results] == ["running", "queued"]
    eventually(lambda: "behind 1 run in progress" in study.get().get("message", ""))
    study.release()
    run = ended_unwatched(study, results[1]["run_id"])
    assert (run.status, run.supervised_by) == ("success", "background")


def test_a_run_that_vanished_ends_as_lost(anywhere, request):
    anywhere.node(GATED, N, run=False)
    with process(*COMMAND, "run", "s") as command:
        anywhere.began()
        kill_group(command)
    run_id = latest_run(anywhere.project, "s").id
    if "box" in anywhere.project.settings.templates:
        engine = request.getfixturevalue("docker_engine")
        engine.api.remove_container(f"jupyter-agent-{run_id}", force=True)
    else:
        wrapper = (anywhere.root / f".jupyter-agent/runs/{run_id}/started").read_text().split()[0]
        os.killpg(int(wrapper), signal.SIGKILL)
    run = anywhere.wait(run_id)
    assert (run.status, run.cause) == ("failed", "lost")


@pytest.mark.slow
def test_losing_the_database_during_a_run_loses_nothing(study):
    study.node(GATED, N, run=False)
    with process(*COMMAND, "run", "s") as command:
        study.began()
        kill_group(command)
    (study.root / ".jupyter-agent/state.db").unlink()
    assert study.get()["status"] == "running"
    study.release()
    assert (text_of(study.run()), study.starts()) == ("1\n", ["began 1"])


@pytest.mark.parametrize("whose", ["another folder's", "another user's"])
def test_a_foreign_queue_starts_nothing(study, whose, tmp_path, monkeypatch):
    study.configure("[specs.whole]\ncpus = 4096")
    study.node(GATED, N, run=False, spec="whole")
    with process(*COMMAND, "run", "s") as first:
        study.began()
        with process(*COMMAND, "run", "s", "n=2"):
            eventually(lambda: len(list_runs(study.project, active=True)) == 2)
        kill_group(first)
    queued = list_runs(study.project)[0]
    study.release()
    with monkeypatch.context() as patch:
        if whose == "another user's":
            patch.setenv("JUPYTER_AGENT_HOME", str(tmp_path / "their home"))
            other = Analyses(study.root)
        else:
            live = shutil.ignore_patterns("tmp")  # a running run's, which holds a pipe
            other = Analyses(shutil.copytree(study.root, tmp_path / "copy", True, live))
        assert text_of(other.update(n=3)) == "3\n"
        status = get_run(other.project, queued.id).status
    assert status == ("queued" if whose == "another user's" else "failed")
    assert "began 2" not in other.starts() + study.starts()


@pytest.mark.slow
def test_two_runs_of_one_node_at_once_each_get_their_own_result(anywhere):
    anywhere.configure("[specs.light]\ncpus = 0.5")
    anywhere.node(GATED, N, run=False, spec="light")
    with (
        process(*COMMAND, "run", "s", "n=1", "--json") as one,
        process(*COMMAND, "run", "s", "n=2", "--json") as two,
    ):
        anywhere.began(2)
        anywhere.release()
        assert [text_of(json.load(each.stdout)) for each in (one, two)] == ["1\n", "2\n"]


@pytest.mark.slow
def test_eight_batches_of_one_cell_each_run_their_own_code_and_values(study):
    started = [
        subprocess.Popen([sys.executable, "-c", CELL, str(n)], stdout=subprocess.PIPE, text=True)
        for n in range(8)
    ]
    assert [each.communicate()[0] for each in started] == [f"{n} {n % 2}\n" for n in range(8)]
    assert [path.name for path in study.root.glob("analysis/*/*")] == ["c", "c"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_four_processes_finish_200_runs_exactly_once(anywhere):
    anywhere.script('echo "began $PARAM_N" >> "$NODE_CACHED_DIR/starts"', N)
    started = [subprocess.Popen([sys.executable, "-c", SUBMITTER, str(n * 50)]) for n in range(4)]
    assert [each.wait() for each in started] == [0] * 4
    assert [anywhere.starts(f"n{n}x") for n in range(200)] == [[f"began {n}"] for n in range(200)]
    assert [run.status for run in list_runs(anywhere.project, limit=None)] == ["success"] * 200


@pytest.mark.slow
def test_a_run_that_prints_a_gigabyte_leaves_the_callers_memory_flat(anywhere):
    anywhere.node("yes 0123456789012345678901234567890123456789 | head -c $PARAM_N; echo end", N)
    sizes = []

    class Measures(type(anywhere.ctx().observer)):
        def progressed(self, call, progress):
            sizes.append(psutil.Process().memory_info().rss)

    before = psutil.Process().memory_info().rss
    result = run_reference(anywhere.ctx(observer=Measures()), "s", [f"n={10**9}"]).result
    size = os.stat(result["log_path"]).st_size  # noqa: PTH116
    os.truncate(result["log_path"], 0)
    assert (size // 10**7, len(result["log"]), result["log"][-4:]) == (10, 12_000, "end\n")
    assert max([*sizes, psutil.Process().memory_info().rss]) - before < 20 * 2**20
