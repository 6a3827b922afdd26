"""When the disk, the engine, the folder, a manifest or the user is not what it usually is."""

import io
import json
import os
import shutil
import site
import subprocess
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import docker
import psutil
import pytest

import jupyter_agent
from jupyter_agent.errors import UserError
from jupyter_agent.runs import supervisor
from jupyter_agent.runs.reading import latest_run, list_runs
from jupyter_agent.runs.runtimes import entry
from jupyter_agent.tools.actions import waiting
from jupyter_agent.tools.actions.typed import run_cell, run_reference
from jupyter_agent.tools.dispatcher import call_tool
from support.analyses import GATED, Analyses, N, kill_group, make_analyses, process, text_of
from support.commands import COMMAND, cli
from support.services import require
from support.waiting import eventually

DOCKER_UP = Path(__file__).parents[2] / ".ci/services/docker-up.sh"
DOCKER = pytest.param("docker", marks=pytest.mark.slow)
FILE = {"name": "f", "type": "file"}
NOBODY = 65534


def abandon(study, *assignments):
    """Start the gated node, and kill whoever did. Returns the run's id."""
    count = len(study.starts()) + 1
    with process(*COMMAND, "run", "s", *assignments, cwd=study.root) as command:
        study.began(count)
        kill_group(command)
    return latest_run(study.project, "s").id


def has_exited(study, run_id, request):
    """Told without the project's database, so that the run stays unfinished."""
    if "box" in study.project.settings.templates:
        api = request.getfixturevalue("docker_engine").api
        return not api.inspect_container(f"jupyter-agent-{run_id}")["State"]["Running"]
    return (study.root / f".jupyter-agent/runs/{run_id}/exit.json").exists()


@pytest.fixture(params=["host", DOCKER])
def cramped(request, tmp_path, monkeypatch):
    """A project on a disk of 4 MiB."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]
    require(not subprocess.run(mount, capture_output=True).returncode, "a tmpfs needs root")
    request.addfinalizer(lambda: subprocess.run(["umount", "--lazy", disk], check=True))
    (disk / "jupyter-agent.toml").touch()
    monkeypatch.chdir(disk)
    return make_analyses(request, disk).on(request, request.param)


def fill(study):
    with suppress(OSError), (study.root / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    return study.root / "filler"


def test_a_run_that_fills_the_disk_says_so_and_clean_frees_it(cramped):
    failed = cramped.node('head -c "$PARAM_N" /dev/zero > output/big', N, values={"n": 10**7})
    assert (failed["status"], failed["exit_code"]) == ("failed", 1)
    assert "disk is full" in failed["error"]
    assert "jupyter-agent clean" in failed["hint"]
    assert "is full, so nothing was started" in cramped.update(n=5)["error"]
    Path(failed["outputs"][0]["path"]).unlink()
    assert [cramped.update(n=n)["status"] for n in (2**20, 5)] == ["success"] * 2
    fill(cramped)
    assert cli("clean").stdout.startswith("Removed 2 runs")


@pytest.mark.parametrize("freed", [False, True])
@pytest.mark.slow
def test_a_run_that_ends_on_a_full_disk_keeps_its_exit_and_is_not_served(cramped, request, freed):
    cramped.node(f"{GATED}seq 100000; seq 100000 && true", N, run=False)
    run_id = abandon(cramped)
    filler = fill(cramped)
    cramped.release()
    eventually(lambda: has_exited(cramped, run_id, request))
    if freed and "box" not in cramped.project.settings.templates:
        eventually(lambda: list(cramped.root.glob(".jupyter-agent/runs/*/exit.json~0")))
        filler.unlink()
    run = cramped.wait(run_id)
    assert (run.status, run.cause, run.exit_code) == ("failed", "disk full", 0)
    assert "output/n.txt is empty" in run.error
    filler.unlink(missing_ok=True)
    again = cramped.run()
    assert (text_of(again), again["cached"]) == ("1\n", False)


@pytest.mark.parametrize("cramped", ["host"], indirect=True)
def test_a_run_that_waits_behind_one_that_met_a_full_disk_starts(cramped, request):
    cramped.configure("[specs.whole]\ncpus = 4096")
    cramped.node(GATED, N, run=False, spec="whole")
    cramped.node("true", name="next", run=False)
    first = abandon(cramped)
    with process(*COMMAND, "run", "next") as command:
        eventually(lambda: len(list_runs(cramped.project, active=True)) == 2)
        kill_group(command)
    fill(cramped)
    cramped.release()
    eventually(lambda: has_exited(cramped, first, request))
    assert supervisor.Supervisor(cramped.project, "caller").tick()
    assert latest_run(cramped.project, "s").cause == "disk full"
    assert cramped.wait(latest_run(cramped.project, "next").id).status == "success"


FILLING = 'cat /dev/zero > "$NODE_CACHED_DIR/scratch" 2>/dev/null || :'
FREEING = 'rm "$NODE_CACHED_DIR/scratch"'


@pytest.mark.parametrize("sign", ["its error", "lost lines", "the supervisor"])
def test_a_disk_that_was_full_only_for_a_while_is_no_success(cramped, monkeypatch, sign):
    if sign != "the supervisor":
        monkeypatch.setattr(supervisor, "is_full_now", lambda project: False)
    errors = "" if sign == "its error" else "2>/dev/null"
    # More than a pipe holds, so that some are lost before the script goes on.
    lines = "seq 100000" if sign == "lost lines" else ":"
    writing = f"/bin/echo 42 > output/n.txt {errors} || :; {lines}"
    waiting = 'until [ -e "$NODE_CACHED_DIR/go" ]; do sleep 0.02; done'
    begun = "echo begun; until [ -s command.log ]; do :; done"
    code = "; ".join([begun, FILLING, writing, waiting, FREEING])

    class Releases(type(cramped.ctx().observer)):
        def progressed(self, call, progress):
            if sign != "the supervisor" or list(cramped.root.glob(".*/runs/*/was-full")):
                (cramped.root / "analysis/nodes/s/cached/go").touch()

    cramped.node(code, run=False)
    ctx = cramped.ctx(observer=Releases())
    failed = call_tool(ctx, "run_analysis_node", {"analysis_node_id": "s"}).result
    assert (failed["status"], failed["cause"], failed["exit_code"]) == ("failed", "disk full", 0)
    assert "jupyter-agent clean" in failed["hint"]


def test_a_run_that_met_a_full_disk_and_left_no_empty_file_warns_and_is_not_served(study):
    ran = study.node("echo 1 > output/n.txt; echo 2 > /dev/full || :")
    assert (ran["success"], "may be cut short" in ran["warnings"][0]) == (True, True)
    assert "the disk was full" in study.run()["cache_reason"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_long_log_keeps_its_start_and_its_end(anywhere, monkeypatch, shell):
    monkeypatch.setattr(entry, "LONGEST_LOG", 2**16)
    real = entry.write_entry

    def in_shell(*arguments, **options):
        real(*arguments, **options)
        return shell

    for runtime in ("host", "docker"):
        monkeypatch.setattr(f"jupyter_agent.runs.runtimes.{runtime}.write_entry", in_shell)
    ran = anywhere.node("seq 1000000; head -c 100000 /dev/zero > output/large")
    assert (ran["outputs"][0]["size"], ran["warnings"]) == (100000, [entry.LOG_IS_CUT])
    start, end = Path(ran["log_path"]).read_text().split(f"\n[{entry.LOG_IS_CUT}]\n")
    assert (len(start), start[:4], end[-8:]) == (2**16, "1\n2\n", "1000000\n")
    assert 999_000 < len(end) < 10**6


@pytest.mark.slow
def test_on_a_full_disk_nothing_starts_and_a_run_can_be_stopped(cramped):
    cramped.node(GATED, N, run=False)
    abandon(cramped)
    filler = fill(cramped)
    refused = cli("run", "s", "n=2")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "disk is full" in refused.stderr
    assert cli("stop", "s").stdout == "Stopped 1 run of `s`.\n"
    filler.unlink()
    assert [run.status for run in list_runs(cramped.project)] == ["cancelled"]
    assert cramped.get()["request_param"] == {}


@pytest.fixture
def own_engine(docker_engine, tiny_image, monkeypatch):
    """Starts an engine that this test alone uses, and gives a function that starts it again."""
    require(os.getuid() == 0, "an engine of the test's own needs root")
    state = Path(tempfile.mkdtemp(prefix="engine"))

    def start():
        (state / "x/containerd/containerd.pid").unlink(missing_ok=True)  # left by a killed engine
        return subprocess.check_output([DOCKER_UP, state], text=True).strip()

    try:
        monkeypatch.setenv("DOCKER_HOST", start())
        client = docker.from_env()
        client.images.load(b"".join(docker_engine.api.get_image(tiny_image)))
        client.close()
        yield state, start
    finally:
        subprocess.run([DOCKER_UP, state, "down"], check=True)
        subprocess.run(["umount", "--quiet", state / "data"])  # left by a killed engine
        shutil.rmtree(state, ignore_errors=True)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_an_engine_that_stops_during_a_run_is_named(own_engine, study, request, monkeypatch, how):
    state, start = own_engine
    study.on(request, "docker").node(GATED, N, run=False)
    monkeypatch.setattr(waiting, "ENGINE_SECONDS", 1)
    engine = psutil.Process(int((state / "docker.pid").read_text()))

    class Stops(type(study.ctx().observer)):
        def progressed(self, call, progress):
            if progress.log and not stopped:
                stopped.append(getattr(engine, how)())

    stopped = []
    waited = run_reference(study.ctx(wait="end", observer=Stops()), "s").result
    eventually(lambda: not engine.is_running())
    if how == "kill":  # one that shuts down may first tell how it ended the run
        assert "The run is kept" in waited["error"]
        assert "does not answer" in waited["error"]
        assert "does not answer" in study.get()["message"]
    assert "does not answer" in study.run()["error"]
    elsewhere = {"name": "c", "command": "true", "container_template_id": "host"}
    assert study.call("create_agent_analysis", **elsewhere)["success"]

    start()
    run = study.wait(waited["run_id"])
    assert (run.cause, "the engine was stopped" in run.error) == ("lost", True)
    assert study.get()["log"] == "began 1\n"
    study.release()
    assert text_of(study.run()) == "1\n"


@pytest.mark.parametrize("ended", [False, True])
def test_a_run_is_found_again_after_its_project_has_moved(anywhere, request, ended):
    anywhere.write("a.txt", "a")
    anywhere.node(GATED, N, FILE, values={"f": "a.txt"}, run=False)
    run_id = abandon(anywhere)
    if ended:
        anywhere.release()
        eventually(lambda: has_exited(anywhere, run_id, request))
    moved = make_analyses(request, anywhere.root.rename(anywhere.root.with_name("新 place")))
    moved.release()
    assert moved.wait(run_id).status == "success"
    again = moved.run()
    assert (text_of(again), again["cached"], moved.starts()) == ("1\n", True, ["began 1"])
    assert again["params_json"]["f"]["path"] == str(moved.root / "a.txt")
    assert not anywhere.root.exists()


@pytest.mark.slow
def test_a_copy_leaves_a_run_to_the_project_that_started_it(anywhere, tmp_path):
    anywhere.node(GATED, N, run=False)
    run_id = abandon(anywhere)
    live = shutil.ignore_patterns("tmp")
    copy = Analyses(shutil.copytree(anywhere.root, tmp_path / "copy", True, live))
    assert copy.get()["cause"] == "lost"
    anywhere.release()
    assert anywhere.wait(run_id).status == "success"


@pytest.mark.parametrize("runtime", ["host", DOCKER, "unisolated"])
def test_an_awkward_path_changes_nothing(request, tmp_path, runtime):
    root = tmp_path / "我的 项目, it's $HOME `x` 100%"
    root.mkdir()
    study = make_analyses(request, root)
    if runtime == "unisolated":
        request.getfixturevalue("no_bubblewrap")
    else:
        study.on(request, runtime)
    study.configure('[specs.short]\ntime_limit = "5m"')
    study.write("数据 一.txt", "企鹅")
    code = 'cat "$PARAM_F" > "$OUTPUT_DIR/结果 一.txt"'
    result = study.node(code, FILE, values={"f": "数据 一.txt"}, name="体重 分析", spec="short")
    assert (text_of(result), study.run("体重-分析")["cached"]) == ("企鹅", True)
    assert study.call("terminal_exec", command="cat 数据*")["output"] == "企鹅"


MISTAKES = {
    "scripts/s/script.json": [
        (lambda text: text.replace('"shell"', '"zsh"'), "`type`"),
        (lambda text: text.replace('"name"', '"nmae"'), "`nmae` is not known"),
    ],
    "scripts/s/io_schema.json": [
        (lambda text: text.replace('"integer"', '"int"'), "`inputs.0.type`"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 9'), "Upgrade"),
    ],
    "nodes/s/node.json": [
        (lambda text: text.replace('"script_id": "s"', '"script_id": ""'), "`script_id`"),
        (lambda text: text.replace('"network": false', '"network": false,'), "line"),
    ],
}


@pytest.mark.parametrize("file", MISTAKES)
def test_a_mistake_in_a_manifest_is_named_and_left_for_its_author(study, file):
    def cell():
        return run_cell(study.ctx(), "s", "touch output/o", script_type="shell", inputs=["n=1"])

    first = cell().checked()
    path = study.root / "analysis" / file
    good = path.read_text()
    for edit, words in MISTAKES[file]:
        path.write_text(edit(good))
        for result in (study.run(), cell().result):
            assert file in result["error"]
            assert words in f"{result['error']} {result.get('hint')}"
        assert path.read_text() == edit(good)
        assert study.call("list_project_scripts")["total"] == 1
        assert study.call("list_resources", kind="analysis_node")["total"] == 1
        assert [run.id for run in list_runs(study.project)] == [first["run_id"]]
    path.write_text(good)
    assert cell().result["cached"]


def test_a_damaged_record_costs_only_its_own_run(study):
    first = study.node("true", N)
    second = study.update(n=2)
    Path(first["run_dir"], "run.json").write_text("{")
    assert [run.id for run in list_runs(study.project)] == [second["run_id"]]
    assert study.get()["status"] == "success"
    with pytest.raises(UserError, match="Delete that run's folder"):
        study.wait(first["run_id"])
    assert study.update(n=1)["ran"]


@pytest.mark.slow
def test_a_user_other_than_root_runs_isolated_and_is_told_of_a_read_only_project(bubblewrap):
    require(os.getuid() == 0, "changing to another user needs root")
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    python = sys.executable
    try:
        subprocess.run([python, "-c", ""], **user)
    except PermissionError:  # it lies in root's home
        python = f"/usr/bin/python3.{sys.version_info.minor}"
        require(Path(python).exists(), "there is no Python that another user may run")
    packages = os.pathsep.join(
        [str(Path(jupyter_agent.__file__).parents[1]), *site.getsitepackages()]
    )
    with tempfile.TemporaryDirectory() as home:
        root = Path(home, "project")
        root.mkdir()
        for path in (home, root):
            os.chown(path, NOBODY, NOBODY)

        def as_nobody(*arguments):
            variables = {"HOME": home, "PATH": "/usr/bin:/bin", "PYTHONPATH": packages}
            variables["JUPYTER_AGENT_ALLOW"] = "write,analysis_node"
            return subprocess.run(
                [python, *COMMAND[1:], *arguments],
                cwd=root,
                env=variables,
                capture_output=True,
                **user,
            )

        code = "id -u; mkdir output/d $TMPDIR/d; touch output/d/o $TMPDIR/d/t; chmod 500 */d ~/d"
        script = {"name": "s", "script_type": "shell", "content": code}
        assert as_nobody("call", "create_script", json.dumps(script)).returncode == 0
        for _ in range(2):
            result = json.loads(as_nobody("run", "s", "--force", "--json").stdout)
            assert (result["log"], result["isolated"]) == (f"{NOBODY}\n", True)
        assert as_nobody("clean").stdout.startswith(b"Removed 1 run")
        assert [str(path) for path in root.glob("analysis/nodes/s/runs/*")] == [result["run_dir"]]

        subprocess.run(["chown", "-hR", "root", root], check=True)
        refused = as_nobody("run", "s", "--force")
        assert (refused.returncode, refused.stderr.count(b"\n")) == (1, 1)
        assert b"writable" in refused.stderr
        assert as_nobody("logs", "s").stdout == f"{NOBODY}\n".encode()


def test_nothing_that_only_linux_has_is_needed_without_isolation(study):
    """As far as Linux can tell: macOS's name, and none of the functions that it lacks."""
    study.configure('[specs.small]\ntime_limit = "5m"\nmemory = "1GB"')
    study.node('echo "$PARAM_N" > output/n', N, run=False, spec="small")
    code = """if True:
        import json, os, select, signal, socket, sys, psutil, sysconfig, urllib.request
        sysconfig.get_config_vars()
        sys.platform = "darwin"
        lacking = "sched_ pidfd_ memfd_ eventfd posix_f pipe2 waitid O_PATH epoll SO_PEERC"
        for module in (os, select, signal, socket):
            for name in dir(module):
                if name.startswith(tuple(lacking.split())):
                    delattr(module, name)
        from jupyter_agent import Project
        print(json.dumps(Project().call("run_analysis_node", analysis_node_id="s")))"""
    variables = os.environ | {"JUPYTER_AGENT_ALLOW": "analysis_node,unisolated"}
    result = json.loads(subprocess.check_output([sys.executable, "-c", code], env=variables))
    assert (text_of(result), result["isolated"]) == ("1\n", False)


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("ImportError: libmkl_rt.so.2: cannot open shared object file", "folder to its `mounts`"),
        ("cat: $PARAM_F: Permission denied", "may not read one of its inputs"),
    ],
)
def test_a_library_or_an_input_out_of_reach_has_its_own_remedy(study, said, expected):
    study.write("in.txt", "")
    assert expected in study.node(f'echo "{said}"; exit 1', FILE, values={"f": "in.txt"})["hint"]


@pytest.mark.slow
def test_an_image_that_this_processor_cannot_run_says_so(study, request, docker_engine):
    # The start of a program for another processor stands in for the image's shell.
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        shell = tarfile.TarInfo("bin/sh")
        shell.size, shell.mode = 64, 0o755
        tar.addfile(shell, io.BytesIO(b"\x7fELF\2\2\1".ljust(64, b"\0")))
    name = f"foreign-{os.getpid()}"
    docker_engine.api.import_image_from_data(packed.getvalue(), name)
    request.addfinalizer(lambda: docker_engine.images.remove(name, force=True))
    study.configure(f'[templates.box]\nruntime = "docker"\nimage = "{name}"\ndefault = true')
    failed = study.node("true")
    assert "another kind of processor" in failed["error"], failed["log"]
