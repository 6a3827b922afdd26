import os
import shutil
import subprocess

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.runs.executors import slurm as module
from jupyter_agent.runs.runtimes.base import Running, Unreachable, Unstarted
from support.launches import alive, make_bench, new_executor, unique_sleep
from support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def bench(request, tmp_path):
    return make_bench(request, tmp_path, "slurm")


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Put a script before one of Slurm's commands; `$real` in it is the command itself."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)

    def put(name, script):
        text = f"#!/bin/sh\nreal={shutil.which(name)}\n{script}\n"
        (tmp_path / "bin" / name).write_text(text)
        (tmp_path / "bin" / name).chmod(0o755)

    return put


def slurm(*command):
    return subprocess.check_output(command, text=True)


def state_of(job):
    return slurm("squeue", "-h", "-t", "all", "-j", job, "-o", "%T").strip()


def test_the_spec_becomes_the_request(bench):
    spec = {"cpus": 1.5, "memory": "300MiB", "time_limit": "90s"}
    launch = bench.launch("echo $SLURM_JOB_ID $SLURM_CPUS_PER_TASK", spec=spec)
    job = bench.executor.start(launch)
    shown = slurm("scontrol", "show", "job", job).split()
    assert {"Partition=main", "MinMemoryNode=300M", "TimeLimit=00:02:00"} <= set(shown)
    assert bench.wait(launch).success
    assert launch.log.read_text() == f"{job} 2\n"


def test_the_users_variables_fill_in_what_the_spec_leaves_out(bench, monkeypatch):
    for name, value in {"ACCOUNT": "my-lab", "PARTITION": "absent", "ARRAY_INX": "1-3"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    launch = bench.launch('echo "${CUDA_VISIBLE_DEVICES-unset}"')
    monkeypatch.delenv("SBATCH_ACCOUNT")  # whoever starts it may be another process
    shown = slurm("scontrol", "show", "job", bench.executor.start(launch))
    assert {"Account=my-lab", "Partition=main"} <= set(shown.split())
    assert "Array" not in shown
    assert (bench.wait(launch).success, launch.log.read_text()) == (True, "unset\n")


def test_a_qos_a_constraint_and_gpus_are_asked_for(bench, stand_in, tmp_path):
    with pytest.raises(UserError, match=r"Invalid generic resource.*or gpus"):
        bench.start(":", spec={"slurm": {"gpus": 1}})
    # This cluster has none of them, so the job goes in without, as if it had been given a GPU.
    stand_in(
        "sbatch",
        f'echo "$@" >{tmp_path}/asked\n'
        "for each; do shift; case $each in --qos*|--constr*|--gres*) ;;\n"
        '*) set -- "$@" "$each"; esac; done\n'
        'CUDA_VISIBLE_DEVICES=3 exec $real "$@"',
    )
    spec = {"slurm": {"qos": "long", "constraint": "avx512", "gpus": "a100:2"}}
    assert (
        bench.output("echo $CUDA_VISIBLE_DEVICES; ls -d /sys/class", spec=spec) == "3\n/sys/class\n"
    )
    assert "--qos=long --constraint=avx512 --gres=gpu:a100:2" in (tmp_path / "asked").read_text()


def test_a_refusal_shows_slurms_own_words(bench):
    with pytest.raises(UserError, match=r"Slurm refused the job: .*[Ii]nvalid partition"):
        bench.start(":", spec={"slurm": {"partition": "absent --wrap=ls"}})


def test_pending_jobs_say_why_in_one_call_and_a_stop_cancels_them(bench, stand_in, tmp_path):
    launches = [bench.launch(":", spec={"cpus": 64}) for _ in range(3)]
    jobs = [bench.executor.start(launch) for launch in launches]
    eventually(lambda: all("no node" in each.pending for each in bench.executor.poll(launches)))
    stand_in("squeue", f'echo >>{tmp_path}/calls; exec $real "$@"')
    assert jobs[0] in new_executor(bench.target()).poll(launches)[0].pending
    assert (tmp_path / "calls").read_text() == "\n"
    stand_in("scancel", f'echo >>{tmp_path}/cancels; exec $real "$@"')
    bench.executor.stop(launches)
    assert [state_of(job) for job in jobs] == ["CANCELLED"] * 3
    assert (tmp_path / "cancels").read_text() == "\n"
    assert {bench.wait(launch).cause for launch in launches} == {"cancelled"}


def test_a_job_stopped_while_slurm_is_silent_is_cancelled_once_it_answers(
    bench, stand_in, tmp_path
):
    launch = bench.launch(":", spec={"cpus": 64})
    job = bench.executor.start(launch)
    stand_in("scancel", "echo 'Unable to contact slurm controller' >&2; exit 1")
    with pytest.raises(Unreachable):
        bench.executor.stop([launch])
    with pytest.raises(Unreachable):
        bench.executor.poll([launch])
    assert state_of(job) == "PENDING"
    (tmp_path / "bin/scancel").unlink()
    assert bench.wait(launch).cause == "cancelled"
    assert state_of(job) == "CANCELLED"


def test_past_the_limit_on_submitted_jobs_a_run_waits_its_turn(
    bench, stand_in, tmp_path, monkeypatch
):
    # Such limits need Slurm's accounting, which the test cluster lacks.
    monkeypatch.setattr(module, "_PAUSE_SECONDS", 3600)
    bench.start(":", spec={"cpus": 64})
    refusal = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
    stand_in("sbatch", f"echo >>{tmp_path}/calls; {refusal}")
    launches, executor = [bench.launch("echo once") for _ in range(2)], new_executor(bench.target())
    for launch in launches:
        with pytest.raises(Unreachable, match="Waiting for earlier jobs"):
            executor.start(launch)
    assert all("QOSMaxSubmit" in state.pending for state in executor.poll(launches))
    assert (tmp_path / "calls").read_text() == "\n"
    (tmp_path / "bin/sbatch").unlink()
    assert bench.executor.poll(launches) == [Unstarted()] * 2
    bench.executor.start(launches[0])
    assert bench.wait(launches[0]).success


def test_a_job_that_slurm_has_forgotten_is_not_asked_about_at_every_poll(bench, stand_in, tmp_path):
    launch = bench.launch(":", spec={"cpus": 64})
    bench.executor.start(launch)
    os.utime(launch.control / "job-id", (0, 0))
    stand_in("squeue", f"echo >>{tmp_path}/calls")
    executor = new_executor(bench.target())
    assert [executor.poll([launch]) for _ in range(3)] == [[Running()]] * 3
    assert (tmp_path / "calls").read_text() == "\n"
    os.utime(launch.control / "ended", (0, 0))
    assert "no record of its exit" in executor.poll([launch])[0].detail
    slurm("scancel", (launch.control / "job-id").read_text().strip())


def test_a_job_cancelled_in_slurm_is_reported_so_even_once_forgotten(bench, stand_in):
    sleep = unique_sleep()
    launch = bench.launch(f"{sleep}; :")
    job = bench.executor.start(launch)
    eventually(lambda: alive(sleep))
    slurm("scancel", job)
    eventually(lambda: not slurm("squeue", "-h", "-j", job))
    stand_in("squeue", ":")
    ending = bench.wait(launch)
    assert (ending.cause, ending.detail) == ("cancelled", "The job was cancelled in Slurm.")
    assert not alive(sleep)


def test_a_job_that_slurm_ends_for_time_is_reported_so(bench):
    sleep = unique_sleep()
    launch = bench.launch(f"{sleep}; :")
    job = bench.executor.start(launch)
    eventually(lambda: alive(sleep))
    slurm("scontrol", "update", f"JobId={job}", "EndTime=now+2")
    assert bench.wait(launch).cause == "time limit"


def test_a_submission_whose_answer_was_lost_is_found_and_not_repeated(bench):
    launch = bench.launch("echo once")
    job = bench.executor.start(launch)
    (launch.control / "job-id").write_text("")
    assert bench.executor.poll([launch]) == [Unstarted()]
    assert bench.executor.start(launch) == job
    assert bench.wait(launch).success
    assert launch.log.read_text() == "once\n"


def test_an_output_that_shows_late_is_waited_for(bench):
    launch = bench.launch("echo 1 >output/n.txt")
    job = bench.executor.start(launch)
    eventually(lambda: not slurm("squeue", "-h", "-j", job))
    output = launch.workdir / "output/n.txt"
    output.rename(bench.project / "on its way")
    assert bench.executor.poll([launch]) == [Running()]
    (bench.project / "on its way").rename(output)
    assert bench.wait(launch).success


def test_an_output_that_never_shows_fails_the_run(bench, monkeypatch):
    launch = bench.launch("echo 1 >output/n.txt")
    job = bench.executor.start(launch)
    eventually(lambda: not slurm("squeue", "-h", "-j", job))
    (launch.workdir / "output/n.txt").unlink()
    monkeypatch.setattr(module, "_LATE_FILE_SECONDS", 0)
    assert "had not appeared" in bench.wait(launch).detail


def test_a_worker_killed_for_memory_fails_a_job_that_exits_with_0(bench, stand_in):
    stand_in("squeue", '"$real" "$@" | sed s/COMPLETED/OUT_OF_MEMORY/')
    launch = bench.launch("echo 1 >output/n.txt")
    bench.executor.start(launch)
    assert bench.wait(launch).cause == "out of memory"


def test_a_job_runs_in_apptainer(request, tmp_path):
    bench = make_bench(request, tmp_path, "apptainer on slurm")
    log = bench.output('echo $SLURMD_NODENAME; "$PYTHON" -c "import sys; print(sys.prefix)"')
    assert log in ("n1\n/usr\n", "n2\n/usr\n")
