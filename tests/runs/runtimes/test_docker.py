import json
import os
import tempfile
import time
from pathlib import Path

import pytest

from jupyter_agent.runs.runtimes.base import Running, Unreachable, Unstarted
from jupyter_agent.runs.runtimes.control import Control
from jupyter_agent.runs.runtimes.docker_engine import Engine
from jupyter_agent.runs.runtimes.kernel import Kernel
from support.files import put
from support.launches import alive, make_bench, unique_sleep
from support.services import require
from support.waiting import eventually


@pytest.fixture
def bench(request, tmp_path):
    return make_bench(request, tmp_path, "docker")


def test_a_container_that_vanished_is_lost_and_not_started_again(bench, docker_engine):
    launch = bench.launch(f"echo begun; {unique_sleep()}")
    container = bench.runtime.start(launch)
    eventually(launch.log.read_text)
    docker_engine.api.remove_container(container, force=True, v=True)
    bench.runtime.start(launch)
    assert bench.wait(launch).cause == "lost"
    assert launch.log.read_text() == "begun\n"


@pytest.mark.slow
def test_a_container_killed_from_outside_is_told_from_code_that_kills_itself(bench, docker_engine):
    launch = bench.launch(unique_sleep())
    docker_engine.api.kill(bench.runtime.start(launch))
    assert bench.wait(launch).cause == "lost"
    ending, log = bench.run("kill -9 $$")
    assert (ending.cause, ending.code, log) == ("exit code", 137, "")


@pytest.mark.slow
def test_a_starter_killed_at_either_step_leaves_one_run(bench, docker_engine):
    launch = bench.launch("echo once")
    container = bench.runtime._create(launch, terminal=False)
    assert bench.runtime.poll([launch]) == [Unstarted()]
    assert bench.runtime.start(launch) == container
    docker_engine.api.wait(container)
    Control(launch).started.unlink()
    assert bench.runtime.start(launch) == container
    assert bench.wait(launch).success
    assert launch.log.read_text() == "once\n"
    bench.runtime.clean_up(launch)
    assert not docker_engine.api.containers(all=True, filters={"id": container})


@pytest.mark.slow
def test_a_worker_killed_for_memory_fails_a_run_that_exits_with_zero(bench):
    hog = '"$PYTHON" -c "b\'x\' * 400_000_000"; sleep 0.5; exit 0'
    ending, _ = bench.run(hog, spec={"memory": "100MB"})
    assert (ending.cause, ending.success) == ("out of memory", False)


@pytest.mark.slow
def test_the_cpu_limit_bites_and_is_capped_at_the_machines(bench):
    spin = (
        "import time\nbegan = time.time()\nwhile time.process_time() < 0.25: pass\n"
        "print(time.process_time() / (time.time() - began + 0.5))"
    )
    share = bench.output("", command=["python3", "-S", "-c", spin], spec={"cpus": 0.1})
    assert json.loads(share) < 0.2
    assert bench.output("echo ran", spec={"cpus": 4096}) == "ran\n"


@pytest.mark.slow
def test_a_supervisor_ends_a_run_whose_own_clock_has_stopped(bench):
    sleep = unique_sleep()
    began = time.monotonic()
    ending, _ = bench.run(
        f"until kill -STOP $(pidof sleep); do :; done; {sleep}", spec={"time_limit": 3}
    )
    assert ending.cause == "time limit"
    assert time.monotonic() - began > 7
    assert not alive(sleep)


def test_an_engine_that_is_away_is_not_taken_for_a_lost_run(bench, tmp_path):
    launch = bench.start(unique_sleep())
    kernel = launch.target.kernel.model_copy(update={"docker_host": f"unix://{tmp_path}/none"})
    target = launch.target.model_copy(update={"kernel": kernel})
    with pytest.raises(Unreachable, match="does not answer"):
        bench.runtime.poll([launch.model_copy(update={"target": target})])
    assert not bench.runtime.probe(target).usable
    assert bench.runtime.poll([launch]) == [Running()]


def test_an_image_tells_its_interpreters(bench, tiny_image):
    assert bench.runtime.interpreters(bench.target({"image": tiny_image})) == {"bash"}
    assert bench.runtime.interpreters(bench.target({"image": "ja-test:absent"})) is None


@pytest.mark.slow
def test_data_that_is_shared_through_a_group_can_be_read(bench, monkeypatch):
    require(os.getuid() == 0, "giving a file away needs root")
    shared = put(bench.project / "shared.csv", "rows")
    os.chown(shared, 4242, 4343)
    shared.chmod(0o640)
    assert "Permission denied" in bench.run("cat ../../shared.csv", readable=[shared])[1]
    monkeypatch.setattr(os, "getgroups", lambda: [4343])
    assert bench.output("cat ../../shared.csv", readable=[shared]) == "rows"


def test_under_docker_desktop_for_linux_the_user_is_root_inside(docker_engine, monkeypatch):
    address = Kernel.current().docker_host
    with tempfile.TemporaryDirectory() as home:  # a socket's path must be short
        (link := Path(home, ".docker/desktop/docker.sock")).parent.mkdir(parents=True)
        link.symlink_to(address.removeprefix("unix://"))
        monkeypatch.setattr(os, "getuid", lambda: 1000)
        assert Engine(f"unix://{link}").user == "0:0"
        assert Engine(address).user.startswith("1000:")
