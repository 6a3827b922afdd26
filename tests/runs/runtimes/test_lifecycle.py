"""What the interface promises, on every runtime."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes import Runtimes
from jupyter_agent.runs.runtimes.base import Launch, Running, Unstarted
from support.launches import alive, make_bench, new_executor, unique_sleep
from support.waiting import eventually

SLOW = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("docker", "apptainer", "slurm")]
STARTER = """
import os, sys
from jupyter_agent.runs.executors import Executors
from jupyter_agent.runs.runtimes import Runtimes
from jupyter_agent.runs.runtimes.base import Launch
launch = Launch.model_validate_json(sys.argv[1])
Executors(Runtimes())[launch.target].start(launch)
os.killpg(0, 9)
"""


@pytest.fixture(params=["host", "unisolated", *SLOW])
def bench(request, tmp_path):
    return make_bench(request, tmp_path, request.param)


def start_and_be_killed(launch):
    command = [sys.executable, "-c", STARTER, launch.model_dump_json()]
    assert subprocess.run(command, start_new_session=True, check=False).returncode == -9


def test_the_exit_code_and_every_byte_of_the_log_are_kept(bench):
    before = time.time()
    launch = bench.start(r"printf 'a\377'; echo b >/dev/stderr; pwd >output/where; exit 3")
    ending = bench.wait(launch)
    assert (ending.cause, ending.code, ending.success) == ("exit code", 3, False)
    assert before - 1 <= ending.started <= ending.finished + 0.1 <= time.time() + 1
    assert launch.log.read_bytes() == b"a\xffb\n"
    assert (launch.workdir / "output/where").read_text() == f"{launch.workdir}\n"
    bench.executor.stop([launch])
    bench.executor.clean_up(launch)
    assert new_executor(launch.target).poll([launch]) == [ending]


def test_variables_arrive_unchanged_and_the_kernels_do_not(bench, monkeypatch):
    monkeypatch.setenv("KERNEL_SECRET", "hunter2")
    value = 'it\'s "$(touch output/ran)" `id`\n 数据 \\ $HOME'
    log = bench.output(
        '"$PYTHON" -c "import json, os; print(json.dumps(dict(os.environ)))"',
        variables={"PARAM_X": value, "PARAM_名 字": value},
        spec={"cpus": 1, "variables": {"FROM_SPEC": "yes"}},
    )
    seen = json.loads(log)
    assert seen["PARAM_X"] == seen["PARAM_名 字"] == value
    assert (seen["FROM_SPEC"], seen["OMP_NUM_THREADS"]) == ("yes", "1")
    assert "hunter2" not in log
    assert not list(bench.project.rglob("ran"))


def test_a_run_starts_once_however_often_it_is_started(bench):
    launch = bench.launch("echo once")
    assert bench.executor.poll([launch]) == [Unstarted()]
    with ThreadPoolExecutor() as pool:
        ids = set(pool.map(lambda _: new_executor(launch.target).start(launch), range(4)))
    assert len(ids) == 1
    ending = bench.wait(launch)
    bench.executor.start(launch)
    bench.executor.clean_up(launch)
    bench.executor.start(launch)
    assert bench.wait(launch) == ending
    assert launch.log.read_text() == "once\n"


def test_a_run_outlives_its_starter_and_another_process_adopts_it(bench):
    launch = bench.launch("echo begun; until [ -e output/go ]; do sleep 0.05; done; exit 7")
    start_and_be_killed(launch)
    adopted = Launch.model_validate_json(launch.model_dump_json())
    bench.executor.start(adopted)
    eventually(launch.log.read_text)
    eventually(lambda: bench.executor.poll([adopted]) == [Running()])
    (launch.workdir / "output/go").touch()
    assert bench.wait(adopted).code == 7
    assert launch.log.read_text() == "begun\n"


def test_a_stop_leaves_no_process(bench):
    sleep = unique_sleep()
    launch = bench.start(f"trap '' TERM; (setsid {sleep} &); {sleep} & {sleep}; :")
    eventually(lambda: len(alive(sleep)) == 3)
    new_executor(launch.target).stop([launch])
    assert not alive(sleep)
    assert bench.executor.poll([launch])[0].cause == "cancelled"


def test_a_run_stopped_before_its_start_never_starts(bench):
    launch = bench.launch("touch output/ran")
    bench.executor.stop([launch])
    bench.executor.start(launch)
    assert bench.wait(launch).cause == "cancelled"
    assert not (launch.workdir / "output/ran").exists()


def test_a_run_that_ends_leaves_no_process_and_no_temporary_file(bench):
    sleep = unique_sleep()
    launch = bench.start(
        f"(setsid {sleep} &); mkdir $TMPDIR/d; touch $TMPDIR/d/left; chmod 500 $TMPDIR/d; "
        "echo $TMPDIR; trap '' TERM; kill 0"
    )
    assert bench.wait(launch).success
    bench.executor.clean_up(launch)
    eventually(lambda: not alive(sleep))
    assert not list(bench.project.rglob("left"))
    assert not os.path.lexists(f"{launch.log.read_text().strip()}/d/left")


@pytest.mark.slow
def test_the_time_limit_bites_with_no_supervisor(bench):
    sleep = unique_sleep()
    # The log tells that it began, since on a busy machine it may be over before we look.
    script = f'{sleep} & until [ "$(</proc/$!/comm)" = sleep ]; do :; done; echo begun; {sleep}; :'
    launch = bench.launch(script, spec={"time_limit": 2})
    start_and_be_killed(launch)
    eventually(lambda: "begun" in launch.log.read_text())
    eventually(lambda: not alive(sleep))
    ending = bench.wait(launch)
    assert ending.cause == "time limit"
    assert "`small` allows 2 s" in ending.detail


@pytest.mark.slow
def test_running_out_of_memory_is_named(bench):
    hog = "import time; held = b'x' * 400_000_000; time.sleep(60)"
    ending, _ = bench.run(f'"$PYTHON" -c "{hog}"', spec={"memory": "150MB"})
    assert ending.cause == "out of memory"
    assert "`small` allows 150" in ending.detail


def test_many_are_polled_at_once_and_limits_that_hold_change_nothing(bench):
    limits = {"memory": "500MB", "time_limit": "1h"}
    launches = [bench.start("exit 4", spec=limits), bench.start(unique_sleep()), bench.launch(":")]
    ending = bench.wait(launches[0])
    assert (ending.cause, ending.code) == ("exit code", 4)
    eventually(lambda: bench.executor.poll(launches) == [ending, Running(), Unstarted()])


def test_a_missing_path_is_an_error_and_is_not_made(bench):
    missing = bench.project / "missing.csv"
    with pytest.raises(UserError, match=r"missing\.csv, which does not exist"):
        bench.start(":", readable=[missing])
    assert not missing.exists()


def test_setup_lines_come_first_and_a_failed_one_ends_the_run(bench):
    assert bench.output("echo $A", template={"setup": ["A=1", "export A=$A.2"]}) == "1.2\n"
    ending, log = bench.run("echo ran", template={"setup": ["false"]})
    assert (ending.code, log) == (1, "The template's setup line failed: false\n")


def test_a_template_knows_its_interpreters_and_its_identity(bench):
    target = bench.target()
    assert bench.runtime.probe(target).usable
    assert {"bash", "python"} <= bench.runtime.interpreters(target)
    assert bench.runtime.identity(target) == Runtimes()[target.runtime].identity(target)
